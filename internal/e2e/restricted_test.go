package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/testserver"
)

// documentedACL returns the rules that the manual says are enough for the user with password.
func documentedACL(t *testing.T, password string) string {
	t.Helper()
	manual, err := os.ReadFile("../../docs/redis.md")
	check(t, err)
	_, rules, found := strings.Cut(string(manual), "'>"+password+"'")
	if !found {
		t.Fatal("the manual has no ACL SETUSER command with", password)
	}
	rules, _, _ = strings.Cut(rules, "```")
	return strings.NewReplacer("'", "", `\`, "").Replace(rules)
}

func TestDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	onEveryTopology(t, func(t *testing.T, url string, servers []*testserver.Server) {
		for _, server := range servers {
			server.AddUser("app", secret, documentedACL(t, "PASSWORD"))
		}
		url = strings.Replace(url, "://", "://app:"+secret+"@", 1)
		db := newDatabase(0)
		var nodes fleet
		for range 2 {
			c := db.batchConfig()
			c.Name, c.Origin, c.StaleWhileRevalidate, c.HotKeys = "endless", fleetOrigin(t, 8), corral.Forever, 10
			nodes = append(nodes, newNode(t, url, c, patient))
		}
		nodes.awaitShares(t, 4, 4)
		nodes.awaitCurrent(t, db, 1)
		check(t, nodes[0].Clear(t.Context()))
		await(t, "a sweep", func() bool { return countKeys("corral:endless:*", servers) == 0 })
		nodes.awaitState(t, "pushing")
		nodes.wantNoStoreErrors(t)
		wantWorking(t, url)
	})
}

func TestUserWhoCannotRunScriptsIsAnError(t *testing.T) {
	t.Parallel()
	wantOpenError(t, testserver.Redis(t).AddUser("app", secret, "~* +@all -@scripting"), "NOPERM")
}

func TestUserWithoutTheKeysStillReads(t *testing.T) {
	t.Parallel()
	db := newDatabase(0)
	n := newNode(t, testserver.Redis(t).AddUser("app", secret, "~other:* +@all"), db.config(), patient)
	n.wantVersion(t, 1, 0)
	if err := n.Invalidate(t.Context(), 1); err == nil || !strings.Contains(err.Error(), "NOPERM") {
		t.Errorf("Invalidate: %v, want NOPERM", err)
	}
	await(t, "a log line", func() bool { return strings.Contains(n.log.String(), "NOPERM") })
}

func TestServerWithoutAdminCommandsOrPubSub(t *testing.T) {
	t.Parallel()
	url := testserver.Redis(t).AddUser("app", secret, "~* +@all -@admin -@dangerous -@pubsub -script")
	nodes := wantWorking(t, url)
	nodes.awaitState(t, "pushing")
}

func TestServerWithoutTracking(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"denied":    func(t *testing.T) string { return testserver.Redis(t).AddUser("app", secret, "~* +@all -client") },
		"no CLIENT": func(t *testing.T) string { return testserver.Redis(t, "--rename-command", "CLIENT", "").URL() },
		"no RESP3":  func(t *testing.T) string { return testserver.Redis(t, "--rename-command", "HELLO", "").URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newDatabase(50 * time.Millisecond)
			nodes := newFleet(t, 3, start(t), db.batchConfig(), patient)
			nodes.awaitState(t, "polling")
			nodes.stampede(t, 10, 1, 0)
			db.wantLoaded(t, 1)

			for version, write := range []func() error{
				func() error { return nodes[0].Invalidate(t.Context(), 1) },
				func() error { return nodes[0].InvalidateTags(t.Context(), "odd") },
			} {
				nodes.awaitCurrent(t, db, 1)
				db.update(1)
				check(t, write())
				time.Sleep(time.Second) // the longest that a copy is trusted
				nodes.stampede(t, 1, 1, version+1)
			}
			db.wantLoaded(t, 3)
			if log := nodes[0].log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, "CLIENT TRACKING") {
				t.Errorf("want one log line that says what is weaker, got:\n%s", log)
			}
		})
	}
}
