package corral_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/store"
)

// slowWire delays the ops of the given kinds, or all, by half of delay each way.
func (w *world) slowWire(delay time.Duration, kinds ...store.Kind) *wire {
	wire := w.wire()
	wire.tap = func(ops []store.Op, do func()) {
		if len(kinds) == 0 || slices.Contains(kinds, ops[0].Kind) {
			time.Sleep(delay / 2)
			defer time.Sleep(delay / 2)
		}
		do()
	}
	return wire
}

func TestASlowStoreIsNoWorseThanADeadOne(t *testing.T) {
	for _, delay := range []time.Duration{20 * ms, 70 * ms, 120 * ms, 190 * ms, 240 * ms, time.Second} {
		for _, load := range []time.Duration{2 * ms, 90 * ms} {
			t.Run(fmt.Sprint(delay, " and a load of ", load), func(t *testing.T) {
				withStore(t, func(w *world) {
					w.slow(load)
					node := w.node(config{Store: w.slowWire(delay)})
					reads := stream{perSecond: 100, lasts: 4 * time.Second, from: time.Second, patience: 200 * ms}
					o := reads.offer(keysOf(node, 150))
					between(w, "failed reads", o.failed, 0, o.answered/100)
					pass(3 * time.Second)
					equal(w, "another node's source", w.lookup(w.node(config{}), 149).Source, corral.FromStore)
				})
			})
		}
	}
}

func TestAValueInHandDoesNotWaitForItsWrite(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{Store: w.slowWire(time.Second, store.Fill)})
		together(3, func(i int) {
			time.Sleep(time.Duration(i) * loadTime * 3 / 4) // before, during and after the load
			w.takes(0, loadTime+20*ms, func() { w.want(node, 1, "v0") })
		})
		w.ok(node.Close())
		equal(w, "source after Close", w.lookup(w.node(config{}), 1).Source, corral.FromStore)
		w.wantCalls(1)
	})
}

func TestAnErrorInHandDoesNotWaitForItsWrite(t *testing.T) {
	withStore(t, func(w *world) {
		w.fail(errOrigin)
		node := w.node(config{Store: w.slowWire(time.Second, store.Fail)})
		w.takes(0, loadTime+20*ms, func() { w.wantErr(node, 1, errOrigin) })
	})
}

func TestAValueInHandObeysInvalidation(t *testing.T) {
	for writer := range 2 {
		for _, at := range []time.Duration{loadTime / 2, 2 * loadTime} {
			eachWrite(t, withStore, func(w *world, write func(context.Context, *cache) error) {
				nodes := []*cache{w.node(config{Tags: byParity, Store: w.slowWire(time.Second, store.Fill)}), w.node(config{Tags: byParity})}
				first := start(func() { w.lookup(nodes[0], 1) })
				pass(at)
				w.commit(1)
				w.ok(write(w.Context(), nodes[writer]))
				pass(0)
				w.want(nodes[0], 1, "v1")
				first()
			})
		}
	}
}

func TestALoadWithoutTheLeaseIsNeverKept(t *testing.T) {
	withStore(t, func(w *world) {
		w.slow(10 * ms)
		node, other := w.node(config{Store: w.slowWire(time.Second, store.Claim)}), w.node(config{})
		value, err := w.getWithin(node, 1, 200*ms)
		equal(w, "value", fmt.Sprint(value, err), "v0<nil>")
		w.commit(1)
		w.ok(other.Invalidate(w.Context(), 1)) // before the claim has reached the store
		value, _ = w.getWithin(node, 1, 200*ms)
		equal(w, "next value", value, "v1")
		pass(2 * time.Second)
		w.want(node, 1, "v1")
		w.want(other, 1, "v1")
	})
}

func TestAHealthyStoreKeepsOneLoadWhateverTheDeadlines(t *testing.T) {
	withStore(t, func(w *world) {
		w.slow(time.Second)
		together(4, func(int) { w.getWithin(w.node(config{Store: w.slowWire(4 * ms)}), 1, 900*ms) })
		w.wantCalls(1)
	})
}

func TestACopyThatAwaitsARecheckIsServedRatherThanAnError(t *testing.T) {
	withStore(t, func(w *world) {
		wire := w.slowWire(time.Second, store.Claim)
		node, other := w.node(config{Store: wire}), w.node(config{})
		node.GetMany(w.Context(), []int{1, 2})
		pass(time.Second)
		w.commit(2)
		w.ok(other.Invalidate(w.Context(), 2))
		wire.cut()
		wire.restore()
		value, _ := w.getWithin(node, 1, 400*ms)
		equal(w, "unchanged key", value, "v0")
		w.wantCalls(2)
		value, _ = w.getWithin(node, 2, 400*ms)
		equal(w, "key whose invalidation the node heard of", value, "v1")
	})
}

