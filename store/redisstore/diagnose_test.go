package redisstore_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/relay"
	"github.com/corral/corral/internal/testserver"
	"github.com/corral/corral/store/redisstore"
)

// expectFindings checks for each of want, as in "warn eviction: no maxmemory",
// and that nothing else fails.
func expectFindings(t *testing.T, url string, want ...string) {
	t.Helper()
	expectFindingsWith(t, url, nil, want...)
}

func expectFindingsWith(t *testing.T, url string, options []redisstore.Option, want ...string) {
	t.Helper()
	findings, err := redisstore.Diagnose(t.Context(), url, options...)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, f := range findings {
		lines = append(lines, f.Level+" "+f.Check+": "+f.Found, f.Meaning)
	}
	got := strings.Join(lines, "\n")
	for _, line := range want {
		if !regexp.MustCompile(line).MatchString(got) {
			t.Errorf("no %q in:\n%s", line, got)
		}
	}
	if strings.Count("\n"+got, "\nfail ") != strings.Count(strings.Join(want, ""), "fail ") {
		t.Errorf("want %q, got:\n%s", want, got)
	}
}

// documentedACL returns the rules that the manual tells operators to grant.
func documentedACL(t *testing.T) string {
	page, err := os.ReadFile("../../docs/redis.md")
	if err != nil {
		t.Fatal(err)
	}
	rules := regexp.MustCompile("'~corral:[^`]*").Find(page)
	return strings.NewReplacer("'", "", `\`, "").Replace(string(rules))
}

func TestTheDocumentedACLAllowsEveryCommandOfTheScripts(t *testing.T) {
	rules := strings.Fields(documentedACL(t))
	scripts, _ := filepath.Glob("*.lua")
	for _, name := range scripts {
		source, _ := os.ReadFile(name)
		calls := regexp.MustCompile(`[cC]all\('([A-Z]+)'`).FindAllSubmatch(source, -1)
		for _, call := range calls {
			if rule := "+" + strings.ToLower(string(call[1])); !slices.Contains(rules, rule) {
				t.Errorf("%s needs %s, which docs/redis.md does not grant", name, rule)
			}
		}
	}
	if len(scripts) == 0 {
		t.Error("found no script")
	}
}

func TestDiagnoseLeavesNoTrace(t *testing.T) {
	redis := testserver.Redis(t, "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")
	expectFindings(t, redis.URL(), "round trip: median", "ok topology: standalone", "version: Redis", "ok eviction: allkeys-lru",
		"ok permissions", "ok scripting", "ok writes", "ok tracking", "ok demotion: INFO", "ok pipelines")
	for command := range redis.Calls() {
		if strings.HasPrefix(command, "config") || strings.HasPrefix(command, "flush") {
			t.Errorf("it ran %s", command)
		}
	}
	expectFindings(t, redis.AddUser("immortal", "pw", "~* +@all -pexpireat"), `(?m)fail permissions: the user lacks \+pexpireat$`)
	if keys := redis.Do("KEYS", "*"); keys != "" {
		t.Errorf("it left %s", keys)
	}
}

func TestDiagnoseNamesWhatIsWeaker(t *testing.T) {
	redis := testserver.Redis(t)
	expectFindings(t, redis.URL(), "warn eviction: no maxmemory")
	expectFindings(t, redis.AddUser("least", "pw", documentedACL(t)), "ok permissions", "ok tracking", "ok pipelines")
	expectFindings(t, redis.AddUser("untracked", "pw", "~* +@all -client|tracking"), "warn tracking")
	expectFindings(t, redis.AddUser("blind", "pw", "~* +@all -info -scan"), `warn permissions: the user lacks \+scan \+info`, "warn version: unknown", "warn persistence", "warn demotion", "ok writes")
	expectFindings(t, redis.AddUser("unscripted", "pw", "~* +@all -@scripting"), `fail permissions: the user lacks \+eval \+evalsha`)
	expectFindings(t, testserver.Redis(t, "--rename-command", "EVAL", "").URL(), "fail scripting")

	far, err := relay.Listen(redis.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()
	far.SetDelay(26 * time.Millisecond)
	expectFindings(t, "redis://"+far.Addr(), "warn round trip")

	redis.Do("CONFIG", "SET", "maxmemory", "64mb", "maxmemory-policy", "volatile-ttl")
	expectFindings(t, redis.URL(), "warn eviction: volatile-ttl")
	redis.Do("CONFIG", "SET", "maxmemory", "1", "maxmemory-policy", "noeviction")
	expectFindings(t, redis.URL(), "warn eviction: noeviction", "fail writes: .*OOM")
}

func TestDiagnoseKnowsEachTopology(t *testing.T) {
	t.Run("Valkey", func(t *testing.T) {
		t.Parallel()
		expectFindings(t, testserver.Valkey(t).AddUser("least", "pw", documentedACL(t)), "ok version: Valkey", "ok permissions", "ok tracking")
	})
	t.Run("Sentinel", func(t *testing.T) {
		t.Parallel()
		s := testserver.Sentinel(t)
		expectFindings(t, s.URL(), "ok topology: sentinel; primaries: 1, replicas: 1", "ok tracking", "ok demotion", "ok pipelines")
		least := strings.Replace(s.URL(), "redis://", "redis://least:pw@", 1)
		s.Primary.AddUser("least", "pw", documentedACL(t))
		expectFindings(t, least, "ok permissions", "ok tracking")
		expectFindings(t, s.Replica.URL(), "fail topology: this is a replica")
		expectFindings(t, s.Sentinel.URL(), "fail topology: this is a Sentinel")

		expectFindings(t, s.URL(), "ok sentinels: .* 1 of 1; refusing tracking: 0")
		s.Sentinel.AddUser("watcher", "pw", "&* +@all -client|tracking")
		watcher := []redisstore.Option{redisstore.WithSentinelAuth("watcher", "pw")}
		// The replica stands for a Sentinel that turns the credentials away.
		expectFindingsWith(t, s.URL()+"&addr="+s.Replica.Addr(), watcher,
			"warn sentinels: "+s.Replica.Addr()+": WRONGPASS", "ok sentinels: .* 1 of 2; refusing tracking: 1", "ok tracking")
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		var url string
		for _, shard := range testserver.Cluster(t).Shards {
			shard.Replica.AddUser("least", "pw", documentedACL(t))
			url = shard.Primary.AddUser("least", "pw", documentedACL(t))
		}
		expectFindings(t, url, "ok topology: cluster; primaries: 3, replicas: 3", "ok permissions", "ok tracking", "ok demotion", "ok pipelines")
	})
}

func TestDiagnoseReportsPersistence(t *testing.T) {
	t.Parallel()
	redis := testserver.Redis(t)
	expectFindings(t, redis.URL(), "ok persistence: no AOF", "ok scripting: .*Lua 5.1")
	redis.Save()
	expectFindings(t, redis.URL(), "ok persistence: a snapshot")
	expectFindings(t, testserver.Redis(t, "--appendonly", "yes").URL(), "ok persistence: an AOF")
}

func TestDiagnoseReportsCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	redis := testserver.TLS(t)
	redis.AddUser("app", "token", "~* +@all")
	token := func(err error) []redisstore.Option {
		fetch := func(context.Context) (string, string, error) { return "app", "token", err }
		return []redisstore.Option{redisstore.WithTLS(redis.TLSConfig()), redisstore.WithCredentials(fetch)}
	}
	expectFindingsWith(t, redis.URL(), token(nil), "ok credentials", "ok TLS", "ok tracking")
	expectFindingsWith(t, redis.URL(), token(errors.New("no role")), "fail connection: cannot get credentials: no role")
	expectFindings(t, redis.URL()+"?skip_verify", "warn TLS")
	misnamed := redis.TLSConfig()
	misnamed.ServerName = "other.invalid"
	expectFindingsWith(t, redis.URL(), []redisstore.Option{redisstore.WithTLS(misnamed)}, "fail connection", "must name that server")
}

// A cannedConn is a server that has only these replies, and then hangs up.
type cannedConn struct {
	net.Conn
	replies io.Reader
}

func (c cannedConn) Read(p []byte) (int, error) { return c.replies.Read(p) }

func TestDiagnoseExplainsProxies(t *testing.T) {
	t.Parallel()
	redis := testserver.Redis(t)
	for advice, replies := range map[string]string{"twemproxy": "", "behind the proxy": strings.Repeat("-no upstream host\r\n", 4)} {
		canned := redisstore.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return cannedConn{conn, strings.NewReader(replies)}, err
		})
		expectFindingsWith(t, redis.URL(), []redisstore.Option{canned}, "fail connection", advice)
	}
}

// A filteredConn stands for a proxy, which may change or refuse what it is sent.
type filteredConn struct {
	net.Conn
	filter func(sent []byte) ([]byte, error)
}

func (c filteredConn) Write(p []byte) (int, error) {
	filtered, err := c.filter(p)
	if err == nil {
		_, err = c.Conn.Write(filtered)
	}
	return len(p), err
}

func through(filter func([]byte) ([]byte, error)) []redisstore.Option {
	return []redisstore.Option{redisstore.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return filteredConn{conn, filter}, err
	})}
}

func TestDiagnoseFindsTheLimitsOfAProxy(t *testing.T) {
	t.Parallel()
	redis := testserver.Redis(t)
	// Redis answers NOPROTO to a version that it does not have.
	onlyRESP2 := through(func(sent []byte) ([]byte, error) {
		return bytes.Replace(sent, []byte("HELLO\r\n$1\r\n3"), []byte("HELLO\r\n$1\r\n4"), 1), nil
	})
	expectFindingsWith(t, redis.URL(), onlyRESP2, "warn tracking: the server speaks only RESP2", "ok writes")

	shortPipelines := through(func(sent []byte) ([]byte, error) {
		if bytes.Count(sent, []byte("\r\nEXISTS\r\n")) > 100 {
			return nil, errors.New("too many commands")
		}
		return sent, nil
	})
	expectFindingsWith(t, redis.URL(), shortPipelines, "warn pipelines: 4000 commands at once: ", "ok tracking")
}
