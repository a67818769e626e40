//go:build unix

package cli

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/corral/corral/internal/testserver"
)

// The test binary stands in for corral.
func init() {
	if len(os.Args) > 1 && os.Args[1] == "proxy" {
		os.Exit(Main())
	}
}

// A proxyProcess is a running "corral proxy".
type proxyProcess struct {
	*exec.Cmd
	t       *testing.T
	log     *bufio.Scanner
	address string
}

func startProxy(t *testing.T, stdout io.Writer, flags ...string) *proxyProcess {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"proxy", "--listen=127.0.0.1:0"}, flags...)...)
	cmd.Env = append(os.Environ(), redisURLVariable+"=", "GORACE=atexit_sleep_ms=0")
	cmd.Stdout = stdout
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cmd.Wait() })
	p := &proxyProcess{Cmd: cmd, t: t, log: bufio.NewScanner(stderr)}
	p.address = p.awaitLog(`proxy listening" address=(\S+)`)[1]
	return p
}

func (p *proxyProcess) awaitLog(pattern string) []string {
	for p.log.Scan() {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(p.log.Text()); match != nil {
			return match
		}
	}
	p.t.Fatalf("the proxy ended without logging %q", pattern)
	return nil
}

func (p *proxyProcess) get(path string) string {
	res, err := http.Get("http://" + p.address + path)
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return string(body)
}

// awaitPageInRedis asks for one new page after another, since a page that is
// fetched before the proxy has reached Redis stays local.
func (p *proxyProcess) awaitPageInRedis(redis *testserver.Server, prefix string) {
	page := 0
	testserver.Await(p.t, "a page under "+prefix+" in Redis", func() bool {
		page++
		path := fmt.Sprint(prefix, page)
		p.get(path)
		return redis.Do("EXISTS", "corral:http:shop.example"+path) == "1"
	})
}

func TestProxyCachesARouteAndDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	redis := testserver.Redis(t)
	arrived, finish := make(chan struct{}), make(chan struct{})
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			select {
			case <-finish:
			case <-r.Context().Done():
			}
		}
		fmt.Fprint(w, "done")
	}))
	t.Cleanup(origin.Close)

	p := startProxy(t, nil, "--upstream", origin.URL, "--redis", redis.URL(), "--ttl=/product/=1h", "--host=shop.example")

	p.awaitPageInRedis(redis, "/product/")

	slow := make(chan string, 1)
	go func() { slow <- p.get("/slow") }()
	<-arrived
	p.Process.Signal(syscall.SIGTERM)
	p.awaitLog("draining")
	close(finish)
	if body, err := <-slow, p.Wait(); body != "done" || err != nil {
		t.Errorf("the request got %q, and the proxy ended with %v", body, err)
	}
}

func echoPath(t *testing.T) string {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) }))
	t.Cleanup(origin.Close)
	return origin.URL
}

func TestProxyReopensItsAccessLogOnSIGHUP(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "access.log")
	p := startProxy(t, nil, "--upstream", echoPath(t), "--access-log", path, "--access-log-format=json")
	wantLogged := func(target, file string) {
		p.get(target)
		testserver.Await(t, target+" in "+file, func() bool {
			text, _ := os.ReadFile(file)
			return strings.Contains(string(text), `"path":"`+target+`"`)
		})
	}
	wantLogged("/first", path)

	os.Rename(path, path+".1")
	os.Mkdir(path, 0o700)
	p.Process.Signal(syscall.SIGHUP)
	p.awaitLog("keeping the previous access log")
	p.awaitLog("reloaded")
	wantLogged("/second", path+".1")

	os.Remove(path)
	p.Process.Signal(syscall.SIGHUP)
	p.awaitLog("reloaded")
	wantLogged("/third", path)
}

func TestProxyOutlivesTheReaderOfItsAccessLog(t *testing.T) {
	t.Parallel()
	reader, writer, _ := os.Pipe()
	defer writer.Close()
	p := startProxy(t, writer, "--upstream", echoPath(t), "--access-log=-")
	p.get("/first")
	if line, err := bufio.NewReader(reader).ReadString('\n'); !strings.Contains(line, "path=/first") {
		t.Errorf("logged %q, %v", line, err)
	}
	reader.Close()
	p.get("/second")
	p.awaitLog("cannot write the access log")
	if got := p.get("/third"); got != "/third" {
		t.Errorf("got %q", got)
	}
}

func TestProxyFollowsItsPasswordFile(t *testing.T) {
	t.Parallel()
	redis, path := testserver.Redis(t), filepath.Join(t.TempDir(), "password")
	setPassword := func(password string) {
		redis.AddUser("app", password, "~* +@all")
		if err := os.WriteFile(path, []byte(password+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	setPassword("first")
	p := startProxy(t, nil, "--upstream", echoPath(t), "--ttl=/=1h", "--host=shop.example",
		"--redis", "redis://app@"+redis.Addr(), "--redis-password-file", path)
	p.awaitPageInRedis(redis, "/before/")

	setPassword("second")
	if killed := redis.Do("CLIENT", "KILL", "USER", "app"); killed == "0" {
		t.Fatal("the proxy had not signed in as the URL's user")
	}
	p.awaitPageInRedis(redis, "/after/")
}
