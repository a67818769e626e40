package link_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/corral/corral/internal/link"
	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/store"
)

// together makes the writes share a pass.
func (n *node) together(writes func()) {
	n.Helper()
	release := n.hold("Invalidate other")
	n.invalidate("other")
	n.wantRequests("Invalidate other")
	writes()
	release()
}

func TestTheLastWriteOfAKeyInAPassWins(t *testing.T) {
	withNode(t, func(n *node) {
		n.together(func() {
			n.Set("a", entry(1))
			n.Set("a", entry(2))
			n.Set("b", entry(3))
			n.Write(store.Expire, []string{"b"})
			n.invalidate("c")
			n.Set("c", entry(4))
		})
		n.wantRequests("Read a, Read c", "Invalidate b, Set a, Set c")
		equal(n, "entry", n.stored("a").ID, 2)
		n.wantPending(0)
	})
}

func TestASetIsOlderThanATagInItsPassAndNewerThanOneBefore(t *testing.T) {
	withNode(t, func(n *node) {
		admitted := func(key string) bool { return n.view.Admits(n.stored(key).Stamp, &payload.Terms{Tags: []string{"t"}}) }
		n.together(func() {
			n.Set("a", entry(1))
			n.tag("t")
		})
		n.take(&n.requests)
		equal(n, "a Set followed by a tag is valid", admitted("a"), false)

		n.together(func() {
			n.direct.Sync(store.SyncRequest{Tags: []uint64{taglog.Hash("t")}})
			n.Set("b", entry(2))
		})
		equal(n, "a Set after another node's tag is valid", admitted("b"), true)
	})
}

func TestASetThatFailsBecomesAnInvalidate(t *testing.T) {
	for failing, err := range map[string]error{"Read": errNoReply, "Set": fmt.Errorf("full: %w", store.ErrRefused)} {
		withNode(t, func(n *node) {
			n.put("a", 1)
			n.fail(failing, err)
			equal(n, "error", result(n.Set("a", entry(2)), "a"), err)
			pass(retry) // neither can still arrive, so there is no window to wait out
			n.wantPending(0)
			equal(n, "entry", n.stored("a").ID, 0)
		})
	}
}

func TestASetHasASecondToArriveAndAnotherPer8MiB(t *testing.T) {
	for bytes, window := range map[int]time.Duration{10: time.Second, 4 << 20: 1500 * ms} {
		withNode(t, func(n *node) {
			setIn := func(delay time.Duration, id uint64) *link.Pass {
				n.setTap(func(request string, apply func()) error {
					if request == "Set a" {
						time.Sleep(delay)
					}
					apply()
					return nil
				})
				e := entry(id)
				e.Data = make([]byte, bytes)
				return n.Set("a", e)
			}
			equal(n, "error", result(setIn(window-ms, 1), "a"), nil)
			equal(n, "entry", n.stored("a").ID, 1)

			n.mentions(result(setIn(window, 2), "a"), "took too long")
			equal(n, "entry", n.stored("a").ID, 0)
			n.wantPending(0)
		})
	}
}

func TestASetThatGotNoReplyUndoesNoLaterWriteWheneverItArrives(t *testing.T) {
	for _, delay := range []time.Duration{ms, 499 * ms, 999 * ms, time.Second, 5 * time.Second} {
		withNode(t, func(n *node) {
			n.setTap(func(request string, apply func()) error {
				if request == "Set a" {
					time.AfterFunc(delay, apply)
					return errNoReply
				}
				apply()
				return nil
			})
			equal(n, "error", result(n.Set("a", entry(1)), "a"), errNoReply)
			equal(n, "another key's error", result(n.invalidate("b"), "b"), nil)

			pass(999 * ms)
			n.mentions(result(n.invalidate("a"), "a"), "may yet be applied")
			ops := reads("a")
			n.Do(ops)
			n.mentions(ops[0].Err, "may yet be applied")
			n.wantPending(1)

			pass(ms)
			n.wantPending(0)
			pass(delay)
			equal(n, "entry", n.stored("a").ID, 0)
		})
	}
}

func TestAnOverflowsClearEndsTheWaitForASetThatGotNoReply(t *testing.T) {
	withNode(t, func(n *node) {
		n.fail("Set", errNoReply)
		result(n.Set("a", entry(1)))
		n.report(down)
		for i := range 17 {
			n.invalidate(hugeKey(i))
		}
		n.report(up)
		// Should the Set still arrive, its stamp is older than the Clear.
		equal(n, "error", result(n.invalidate("a"), "a"), nil)
	})
}
