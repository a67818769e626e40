package corral_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/store"
)

func (w *world) getWithin(node *cache, key int, patience time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	defer cancel()
	return node.Get(ctx, key)
}

func (w *world) mentions(err error, words ...string) {
	w.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			w.Errorf("got error %v, want one that mentions %q", err, word)
		}
	}
}

func TestTheFirstCallerLeavesAndTheRestAreServed(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{})
		first := start(func() {
			w.takes(loadTime/2, loadTime/2, func() {
				_, err := w.getWithin(node, 1, loadTime/2)
				w.is(err, context.DeadlineExceeded)
			})
		})
		together(99, func(int) { w.want(node, 1, "v0") })
		first()
		w.wantCalls(1)
	})
}

func TestALoaderThatPanicsOrExits(t *testing.T) {
	for name, die := range map[string]func(){"boom": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		either(t, func(w *world) {
			var dying atomic.Bool
			nodes := w.nodes(2, config{StaleWhileRevalidate: time.Hour, Load: func(ctx context.Context, key int) (string, error) {
				value, err := w.load(ctx, key)
				if dying.Load() {
					die()
				}
				return value, err
			}})
			dying.Store(true)
			together(10, func(int) {
				_, err := nodes[0].Get(w.Context(), 1)
				w.mentions(err, name, "load_test.go")
			})
			dying.Store(false)
			pass(100 * time.Millisecond)
			w.takes(loadTime, loadTime, func() { w.want(nodes[len(nodes)-1], 1, "v0") })

			dying.Store(true)
			pass(time.Minute)
			w.want(nodes[0], 1, "v0")
			pass(loadTime)
			w.want(nodes[0], 1, "v0")
			equal(w, "failed loads", nodes[0].Stats().LoadErrors, 2)
			equal(w, "slots in use", nodes[0].Stats().ActiveLoads, 0)
		})
	}
}

func TestALoaderThatNeverReturns(t *testing.T) {
	either(t, func(w *world) {
		release := make(chan struct{})
		defer close(release)
		node := w.node(config{Timeout: 10 * time.Second, Load: func(context.Context, int) (string, error) {
			<-release
			return "late", nil
		}})
		for abandoned := range 2 {
			w.takes(10*time.Second, 10*time.Second, func() { w.wantErr(node, 1, context.DeadlineExceeded) })
			equal(w, "slots in use", node.Stats().ActiveLoads, abandoned+1)
			pass(time.Second)
		}
		w.takes(0, 0, func() { w.wantErr(node, 1, corral.ErrOverloaded) })
		w.takes(loadTime, loadTime, func() { w.want(w.node(config{}), 1, "v0") })

		release <- struct{}{}
		pass(0)
		equal(w, "slots in use", node.Stats().ActiveLoads, 1)
		w.takes(0, 0, func() { w.ok(node.Close()) })
	})
}

func TestALongLoadKeepsItsLease(t *testing.T) {
	withStore(t, func(w *world) {
		w.slow(4500 * time.Millisecond)
		nodes := w.nodes(4, config{})
		together(40, func(i int) { w.want(nodes[i%4], 1, "v0") })
		w.wantCalls(1)
	})
}

func TestALostLeaseDropsTheWriteAndSparesTheSuccessor(t *testing.T) {
	withStore(t, func(w *world) {
		wire := w.wire()
		wire.tap = func(ops []store.Op, do func()) {
			if ops[0].Kind == store.Renew {
				ops[0].Kind = store.Read
			}
			do()
		}
		w.slow(2 * time.Second)
		loser, others := w.node(config{Store: wire}), w.nodes(4, config{})
		lost := start(func() { w.want(loser, 1, "v0") })
		w.commit(1)
		w.takes(3500*time.Millisecond, 3510*time.Millisecond, func() {
			together(4, func(i int) { w.want(others[i], 1, "v1") })
		})
		lost()
		w.want(loser, 1, "v1")
		w.wantCalls(2)
		equal(w, "fenced", loser.Stats().Fenced, 1)
	})
}

func TestCloseFailsWaitersAndFreesTheLease(t *testing.T) {
	either(t, func(w *world) {
		w.slow(time.Hour)
		node, other := w.node(config{Origin: w.origin(corral.OriginConfig{MaxLoads: 1})}), w.node(config{})
		waiting := start(func() { together(2, func(key int) { w.wantErr(node, key, corral.ErrClosed) }) })
		w.slow(loadTime)
		w.takes(loadTime, loadTime, func() {
			w.ok(node.Close())
			waiting()
			together(2, func(key int) { w.want(other, key, "v0") })
		})
		w.ok(node.Close())
		w.wantErr(node, 1, corral.ErrClosed)
		w.is(node.Set(w.Context(), 1, ""), corral.ErrClosed)
		w.is(node.Invalidate(w.Context(), 1), corral.ErrClosed)
		w.is(node.Clear(w.Context()), corral.ErrClosed)
	})
}

