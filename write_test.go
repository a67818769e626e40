package corral_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/store"
)

func byParity(key int, _ string) []string { return []string{fmt.Sprint("parity ", key%2)} }

// writes each follow a commit of key 1.
var writes = map[string]func(context.Context, *cache) error{
	"Invalidate":     func(ctx context.Context, c *cache) error { return c.Invalidate(ctx, 1) },
	"Expire":         func(ctx context.Context, c *cache) error { return c.Expire(ctx, 1) },
	"Set":            func(ctx context.Context, c *cache) error { return c.Set(ctx, 1, "v1") },
	"InvalidateTags": func(ctx context.Context, c *cache) error { return c.InvalidateTags(ctx, "parity 1") },
	"Clear":          func(ctx context.Context, c *cache) error { return c.Clear(ctx) },
}

func eachWrite(t *testing.T, run func(*testing.T, func(*world)), test func(*world, func(context.Context, *cache) error)) {
	t.Helper()
	for name, write := range writes {
		t.Run(name, func(t *testing.T) { run(t, func(w *world) { test(w, write) }) })
	}
}

func TestAWriteReachesEveryCopy(t *testing.T) {
	eachWrite(t, either, func(w *world, write func(context.Context, *cache) error) {
		nodes := w.nodes(3, config{Tags: byParity})
		for _, node := range nodes {
			w.want(node, 1, "v0")
			w.want(node, 1, "v0")
		}
		w.commit(1)
		w.ok(write(w.Context(), nodes[0]))
		for _, node := range nodes {
			w.want(node, 1, "v1")
		}
	})
}

func TestAWriteFencesTheLoadInFlight(t *testing.T) {
	for writer := range 2 {
		eachWrite(t, either, func(w *world, write func(context.Context, *cache) error) {
			nodes := w.nodes(3, config{Tags: byParity})
			early := start(func() { w.lookup(nodes[0], 1) })
			w.commit(1)
			w.ok(write(w.Context(), nodes[writer%len(nodes)]))
			together(len(nodes), func(i int) { w.want(nodes[i], 1, "v1") })
			early()
			for _, node := range nodes {
				w.want(node, 1, "v1")
			}
			equal(w, "loads at once", w.count(&w.peak), 1)
		})
	}
}

func TestAWriteTakesEffectThoughItsContextHasEnded(t *testing.T) {
	eachWrite(t, either, func(w *world, write func(context.Context, *cache) error) {
		nodes := w.nodes(2, config{Tags: byParity})
		w.want(nodes[0], 1, "v0")
		w.commit(1)
		ctx, cancel := context.WithCancel(w.Context())
		cancel()
		write(ctx, nodes[0])
		w.want(nodes[0], 1, "v1")
		w.want(nodes[len(nodes)-1], 1, "v1")
	})
}

func TestAConstantlyWrittenKeyStaysLive(t *testing.T) {
	eachWrite(t, either, func(w *world, write func(context.Context, *cache) error) {
		nodes := w.nodes(8, config{Tags: byParity})
		var reading atomic.Bool
		reading.Store(true)
		writer := start(func() {
			for reading.Load() {
				w.ok(write(w.Context(), nodes[0]))
				time.Sleep(10 * time.Millisecond)
			}
		})
		together(16, func(i int) {
			for range 20 {
				time.Sleep(time.Duration(1+7*i) * time.Millisecond)
				w.takes(0, 3*loadTime, func() { w.lookup(nodes[i%len(nodes)], 1) })
			}
		})
		reading.Store(false)
		writer()
		between(w, "loads at once", w.count(&w.peak), 0, 1)
	})
}

func TestExpireLeavesTheStaleWindows(t *testing.T) {
	either(t, func(w *world) {
		nodes := w.nodes(2, config{StaleWhileRevalidate: time.Second})
		w.want(nodes[0], 1, "v0")
		w.commit(1)
		w.ok(nodes[0].Expire(w.Context(), 1))
		for _, node := range nodes {
			equal(w, "stale", w.lookup(node, 1).Stale, true)
		}
		pass(loadTime)
		w.want(nodes[0], 1, "v1")
		w.commit(1)
		w.ok(nodes[0].Expire(w.Context(), 1))
		pass(time.Second)
		w.want(nodes[len(nodes)-1], 1, "v2")
	})
}

func TestATagSparesOtherValues(t *testing.T) {
	either(t, func(w *world) {
		nodes := w.nodes(2, config{Tags: byParity, LoadMany: w.loadMany})
		nodes[0].GetMany(w.Context(), sequence(10))
		w.ok(nodes[len(nodes)-1].InvalidateTags(w.Context(), "parity 1", "unused"))
		pass(0)
		nodes[0].GetMany(w.Context(), sequence(10))
		for key := range 10 {
			equal(w, fmt.Sprint("loads of ", key), w.loads[key], 1+key%2)
		}
	})
}

func TestFoldedTagsStayInvalidAndSpareNewerValues(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{Tags: byParity})
		others := make([]string, 3*store.MaxTags)
		for i := range others {
			others[i] = fmt.Sprint("other ", i)
		}
		w.want(node, 1, "v0")
		w.commit(1)
		w.ok(node.InvalidateTags(w.Context(), "parity 1"))
		w.ok(node.InvalidateTags(w.Context(), others...))
		for _, node := range []*cache{w.node(config{Tags: byParity}), node} {
			w.want(node, 1, "v1")
			equal(w, "second read", w.lookup(node, 1).Source, corral.FromCopy)
		}
	})
}

func TestClearedEndlessEntriesAreReclaimed(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{StaleWhileRevalidate: corral.Forever})
		node.GetMany(w.Context(), sequence(10))
		pass(2 * time.Second)
		equal(w, "entries before", len(w.entries(sequence(10))), 10)
		w.ok(node.Clear(w.Context()))
		w.want(node, 3, "v0")
		pass(2 * time.Second)
		equal(w, "entries after", len(w.entries(sequence(10))), 1)
	})
}

func TestASetThatCannotBeEncodedStillInvalidates(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{})
		w.want(node, 1, "v0")
		w.commit(1)
		w.mentions(node.Set(w.Context(), 1, strings.Repeat("x", 64<<20+1)), "larger than")
		w.want(node, 1, "v1")
	})
}

func TestExpireDoesNotRestoreTrustInACopyThatWasInvalidated(t *testing.T) {
	withStore(t, func(w *world) {
		wire := w.wire()
		node := w.node(config{Store: wire, StaleWhileRevalidate: time.Hour})
		w.want(node, 1, "v0")
		w.commit(1)
		w.ok(w.node(config{}).Invalidate(w.Context(), 1))
		pass(0)
		wire.cut()
		w.mentions(node.Expire(w.Context(), 1), "queued")
		w.want(node, 1, "v1")
	})
}
