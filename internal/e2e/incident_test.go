package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/testserver"
	"github.com/corral/corral/internal/top"
)

// An incident is three processes of a service, their Redis and their database. Redis has only a
// user with the documented rules, whose password is a token in a file.
type incident struct {
	*testing.T
	redis     *testserver.Server
	db        *database
	tokenFile string
	services  []*service
}

func TestAnIncident(t *testing.T) {
	t.Parallel()
	in := &incident{T: t, redis: testserver.Redis(t), db: newDatabase(5 * time.Millisecond), tokenFile: filepath.Join(t.TempDir(), "token")}
	in.redis.AddUser("app", "token0", documentedACL(t, "PASSWORD"))
	in.redis.Do("ACL", "SETUSER", "default", "off")
	in.publishToken("token0")
	c := serviceConfig{Redis: in.redis.URL(), TokenFile: in.tokenFile, Database: in.db.serve(t)}
	for range 3 {
		in.services = append(in.services, startService(t, c))
	}
	in.awaitRounds()

	in.findTheHotKey()
	in.hold()
	in.rotateTokens()

	for _, s := range in.services {
		state := s.state()
		t.Logf("%s made %d reads", s.name, state.Rounds*serviceKeys)
		if state.Failure != "" {
			t.Errorf("a read failed on %s: %s", s.name, state.Failure)
		}
	}
}

func (in *incident) findTheHotKey() {
	const hot = 7
	stop := every(in.T, time.Second/20, func() {
		in.db.update(hot)
		in.services[0].invalidate(hot)
	})
	began := time.Now()
	var s top.Snapshot
	await(in.T, "top to name the key and the reason", func() bool {
		s = in.top()
		return len(s.Keys) > 1 && s.Keys[0].Key == strconv.Itoa(hot) && s.Keys[0].Reason == top.InvalidatedOften
	})
	in.Logf("top named it %v after the first invalidation: %+v", time.Since(began), s.Keys[0])
	stop()

	for _, share := range s.Keys[0].Nodes {
		if !slices.ContainsFunc(in.services, func(s *service) bool { return s.name == share.Name }) {
			in.Errorf("no node is called %s", share.Name)
		}
	}
	for _, calm := range s.Keys[1:] {
		if calm.Reason == top.InvalidatedOften {
			in.Errorf("top blames a calm key: %+v", calm)
		}
	}
	in.awaitCurrent()
}

func (in *incident) hold() {
	in.corral("mode", "product", "hold", "--for", "1h")
	in.awaitMode("hold")
	in.awaitRounds()
	in.db.forgetUsage()
	var c top.Cache
	await(in.T, "top to show the hold", func() bool { // each try outlasts the TTL
		if caches := in.top().Caches; len(caches) > 0 {
			c = caches[0]
		}
		return c.Mode.Mode == "hold" && c.NodesInMode == len(in.services)
	})
	in.awaitAll("a value to be served past its TTL", func(s serviceState) bool { return s.Stats.Stale > 0 })
	if in.db.wantLoaded(in.T, 0); c.Left <= 0 || c.Left > time.Hour.Seconds() || c.Reads == 0 {
		in.Errorf("top shows %+v", c)
	}

	// Nothing invalidates these, so only the end of the hold can bring them.
	in.db.update(span(0, serviceKeys)...)
	in.corral("mode", "product", "hold", "--for", "500ms")
	in.awaitMode("normal")
	in.awaitCurrent()
}

// rotateTokens does so under a hold, where no value expires, and so a missed invalidation stays missed.
func (in *incident) rotateTokens() {
	in.corral("mode", "product", "hold", "--for", "1h")
	in.awaitMode("hold")
	for round, writer := range in.services {
		former, next := "token"+strconv.Itoa(round), "token"+strconv.Itoa(round+1)
		in.redis.Do("ACL", "SETUSER", "app", ">"+next)
		in.publishToken(next)
		// A managed service ends a token's connections with it.
		in.redis.Do("ACL", "SETUSER", "app", "<"+former)
		in.redis.Do("CLIENT", "KILL", "USER", "app")
		// The first writes meet the nodes while they reconnect, and the second ones afterwards.
		for range 2 {
			for id := range serviceKeys {
				in.db.update(id)
				writer.invalidate(id)
			}
			in.awaitCurrent()
			in.awaitAll("the link", func(s serviceState) bool { return s.Stats.Store == "pushing" && s.Stats.PendingWrites == 0 })
		}
	}
}

func (in *incident) publishToken(token string) {
	check(in.T, os.WriteFile(in.tokenFile+".new", []byte(token), 0o600))
	check(in.T, os.Rename(in.tokenFile+".new", in.tokenFile))
}

// command returns corral as a process of its own.
func (in *incident) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(in.Context(), os.Args[0], append(args, "--redis", strings.Replace(in.redis.URL(), "://", "://app@", 1))...)
	// The race detector would otherwise wait a second at exit.
	cmd.Env = append(os.Environ(), commandVariable+"=1", "CORRAL_REDIS_PASSWORD_FILE="+in.tokenFile, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (in *incident) corral(args ...string) {
	in.Helper()
	if said, err := in.command(args...).CombinedOutput(); err != nil {
		in.Fatalf("corral %v: %v: %s", args, err, said)
	}
}

// top returns an empty snapshot if the machine is so busy that no node has reported in time.
func (in *incident) top() (s top.Snapshot) {
	cmd := in.command("top", "--json")
	cmd.Stderr = in.Output()
	if output, err := cmd.Output(); err == nil {
		check(in.T, json.Unmarshal(output, &s))
	}
	return s
}

func (in *incident) awaitAll(what string, done func(serviceState) bool) {
	in.Helper()
	for _, s := range in.services {
		await(in.T, what+" on "+s.name, func() bool { return done(s.state()) })
	}
}

func (in *incident) awaitMode(mode string) {
	in.Helper()
	in.awaitAll("the mode "+mode, func(s serviceState) bool { return s.Stats.Mode == mode })
}

// awaitRounds waits until each service has read every key anew.
func (in *incident) awaitRounds() {
	in.Helper()
	for _, s := range in.services {
		goal := s.state().Rounds + 2
		await(in.T, "reads on "+s.name, func() bool { return s.state().Rounds >= goal })
	}
}

func (in *incident) awaitCurrent() {
	in.Helper()
	in.awaitAll("the database's versions", func(s serviceState) bool {
		return !slices.ContainsFunc(span(0, serviceKeys), func(id int) bool { return s.Versions[id] != in.db.version(id) })
	})
}