func TestNestedLoadsShareOneSlot(t *testing.T) {
	either(t, func(w *world) {
		origin := w.origin(corral.OriginConfig{MaxLoads: 1})
		leaves := w.node(config{Name: "leaves", Origin: origin})
		roots := w.node(config{Origin: origin, Load: func(ctx context.Context, _ int) (string, error) {
			time.Sleep(time.Millisecond)
			rows, err := leaves.GetMany(ctx, []int{1, 2, 3})
			return rows[1] + rows[2] + rows[3], err
		}})
		w.takes(3*loadTime, 4*loadTime, func() {
			root := start(func() { w.want(roots, 1, "v0v0v0") })
			w.want(leaves, 2, "v0") // queued behind the root, which then waits for it
			root()
		})
		equal(w, "loads at once", w.count(&w.peak), 1)
		equal(w, "slots in use", roots.Stats().ActiveLoads, 0)
	})
}

func TestACycleIsAPromptError(t *testing.T) {
	for _, callers := range []int{1, 2} {
		either(t, func(w *world) {
			var node *cache
			node = w.node(config{Load: func(ctx context.Context, key int) (string, error) {
				time.Sleep(time.Millisecond)
				return node.Get(ctx, 1-key)
			}})
			w.takes(0, 2*time.Millisecond, func() {
				together(callers, func(key int) {
					_, err := node.Get(w.Context(), key)
					w.mentions(err, "cycle")
				})
			})
		})
	}
}

func TestGetOrLoadNeverOutlivesItsCall(t *testing.T) {
	either(t, func(w *world) {
		node := open(w, config{TTL: time.Minute, Store: w.store})
		getOrLoad := func(patience time.Duration) (string, error) {
			ctx, cancel := context.WithTimeout(w.Context(), patience)
			defer cancel()
			var returned atomic.Bool
			defer returned.Store(true)
			return node.GetOrLoad(ctx, 1, func(ctx context.Context) (string, error) {
				defer func() {
					time.Sleep(time.Millisecond) // a rollback
					equal(w, "call returned before its loader", returned.Load(), false)
				}()
				return w.load(ctx, 1)
			})
		}
		first := start(func() {
			_, err := getOrLoad(loadTime / 2)
			w.is(err, context.DeadlineExceeded)
		})
		together(10, func(int) {
			value, err := getOrLoad(time.Hour)
			equal(w, "value", value == "v0" && err == nil, true)
		})
		first()
		w.wantCalls(2)
		equal(w, "failed loads", node.Stats().LoadErrors, 0)
	})
}

func TestGetOrLoadAloneRefreshesInOneCall(t *testing.T) {
	either(t, func(w *world) {
		var nodes []*cache
		for range w.nodes(3, config{}) {
			nodes = append(nodes, open(w, config{TTL: time.Minute, Store: w.store, StaleWhileRevalidate: time.Hour}))
		}
		get := func(i int) string {
			value, _ := nodes[i%len(nodes)].GetOrLoad(w.Context(), 1, func(ctx context.Context) (string, error) { return w.load(ctx, 1) })
			return value
		}
		get(0)
		w.commit(1)
		pass(time.Minute)
		refresher := start(func() { equal(w, "the refresher's value", get(0), "v1") })
		w.takes(0, 0, func() { together(9, func(i int) { equal(w, "the others' value", get(i), "v0") }) })
		refresher()
		w.wantCalls(2)
	})
}

func TestAFailingKeyBacksOffAcrossTheFleet(t *testing.T) {
	either(t, func(w *world) {
		w.slow(time.Millisecond)
		w.fail(errOrigin)
		nodes := w.nodes(8, config{})
		together(8, func(i int) {
			for range 200 {
				_, err := nodes[i%len(nodes)].Get(w.Context(), 1)
				w.mentions(err, errOrigin.Error())
				time.Sleep(10 * time.Millisecond)
			}
		})
		between(w, "calls in 2 s", w.count(&w.calls), 10, 12)
		w.fail(nil)
		w.ok(nodes[0].Invalidate(w.Context(), 1))
		w.want(nodes[len(nodes)-1], 1, "v0")
	})
}

func TestTheFallbackLadder(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{StaleIfError: time.Minute, Jitter: corral.Off, Fallback: func(_ context.Context, key int, cause error) (string, error) {
			if key == 2 {
				return "", errors.New("no default")
			}
			return "default: " + cause.Error(), nil
		}})
		w.want(node, 1, "v0")
		w.fail(errOrigin)
		pass(90 * time.Second)
		equal(w, "within the window", w.lookup(node, 1), corral.Result[string]{Value: "v0", Source: corral.FromCopy, Stale: true, Age: 90*time.Second + loadTime})
		pass(30 * time.Second)
		equal(w, "past it", w.lookup(node, 1), corral.Result[string]{Value: "default: origin failed", Source: corral.FromFallback})
		w.wantErr(node, 2, errOrigin)
		w.fail(nil)
		pass(time.Second)
		w.want(node, 1, "v0")

		w.fail(errOrigin)
		w.ok(node.Invalidate(w.Context(), 1))
		w.want(node, 1, "default: origin failed")
	})
}

