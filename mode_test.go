package corral_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/store"
)

// order does what the command corral mode does, for a cache of keys.
func (w *world) order(mode taglog.Mode, maxLoads int, duration time.Duration, keys ...int) {
	session := w.store.Attach("test", deaf{})
	defer session.Close()
	_, err := session.Sync(store.SyncRequest{Tags: []uint64{taglog.OrderTag(mode, maxLoads, duration)}})
	w.ok(err)
	for _, key := range keys {
		session.Do([]store.Op{{Kind: store.Hold, Key: fmt.Sprint(key), Lease: duration}})
	}
	pass(0)
}

func TestWhileOffEveryReadLoads(t *testing.T) {
	withStore(t, func(w *world) {
		nodes := w.nodes(2, config{})
		for range 3 {
			w.want(nodes[0], 1, "v0")
		}
		w.order(taglog.Off, 0, 10*time.Second)
		nodes = append(nodes, w.node(config{}))
		for i := range 3 {
			pass(ms)
			w.commit(1)
			together(30, func(n int) { w.want(nodes[n%3], 1, fmt.Sprint("v", i+1)) })
		}
		w.wantCalls(4)
		equal(w, "mode", nodes[2].Stats().Mode, "off")
		pass(10 * time.Second)
		w.want(nodes[0], 1, "v3")
		w.wantCalls(4)
		equal(w, "mode afterwards", nodes[2].Stats().Mode, "normal")
	})
}

func TestAHoldLoadsNoKnownKeyAgain(t *testing.T) {
	for _, c := range []config{{}, {StaleWhileRevalidate: time.Second}, {NoCopies: true}} {
		withStore(t, func(w *world) {
			c.TTL = 2 * time.Second
			first := w.node(c)
			w.want(first, 1, "v0")
			w.wantErr(first, -1, corral.ErrNotFound)
			w.order(taglog.Hold, 0, time.Minute, 1, -1)
			w.want(first, 2, "v0")
			w.commit(1)
			for range 500 {
				pass(20 * ms)
				w.want(first, 1, "v0")
			}
			later := w.node(c)
			pass(0)
			for _, node := range []*cache{first, later} {
				equal(w, "stale", w.lookup(node, 1).Stale && w.lookup(node, 2).Stale, true)
				w.wantErr(node, -1, corral.ErrNotFound)
			}
			pass(time.Second)
			w.wantCalls(3)

			w.ok(later.Invalidate(w.Context(), 1))
			pass(0)
			w.want(first, 1, "v1")
			w.commit(2)
			w.order(taglog.Normal, 0, 0)
			w.want(first, 2, "v1")
		})
	}
}

func TestTheAuditPausesForAHold(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{TTL: time.Hour, Audit: 5})
		w.want(node, 1, "v0")
		w.order(taglog.Hold, 0, 10*time.Second)
		w.commit(1)
		pass(9 * time.Second)
		w.wantCalls(1)
		pass(10 * time.Second)
		equal(w, "mismatches after the hold", node.Stats().Mismatches, 1)
	})
}

func TestAModeLapsesWithoutTheStore(t *testing.T) {
	withStore(t, func(w *world) {
		wire := w.wire()
		node := w.node(config{Store: wire, TTL: time.Second})
		w.order(taglog.Hold, 2, 10*time.Second)
		w.want(node, 1, "v0")
		wire.cut()
		w.commit(1)
		pass(9 * time.Second)
		w.want(node, 1, "v0")
		equal(w, "mode", node.Stats().Mode, "hold")
		pass(time.Second)
		equal(w, "mode afterwards", node.Stats().Mode, "normal")
		w.want(node, 1, "v1")
		together(100, func(i int) { w.lookup(node, 10+i) })
		between(w, "loads at once", w.count(&w.peak), 3, 100)
	})
}

func TestAnOrderLowersTheFleetsCeiling(t *testing.T) {
	withStore(t, func(w *world) {
		nodes := w.nodes(3, config{})
		w.order(taglog.Normal, 6, time.Minute)
		pass(2 * time.Second)
		together(150, func(i int) { w.lookup(nodes[i%3], i) })
		between(w, "loads at once", w.count(&w.peak), 4, 6)
	})
}

func TestReplacingACeilingLetsNoBurstThrough(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{Origin: w.origin(corral.OriginConfig{MaxLoads: 50})})
		w.order(taglog.Normal, 6, time.Minute)
		pass(2 * time.Second)
		wait := start(func() { together(30, func(i int) { w.lookup(node, i) }) })
		pass(ms)
		w.order(taglog.Normal, 4, time.Minute)
		pass(time.Second)
		equal(w, "limit", node.Stats().MaxLoads, 4)
		wait()
		equal(w, "loads at once", w.count(&w.peak), 6)
	})
}

func TestProlongingAModeKeepsTheNodesShare(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{Origin: w.origin(corral.OriginConfig{MaxLoads: 50})})
		w.order(taglog.Hold, 6, time.Minute)
		pass(2 * time.Second)
		w.order(taglog.Hold, 6, time.Hour)
		equal(w, "limit", node.Stats().MaxLoads, 6)
		pass(2 * time.Minute)
		equal(w, "limit after the first order's time", node.Stats().MaxLoads, 6)
	})
}

// Its first read begins before it has read the tag log, and so before it knows of the mode.
func TestANodeThatStartsWhileOffLoadsAtItsFirstRead(t *testing.T) {
	withStore(t, func(w *world) {
		w.want(w.node(config{}), 1, "v0")
		w.order(taglog.Off, 0, time.Minute)
		w.commit(1)
		pass(time.Second)
		w.want(w.node(config{}), 1, "v1")
	})
}

func TestWhileOffNoStaleValueStandsInForAnError(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{StaleIfError: time.Hour})
		w.want(node, 1, "v0")
		w.order(taglog.Off, 0, time.Minute)
		w.fail(errOrigin)
		w.wantErr(node, 1, errOrigin)
	})
}

func TestAHoldKeepsWhatIsSetAndCopiesWhatHasExpired(t *testing.T) {
	withStore(t, func(w *world) {
		nodes := w.nodes(2, config{TTL: time.Second})
		w.order(taglog.Hold, 0, time.Minute)
		w.ok(nodes[0].Set(w.Context(), 1, "set"))
		pass(10 * time.Second)
		w.want(nodes[1], 1, "set")
		equal(w, "source of the next read", w.lookup(nodes[1], 1).Source, corral.FromCopy)
	})
}

func TestAnExpiredValueThatIsNotHeldIsLoadedAgain(t *testing.T) {
	for name, scene := range map[string]struct {
		mode taglog.Mode
		config
	}{
		"a lower ceiling alone":     {taglog.Normal, config{TTL: time.Second}},
		"a value not to be kept":    {taglog.Hold, config{Lifetime: func(int, string) corral.Lifetime { return corral.Lifetime{} }}},
		"a lagging replica's value": {taglog.Hold, config{Lag: time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			withStore(t, func(w *world) {
				node := w.node(scene.config)
				w.order(scene.mode, 10, time.Minute)
				w.ok(node.Invalidate(w.Context(), 1))
				w.want(node, 1, "v0")
				w.commit(1)
				pass(2 * time.Second)
				w.want(node, 1, "v1")
			})
		})
	}
}

func TestWhileOffNoValueIsTakenFromAWriteThatIsStillOut(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{Store: w.slowWire(time.Second, store.Fill)})
		pass(0)
		w.want(node, 1, "v0")
		w.commit(1)
		w.order(taglog.Off, 0, time.Minute)
		pass(ms)
		w.want(node, 1, "v1")
	})
}