func TestALoaderThatReadsACacheGoesRoundASlowStore(t *testing.T) {
	for _, delay := range []time.Duration{70 * ms, 120 * ms, 190 * ms} {
		t.Run(fmt.Sprint(delay), func(t *testing.T) {
			withStore(t, func(w *world) {
				w.slow(2 * ms)
				inner := w.node(config{Name: "inner", Store: w.slowWire(delay)})
				outer := w.node(config{Name: "outer", Store: w.slowWire(delay), Load: func(ctx context.Context, _ int) (string, error) {
					return inner.Get(ctx, 1)
				}})
				w.want(inner, 1, "v0")
				o := stream{perSecond: 100, lasts: 3 * time.Second, patience: 200 * ms}.offer(keysOf(outer, 1000))
				between(w, "failed reads", o.failed, 0, o.answered/100)
			})
		})
	}
}

func TestASlowStoreIsFilledByABusyOrigin(t *testing.T) {
	withStore(t, func(w *world) {
		w.slow(90 * ms)
		node := w.node(config{Store: w.slowWire(190 * ms), Origin: w.origin(corral.OriginConfig{MaxLoads: 8})})
		reads := stream{perSecond: 200, lasts: 15 * time.Second, from: 10 * time.Second, patience: 200 * ms}
		equal(w, "failed reads", reads.offer(keysOf(node, 100)).failed, 0)
	})
}

func TestAnOwnLoaderThatGoesRoundASlowStoreIsNotAskedForAgain(t *testing.T) {
	withStore(t, func(w *world) {
		w.slow(300 * ms)
		wire, trips := w.wire(), 0
		wire.tap = func(_ []store.Op, do func()) {
			if trips++; trips == 1 { // the lease arrives while the loader is running without it
				time.Sleep(600 * ms)
			}
			time.Sleep(ms)
			do()
		}
		node := open(w.T, config{TTL: time.Minute, Store: wire})
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		_, err := node.GetOrLoad(ctx, 1, func(ctx context.Context) (string, error) { return w.load(ctx, 1) })
		w.ok(err)
		pass(time.Second)
		equal(w, "loads", node.Stats().Loads, 1)
		equal(w, "round trips", trips, 2)
	})
}

func TestAStoreSlowerThanSoftTimeoutIsStillFilled(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{
			Store: w.slowWire(60 * ms), SoftTimeout: 50 * ms,
			Fallback: func(context.Context, int, error) (string, error) { return "fallback", nil },
		})
		w.want(node, 1, "fallback")
		pass(time.Second)
		w.want(node, 1, "v0")
	})
}

func TestAHurriedCallersFailureIsNotAPatientOnes(t *testing.T) {
	withStore(t, func(w *world) {
		w.want(w.node(config{}), 1, "v0")
		node := w.node(config{Store: w.slowWire(200 * ms)})
		w.fail(errOrigin)
		w.slow(ms)
		patient := start(func() { w.want(node, 1, "v0") })
		_, err := w.getWithin(node, 1, 100*ms)
		w.is(err, errOrigin)
		patient()
	})
}

func TestASlowStoreAddsNoHungLoadOfAKey(t *testing.T) {
	withStore(t, func(w *world) {
		hang := make(chan struct{})
		defer close(hang)
		node := w.node(config{
			Store: w.slowWire(200 * ms), Timeout: time.Second, Origin: w.origin(corral.OriginConfig{MaxLoads: 16}),
			Load: func(context.Context, int) (string, error) { <-hang; return "", errOrigin },
		})
		w.wantErr(node, 1, context.DeadlineExceeded)
		pass(5 * time.Second)
		w.getWithin(node, 1, 300*ms)
		pass(time.Minute)
		equal(w, "slots held", node.Stats().ActiveLoads, 2)
	})
}

func TestGetOrLoadUsesItsOwnLoaderOnceABypassIsOver(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{Store: w.slowWire(time.Second, store.Claim)})
		hurried, cancel := context.WithTimeout(w.Context(), 4*loadTime)
		defer cancel()
		_, err := node.Get(hurried, 1)
		w.ok(err)
		value, err := node.GetOrLoad(w.Context(), 1, func(context.Context) (string, error) { return "own", nil })
		w.ok(err)
		equal(w, "value", value, "own")
	})
}

func TestCloseEndsALoadThatWentRoundTheStore(t *testing.T) {
	withStore(t, func(w *world) {
		w.slow(20 * time.Second)
		node := w.node(config{Store: w.slowWire(time.Second)})
		ctx, cancel := context.WithTimeout(w.Context(), 200*ms)
		defer cancel()
		node.Get(ctx, 1)
		equal(w, "loads running", w.count(&w.running), 1)
		w.takes(0, 2*time.Second, func() { w.ok(node.Close()) })
	})
}