func TestASlowLoadYieldsToAStaleValueAndGoesOn(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{StaleIfError: time.Hour, SoftTimeout: 20 * time.Millisecond})
		w.takes(loadTime, loadTime, func() { w.want(node, 1, "v0") })
		w.commit(1)
		pass(time.Minute)
		w.takes(20*time.Millisecond, 20*time.Millisecond, func() { w.want(node, 1, "v0") })
		value, _ := w.getWithin(node, 1, time.Millisecond)
		equal(w, "at the caller's deadline", value, "v0")
		pass(loadTime)
		w.want(node, 1, "v1")
		w.wantCalls(2)
	})
}

func TestATimeoutIsOneOnEveryNode(t *testing.T) {
	withStore(t, func(w *world) {
		nodes := w.nodes(2, config{Timeout: loadTime / 2})
		together(2, func(i int) { w.wantErr(nodes[i], 1, context.DeadlineExceeded) })
		w.wantCalls(1)
	})
}

type queryError struct{ text string }

func (e *queryError) Error() string { return e.text }

func TestALoaderThatReturnsANilPointerAsItsError(t *testing.T) {
	either(t, func(w *world) {
		var err *queryError
		w.fail(err)
		w.wantErr(w.node(config{}), 1, err)
	})
}

// A faultyObserver panics once, at the named point.
type faultyObserver struct {
	at    string
	spent atomic.Bool
}

func (o *faultyObserver) reach(point string) {
	if point == o.at && !o.spent.Swap(true) {
		panic(point)
	}
}

func (o *faultyObserver) StartLoad(ctx context.Context, _ string, _ int, _ bool) (context.Context, func(error)) {
	o.reach("start of load")
	return ctx, func(error) { o.reach("end of load") }
}

func (o *faultyObserver) StartWait(context.Context, string, int) func(error) {
	o.reach("start of wait")
	return func(error) { o.reach("end of wait") }
}

func TestAnObserverThatPanicsWedgesNothing(t *testing.T) {
	for _, point := range []string{"start of wait", "end of wait", "start of load", "end of load"} {
		either(t, func(w *world) {
			node := w.node(config{Observer: &faultyObserver{at: point}})
			func() {
				defer func() { _ = recover() }() // as net/http does
				_, _ = node.Get(w.Context(), 1)
			}()
			pass(time.Second)
			w.want(node, 1, "v0")
			equal(w, "slots in use", node.Stats().ActiveLoads, 0)
		})
	}
}

func TestASlotIsLentThroughAnotherOrigin(t *testing.T) {
	either(t, func(w *world) {
		origin := w.origin(corral.OriginConfig{MaxLoads: 1})
		leaves := w.node(config{Name: "leaves", Origin: origin})
		branches := w.node(config{Name: "branches", Load: leaves.Get})
		roots := w.node(config{Origin: origin, Load: branches.Get})
		w.takes(loadTime, loadTime, func() { w.want(roots, 1, "v0") })
		equal(w, "slots in use", roots.Stats().ActiveLoads, 0)
	})
}

// A slowObserver takes a millisecond to start a load.
type slowObserver struct{ quietObserver }

func (slowObserver) StartLoad(ctx context.Context, _ string, _ int, _ bool) (context.Context, func(error)) {
	time.Sleep(ms)
	return ctx, func(error) {}
}

func TestCloseEndsALoadThatIsJustStarting(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{Observer: slowObserver{}, Load: func(ctx context.Context, _ int) (string, error) {
			<-ctx.Done()
			return "", ctx.Err()
		}})
		defer start(func() { w.wantErr(node, 1, corral.ErrClosed) })()
		w.takes(ms, ms, func() { w.ok(node.Close()) })
	})
}

// Whatever the loader has started may be using the caller's transaction.
func TestGetOrLoadEndsItsLoadersContextAsTheLoaderReturns(t *testing.T) {
	either(t, func(w *world) {
		var kept context.Context
		var afterLoader error
		node := w.node(config{Tags: func(int, string) []string { afterLoader = kept.Err(); return nil }})
		node.GetOrLoad(w.Context(), 1, func(ctx context.Context) (string, error) { kept = ctx; return "v", nil })
		w.is(afterLoader, context.Canceled)
	})
}

func TestAClosedCacheServesNoCopy(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{})
		for range 3 {
			w.want(node, 1, "v0")
		}
		w.ok(node.Close())
		w.wantErr(node, 1, corral.ErrClosed)
	})
}

func TestAReplayOrdersPollsAndTimeouts(t *testing.T) {
	runWorld(t, false, func(w *world) {
		var turns []string
		hung := make(chan struct{})
		defer close(hung)
		node := w.node(config{
			Load: func(context.Context, int) (string, error) { <-hung; return "", nil },
			Observer: scriptedObserver{awaitTurn: func(what string) {
				w.change(func() { turns = append(turns, strings.Fields(what)[0]) })
			}},
		})
		w.wantErr(node, 1, context.DeadlineExceeded)
		pass(0)
		w.change(func() { equal(w, "first turns", fmt.Sprint(turns[:4]), "[poll queue abandon poll]") })
	})
}
