package link_test

import (
	"testing"

	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/store"
)

func TestAReadWaitsForThePendingWriteOfItsKeyOnly(t *testing.T) {
	withNode(t, func(n *node) {
		release := n.hold("Invalidate")
		n.invalidate("a")
		n.wantRequests("Invalidate a")
		go n.Do(reads("b", "a"))
		n.Do(reads("c"))
		n.wantRequests("Read c")
		release()
		n.wantRequests("Read a, Read b")
	})
}

func TestEveryReadWaitsForAPendingTagAndForNewsOfTheLog(t *testing.T) {
	for request, change := range map[string]func(*node){
		"Tags": func(n *node) { n.tag("t") },
		"Log":  func(n *node) { n.direct.Sync(store.SyncRequest{Tags: []uint64{taglog.Hash("t")}}) },
	} {
		withNode(t, func(n *node) {
			release := n.hold(request)
			change(n)
			n.wantRequests(request)
			version := make(chan uint64, 1)
			go func() { version <- n.Do(reads("a")) }()
			n.wantRequests()
			release()
			n.wantRequests("Read a")
			valid := n.view.Valid(<-version, &payload.Terms{Tags: []string{"t"}})
			equal(n, "what was read is newer than the tag", valid, true)
		})
	}
}

func TestAReadFailsRatherThanOvertakeAWriteThatFails(t *testing.T) {
	withNode(t, func(n *node) {
		n.put("a", 1)
		n.put("b", 2)
		n.put("c", 3)
		n.fail("Invalidate", errNoReply)
		result(n.invalidate("b"))
		ops := reads("a", "b", "c")
		n.Do(ops)
		n.wantRequests("Invalidate b", "Invalidate b", "Read a, Read c")
		for i, want := range []struct {
			id  uint64
			err error
		}{{1, nil}, {0, errNoReply}, {3, nil}} {
			equal(n, "entry of "+ops[i].Key, ops[i].Record.Entry.ID, want.id)
			equal(n, "error of "+ops[i].Key, ops[i].Err, want.err)
		}
		equal(n, "failed operations", n.Errors(), 3)
	})
}

func TestAReadFailsAtOnceWhileTheStoreIsDown(t *testing.T) {
	for want, status := range map[string]store.Link{errCut.Error(): down, "store is down": {State: store.Down}} {
		withNode(t, func(n *node) {
			defer n.hold("Invalidate")()
			n.invalidate("b") // a delivery that hangs does not keep the read waiting
			n.wantRequests("Invalidate b")
			n.report(status)
			ops, done := reads("a"), false
			go func() { n.Do(ops); n.locked(func() { done = true }) }()
			n.wantRequests()
			equal(n, "the read has ended", done, true)
			n.mentions(ops[0].Err, want)
		})
	}
}

func TestAReadIsOlderThanATagThatTheStoreStillLacks(t *testing.T) {
	withNode(t, func(n *node) {
		release := n.hold("Invalidate")
		n.invalidate("a")
		n.wantRequests("Invalidate a")
		version := make(chan uint64, 1)
		go func() { version <- n.Do(reads("a")) }()
		n.invalidate("b")
		n.wantRequests()

		// The tag comes during the pass that the read waits for, and cannot be delivered.
		n.setTap(func(request string, apply func()) error {
			switch request {
			case "Invalidate b":
				n.tag("t")
				n.view.Invalidate([]uint64{taglog.Hash("t")})
			case "Tags":
				return errNoReply
			}
			apply()
			return nil
		})
		release()
		valid := n.view.Valid(<-version, &payload.Terms{Tags: []string{"t"}})
		equal(n, "what was read is newer than the tag", valid, false)
	})
}

func TestEveryReportOfTheLinkMeansThatNewsMayHaveBeenMissed(t *testing.T) {
	withNode(t, func(n *node) {
		n.put("a", 1)
		n.wantCallbacks("changed a")
		version := n.Do(reads("a"))
		heard := !n.view.GapSince(version)
		equal(n, "heard everything before the report", heard, true)
		n.report(up)
		heard = !n.view.GapSince(version)
		equal(n, "heard everything after it", heard, false)
		n.wantRequests("Read a", "Log")
	})
}
