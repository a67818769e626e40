package corral_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/corral/corral"
)

func TestAKeyInDemandIsRefreshedOnceAndNobodyWaits(t *testing.T) {
	for _, delay := range []time.Duration{loadTime, time.Microsecond} {
		either(t, func(w *world) {
			w.slow(delay)
			nodes := w.nodes(8, config{TTL: time.Second})
			w.want(nodes[0], 1, "v0")
			const seconds = 5
			for i := range seconds * 5000 {
				w.takes(0, 0, func() { w.want(nodes[i%len(nodes)], 1, "v0") })
				time.Sleep(200 * time.Microsecond)
			}
			// A value lives from 0.4 to 1 s before its refresh starts.
			between(w, "loads", w.count(&w.calls), seconds, seconds*5/2+1)
			equal(w, "loads at once", w.count(&w.peak), 1)
		})
	}
}

func TestNodesThatComeToRefreshMakeOneLoad(t *testing.T) {
	for _, gap := range []time.Duration{0, 30 * time.Millisecond} {
		withStore(t, func(w *world) {
			nodes := w.nodes(50, config{Jitter: corral.Off, Beta: 1000})
			for _, node := range nodes {
				w.want(node, 1, "v0")
			}
			pass(58 * time.Second)
			for _, node := range nodes {
				w.takes(0, 0, func() { w.want(node, 1, "v0") })
				pass(gap)
			}
			pass(time.Second)
			w.wantCalls(2)
		})
	}
}

func TestNoRefreshInTheFirstHalfOfALife(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{Jitter: corral.Off, Beta: 1000})
		for range 30 {
			w.want(node, 1, "v0")
			pass(time.Second - time.Millisecond)
		}
		w.wantCalls(1)
	})
}

func TestStaleWhileRevalidate(t *testing.T) {
	either(t, func(w *world) {
		nodes := w.nodes(4, config{StaleWhileRevalidate: time.Minute, Jitter: corral.Off})
		w.want(nodes[0], 1, "v0")
		w.commit(1)
		w.slow(5 * time.Second)
		pass(90 * time.Second)
		for range 4 {
			w.takes(0, 0, func() {
				together(40, func(i int) {
					r := w.lookup(nodes[i%len(nodes)], 1)
					equal(w, "stale value", r.Value == "v0" && r.Stale, true)
				})
			})
			pass(time.Second)
		}
		pass(time.Second)
		w.want(nodes[len(nodes)-1], 1, "v1")
		w.wantCalls(2)

		w.commit(1)
		pass(2 * time.Minute)
		w.want(nodes[0], 1, "v2")
	})
}

func TestLogicalExpiry(t *testing.T) {
	withStore(t, func(w *world) {
		c := config{StaleWhileRevalidate: corral.Forever}
		first := w.node(c)
		w.want(first, 1, "v0")
		w.ok(first.Close())
		w.commit(1)
		pass(10 * 365 * 24 * time.Hour)
		node := w.node(c)
		w.takes(0, 0, func() { w.want(node, 1, "v0") })
		pass(loadTime)
		w.want(node, 1, "v1")
	})
}

func TestARefreshGetsTheValuesHandedOverButNoCancellation(t *testing.T) {
	type requestID struct{}
	either(t, func(w *world) {
		seen := make(chan any, 2)
		node := w.node(config{Context: func(caller context.Context) context.Context { return caller }, StaleWhileRevalidate: time.Hour, Timeout: time.Second, Load: func(ctx context.Context, key int) (string, error) {
			deadline, _ := ctx.Deadline()
			equal(w, "time allowed", time.Until(deadline), time.Second)
			seen <- ctx.Value(requestID{})
			return w.load(ctx, key)
		}})
		w.want(node, 1, "v0")
		<-seen
		w.commit(1)
		pass(time.Minute)
		ctx, cancel := context.WithTimeout(context.WithValue(w.Context(), requestID{}, 7), time.Millisecond)
		node.Get(ctx, 1)
		cancel()
		equal(w, "value in the refresh", <-seen, any(7))
		pass(loadTime)
		w.want(node, 1, "v1")
	})
}

func TestWithoutTheLeaseEachNodeLoadsAndWritesAreFenced(t *testing.T) {
	withStore(t, func(w *world) {
		nodes := w.nodes(4, config{Lease: corral.Off})
		herd := start(func() { together(40, func(i int) { nodes[i%4].Get(w.Context(), 1) }) })
		w.wantCalls(4)
		w.commit(1)
		w.ok(w.node(config{}).Invalidate(w.Context(), 1))
		herd()
		for _, node := range nodes {
			w.want(node, 1, "v1")
		}
	})
}

func TestJitterSpreadsExpiry(t *testing.T) {
	withStore(t, func(w *world) {
		const keys = 50_000
		w.slow(0)
		node := w.node(config{TTL: 300 * time.Second, LoadMany: w.loadMany})
		_, err := node.Warm(w.Context(), slices.Values(sequence(keys)), nil)
		w.ok(err)
		perSecond := map[int]int{}
		for _, entry := range w.entries(sequence(keys)) {
			between(w, "lifetime", entry.Fresh, 240*time.Second, 300*time.Second)
			perSecond[int(entry.Fresh.Seconds())]++
		}
		between(w, "seconds with an expiry", len(perSecond), 60, 61)
		for _, n := range perSecond {
			between(w, "expiries in a second", n, 0, keys/40)
		}
	})
}

