package cli

import (
	"math"
	"net"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/httpcache"
)

func TestProxyRefusesBadFlags(t *testing.T) {
	t.Setenv(adminTokenVariable, "")
	t.Setenv(redisURLVariable, "")
	// The port is taken, so a flag that is wrongly accepted starts no server.
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	base := []string{"proxy", "--listen", taken.Addr().String(), "--upstream", "http://" + taken.Addr().String()}

	invoke(t, "", "proxy").expect(exitUsage, `"listen", "upstream" not set`)
	invoke(t, "", base...).expect(exitFailure, taken.Addr().String())
	for _, listen := range []string{"--listen=8080", "--listen="} {
		invoke(t, "", "proxy", listen, "--upstream", base[4]).expect(exitUsage, "such as :8080")
	}
	for flags, message := range map[string]string{
		"--listen=" + base[2]:                     "--listen is given 2 times",
		"--redis=a:hunter2@b --redis=a:hunter2@c": "--redis is given 2 times",
		"--upstream=" + base[4] + "/":             "twice",
		"--upstream=" + base[4] + "/," + base[4]:  "repeat the flag",
		"--redis-password-file=hunter2":           "needs --redis",
		"--upstream=localhost:3000":               "want an http or https URL",
		"--upstream=http://a:hunter2@127.0.0.1":   "cannot have credentials",
		"--upstream=http://a:hunter2@%":           "want an http or https URL",
		"--ignore-cookie=id=hunter2":              "names with no value",
		"--ignore-cookie=a --login-cookie=b":      "takes no --ignore-cookie",
		"--credential-header=Key:hunter2":         "no header field",
		"--stale-if-error=1m":                     "--stale-if-error",
		"--share-signed-in=api":                   "want the start of a path",
		"--max-passes=0":                          "more than 0",
		"--admin=:9090":                           adminTokenVariable,
		"--admin=9090":                            "such as 127.0.0.1:9090",
		"--ttl=/product/":                         "such as /product/=60s",
		"--ttl=/product/=60":                      "such as /product/=60s",
		"--ttl=/product/*=60s":                    "such as /product/=60s",
		"--ttl=product=60s":                       "such as /product/=60s",
		"--ttl=/a=1s,/b=2s":                       "such as /product/=60s",
		"--ttl=/a=1s --ttl=/a=2s":                 "twice",
		"--pass=events":                           "such as /events/",
		"--host=http://example.com":               "want a name",
		"--max-body=1GB":                          "--max-body",
		"--max-body=8MB --max-memory=4MB":         "--max-body",
		"--max-memory=lots":                       "such as 64MiB",
		"--access-log=.":                          "cannot open the access log",
		"--access-log=- --access-log-format=xml":  "want text or json",
		"--access-log-format=json":                "needs --access-log",
		"--tls-key=key.pem":                       "needs --tls-cert",
		"--tls-cert=":                             "must not be empty",
		"--tls-cert=missing.pem":                  "cannot read the TLS certificate",
		"--drain-delay=-1s":                       "must not be negative",
		"--drain-delay=1s":                        "needs --admin",
		"--timeout=0":                             "--timeout must be more than 0",
		"--max-loads=0":                           "--max-loads must be more than 0",
	} {
		invoke(t, "", append(base, strings.Fields(flags)...)...).expect(exitUsage, message)
	}
}

func TestProxyLeavesUnsetTheLimitsThatWereNotGiven(t *testing.T) {
	cacheConfig := func(args ...string) httpcache.Config {
		f := new(proxyFlags)
		cmd := f.command()
		cmd.ParseFlags(append(args, "--upstream=http://127.0.0.1"))
		if err := f.complete(cmd); err != nil {
			t.Fatal(err)
		}
		return f.config.Cache
	}
	if c := cacheConfig(); c.Origin != nil || c.Timeout != 0 || c.MaxBytes != 192<<20 {
		t.Errorf("by default: %+v", c)
	}
	c := cacheConfig("--max-loads=8", "--timeout=30s", "--max-memory=4MiB")
	if c.Origin == nil || c.Timeout != 30*time.Second || c.MaxBytes != 3<<20 || c.MaxBodyBytes != 3<<20 {
		t.Errorf("with flags: %+v", c)
	}
	invoke(t, "", "proxy", "--help").expect(exitOK, "fill the cache (default 30s)", "(default adapts to the service) --")
}

func TestProxyMemoryLimitFollowsConnections(t *testing.T) {
	const maxMemory = 8 << 30
	before := debug.SetMemoryLimit(-1)
	for variable, want := range map[string]int64{"": maxMemory + 32<<20 + 1024*64<<10, "off": before} {
		t.Setenv("GOMEMLIMIT", variable)
		synctest.Test(t, func(t *testing.T) {
			var connections atomic.Int64
			go limitMemory(t.Context(), maxMemory, func() int { return int(connections.Load()) })
			synctest.Wait()
			connections.Store(1024)
			time.Sleep(time.Second)
			if got := debug.SetMemoryLimit(-1); got != want {
				t.Errorf("GOMEMLIMIT=%s: the limit is %d, want %d", variable, got, want)
			}
		})
		if got := debug.SetMemoryLimit(-1); got != before {
			t.Errorf("the limit is left at %d", got)
		}
	}
	if got := memoryLimit(math.MaxInt64, 1); got != math.MaxInt64 {
		t.Errorf("the largest limit becomes %d", got)
	}
}
