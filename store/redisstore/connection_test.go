package redisstore

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/rueidis"

	"github.com/corral/corral/internal/testserver"
)

// Without the count, a large value that is still moving looks like silence.
func TestTrafficIsCounted(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	server := testserver.Redis(t, "--unixsocket", socket)
	for _, url := range []string{server.URL(), "unix://" + socket} {
		s, err := Open(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		conn, err := s.link.current()
		if err != nil {
			t.Fatal(err)
		}
		if conn.traffic.Load() == 0 {
			t.Errorf("%s: no traffic was counted", url)
		}
	}
}

// Another connection would be tracked apart, and could overtake this one.
func TestLongPipelineStaysOnTheConnection(t *testing.T) {
	t.Parallel()
	conn, err := attach(t, testserver.Redis(t).URL(), "c", deaf{}).store.link.current()
	check(t, err)
	lastID := func(commands int) int64 {
		cmds := make(rueidis.Commands, commands)
		for i := range cmds {
			cmds[i] = conn.B().ClientId().Build()
		}
		id, err := conn.roundTrip(cmds)[commands-1].AsInt64()
		check(t, err)
		return id
	}
	if short, long := lastID(1), lastID(2*rueidis.DefaultBlockingPipeline); short != long {
		t.Errorf("a short pipeline used connection %d, and a long one %d", short, long)
	}
}

func TestDiagnoseSeesAPipelineChangeConnections(t *testing.T) {
	t.Parallel()
	c, err := newConfig(testserver.Redis(t).URL(), []Option{WithTimeout(probeLife)})
	check(t, err)
	c.client.BlockingPipeline = rueidis.DefaultBlockingPipeline
	d := &diagnosis{config: c, key: probeKey}
	d.client, err = dial(c.client, func([]rueidis.RedisMessage) {})
	check(t, err)
	defer d.client.retire()
	d.checkPipelines(t.Context())
	if f := d.findings[0]; f.Level != levelWarn || !strings.Contains(f.Found, "another connection") {
		t.Errorf("got %+v", f)
	}
}