func TestLifetimeIsPerValue(t *testing.T) {
	either(t, func(w *world) {
		nodes := w.nodes(2, config{Jitter: corral.Off, Lifetime: func(key int, _ string) corral.Lifetime {
			return []corral.Lifetime{{}, {TTL: time.Hour}, {StaleWhileRevalidate: time.Hour}}[key]
		}})
		for key := range 3 {
			together(5, func(int) { w.want(nodes[0], key, "v0") })
			w.commit(key)
		}
		w.wantCalls(3)
		pass(10 * time.Minute)
		for key, want := range []string{"v1", "v0", "v0"} {
			w.want(nodes[len(nodes)-1], key, want)
		}
	})
}

func TestReloadGetsOnlyAValidPreviousValue(t *testing.T) {
	either(t, func(w *world) {
		nodes := w.nodes(2, config{Reload: func(_ context.Context, _ int, previous string) (string, error) {
			return previous + " again", nil
		}})
		w.want(nodes[0], 1, "v0")
		pass(time.Minute)
		w.want(nodes[len(nodes)-1], 1, "v0 again")
		w.ok(nodes[0].Invalidate(w.Context(), 1))
		w.want(nodes[len(nodes)-1], 1, "v0")
		pass(2 * time.Minute)
		w.want(nodes[len(nodes)-1], 1, "v0")
	})
}

func TestReloadIsNotGivenAValueInvalidatedInTheQueue(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{
			Origin: w.origin(corral.OriginConfig{MaxLoads: 1}),
			Reload: func(_ context.Context, _ int, previous string) (string, error) { return previous, nil },
		})
		w.want(node, 1, "v0")
		pass(time.Minute)
		blocker := start(func() { w.want(node, 2, "v0") })
		queued := start(func() { w.lookup(node, 1) })
		w.commit(1)
		w.ok(node.Invalidate(w.Context(), 1))
		w.want(node, 1, "v1")
		blocker()
		queued()
	})
}

func TestAValueTooLargeToCopyIsRefreshed(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{TTL: 2 * time.Second, MaxBytes: 64 << 10, Size: func(int, string) int { return 1 << 20 }})
		w.want(node, 1, "v0")
		for range 1000 {
			pass(5 * ms)
			equal(w, "source", w.lookup(node, 1).Source, corral.FromStore)
		}
	})
}

func TestAValueThatExpiresDuringItsCallersRefreshIsNotServed(t *testing.T) {
	either(t, func(w *world) {
		node := open(w.T, config{TTL: time.Second, Jitter: corral.Off, Beta: 1000, Store: w.store})
		load := func(ctx context.Context) (string, error) { return w.load(ctx, 1) }
		_, err := node.GetOrLoad(w.Context(), 1, load)
		w.ok(err)
		pass(time.Second - time.Microsecond)
		w.fail(errOrigin)
		_, err = node.GetOrLoad(w.Context(), 1, load)
		w.is(err, errOrigin)
	})
}

func TestAReaderWithNoLoaderAttemptsNoRefresh(t *testing.T) {
	withStore(t, func(w *world) {
		c := config{TTL: time.Second, StaleWhileRevalidate: time.Hour}
		w.want(w.node(c), 1, "v0")
		c.Store = w.slowWire(10 * ms)
		reader := open(w, c)
		w.want(reader, 1, "v0")
		pass(time.Second)
		w.takes(0, 0, func() { equal(w, "stale", w.lookup(reader, 1).Stale, true) })
	})
}

func TestACopyReplacedJustBeforeItsRefreshIsLeftAlone(t *testing.T) {
	runWorld(t, false, func(w *world) {
		// Context runs between the read of the stale copy and the start of its refresh.
		node := w.node(config{StaleWhileRevalidate: time.Hour, Context: func(ctx context.Context) context.Context {
			time.Sleep(ms)
			return ctx
		}})
		w.ok(node.Set(w.Context(), 1, "old"))
		pass(time.Minute)
		read := start(func() { w.want(node, 1, "old") })
		w.ok(node.Set(w.Context(), 1, "new"))
		read()
		pass(time.Second)
		w.want(node, 1, "new")
		w.wantCalls(0)
	})
}

func TestAFailedRefreshLeavesItsCallerWhatIsPermitted(t *testing.T) {
	for _, c := range []config{{StaleWhileRevalidate: time.Hour}, {StaleIfError: time.Hour}} {
		either(t, func(w *world) {
			c.TTL, c.Jitter, c.Beta, c.Store = time.Second, corral.Off, 1000, w.store
			node := open(w.T, c)
			for range 2 {
				value, _ := node.GetOrLoad(w.Context(), 1, func(ctx context.Context) (string, error) { return w.load(ctx, 1) })
				equal(w, "value", value, "v0")
				pass(time.Second - time.Microsecond)
				w.fail(errOrigin)
			}
			w.wantCalls(2)
		})
	}
}
