package corral_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/replay"
)

// malformed returns an error that quotes the first negative key, if there is one.
func malformed(keys ...int) error {
	if i := slices.IndexFunc(keys, func(key int) bool { return key < 0 }); i >= 0 {
		return fmt.Errorf("malformed id %d", keys[i])
	}
	return nil
}

func (w *world) strictLoadMany(ctx context.Context, keys []int) (map[int]string, error) {
	rows, err := w.loadMany(ctx, keys)
	return rows, errors.Join(err, malformed(keys...))
}

func TestBadKeysNeverGetHealthyOnesRefused(t *testing.T) {
	for name, bad := range map[string]func(context.Context, int) error{
		"at once": func(_ context.Context, key int) error { return malformed(key) },
		"slowly":  func(context.Context, int) error { time.Sleep(loadTime); return errOrigin },
		"network": func(context.Context, int) error { return &net.DNSError{Err: "no such host"} },
		"some hanging": func(ctx context.Context, key int) error {
			if key%20 == 0 {
				<-ctx.Done()
			}
			return errOrigin
		},
	} {
		t.Run(name, func(t *testing.T) {
			either(t, func(w *world) {
				w.slow(10 * ms)
				node := w.node(config{Load: func(ctx context.Context, key int) (string, error) {
					if key < 0 {
						return "", bad(ctx, key)
					}
					return w.load(ctx, key)
				}})
				w.want(node, 0, "v0")
				flood := start(func() {
					stream{perSecond: 60, lasts: 20 * time.Second, patience: time.Second}.offer(func(ctx context.Context, i int) error {
						_, err := node.Get(ctx, -1-i)
						return err
					})
				})
				for key := range 3 {
					pass(6 * time.Second)
					equal(w, "breaker", node.Stats().Breaker, "closed")
					w.want(node, 1+key, "v0")
				}
				flood()
			})
		})
	}
}

func TestAValueFromTheStoreIsAWitnessToo(t *testing.T) {
	withStore(t, func(w *world) {
		nodes := w.nodes(2, config{LoadMany: w.strictLoadMany})
		for _, node := range nodes {
			w.want(node, 0, "v0")
		}
		together(30, func(i int) { nodes[1].Get(w.Context(), -1-i) })
		pass(loadTime)
		equal(w, "breaker", nodes[1].Stats().Breaker, "closed")
	})
}

func TestALoneCallerIsNeverRefusedByTheBreaker(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{LoadMany: w.strictLoadMany})
		for i := range 30 {
			_, err := node.Get(w.Context(), -1-i)
			w.mentions(err, "malformed")
		}
		w.want(node, 1, "v0")
	})
}

func TestABadKeyFailsOnlyItselfInABatch(t *testing.T) {
	either(t, func(w *world) {
		nodes := w.nodes(2, config{LoadMany: w.strictLoadMany})
		basket := start(func() {
			rows, err := nodes[0].GetMany(w.Context(), append(sequence(20), -7))
			equal(w, "rows and error", fmt.Sprint(len(rows), " ", err), "20 malformed id -7")
		})
		together(20, func(key int) { w.want(nodes[key%len(nodes)], key, "v0") })
		basket()
		equal(w, "loads of a key that shared no half with it", w.loads[0], 2)

		// Now that it is known, it costs the next batch nothing.
		pass(time.Second)
		nodes[0].GetMany(w.Context(), []int{30, 31, -7})
		equal(w, "loads of a later batch's key", w.loads[30], 1)
	})
}

func TestABatchThatTimesOutBacksOffNoKey(t *testing.T) {
	either(t, func(w *world) {
		nodes := w.nodes(2, config{Timeout: time.Second, LoadMany: w.loadMany})
		w.slow(time.Hour)
		_, err := nodes[0].GetMany(w.Context(), sequence(2))
		w.is(err, context.DeadlineExceeded)
		w.slow(loadTime)
		w.want(nodes[len(nodes)-1], 0, "v0")
	})
}

func TestALongDivisionKeepsItsLeases(t *testing.T) {
	withStore(t, func(w *world) {
		w.slow(400 * ms)
		nodes := w.nodes(2, config{LoadMany: w.strictLoadMany})
		basket := start(func() { nodes[0].GetMany(w.Context(), append([]int{-1}, sequence(63)...)) })
		equal(w, "source on the other node", w.lookup(nodes[1], 0).Source, corral.FromFlight)
		basket()
	})
}

func TestReadsSucceedSoonAfterAnOutage(t *testing.T) {
	refuse := func(context.Context) error { time.Sleep(5 * ms); return errOrigin }
	hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	for name, c := range map[string]struct {
		fail           func(context.Context) error
		keys, batch    int
		patience       time.Duration
		callsPerSecond float64
	}{
		"one key":               {refuse, 1, 1, 0, 6},
		"one batch":             {refuse, 3, 3, 0, 3 * 6},
		"many keys":             {refuse, 1 << 20, 1, 0, 40},
		"many batches":          {refuse, 1 << 20, 8, 0, 40},
		"hanging":               {hang, 1 << 20, 1, time.Second, 40},
		"hanging, no deadlines": {hang, 1 << 20, 1, 0, 40},
	} {
		t.Run(name, func(t *testing.T) {
			withStore(t, func(w *world) {
				const from, to = 2 * time.Second, 17*time.Second + 130*ms
				var calls atomic.Int64
				began := time.Now()
				nodes := w.nodes(3, config{TTL: time.Second, LoadMany: func(ctx context.Context, _ []int) (map[int]string, error) {
					if at := time.Since(began); at >= from && at < to {
						calls.Add(1)
						return nil, c.fail(ctx)
					}
					time.Sleep(5 * ms)
					return map[int]string{}, nil
				}})
				o := stream{perSecond: 150, lasts: to + 3*time.Second, patience: c.patience}.offer(func(ctx context.Context, i int) error {
					keys := sequence(c.batch)
					for j := range keys {
						keys[j] = (i*c.batch + j) % c.keys
					}
					_, err := nodes[i%3].GetMany(ctx, keys)
					return err
				})
				between(w, "the last failed read", o.lastFailure, from, to+500*ms)
				between(w, "calls a second", float64(calls.Load())/(to-from).Seconds(), 1, c.callsPerSecond)
			})
		})
	}
}

func TestTheBreakerOpensForAnOriginThatOnlyHangs(t *testing.T) {
	for _, slots := range []int{0, 3} {
		either(t, func(w *world) {
			node := w.node(config{Origin: w.slots(slots)})
			w.want(node, 0, "v0")
			w.slow(time.Hour)
			reads := start(func() {
				o := stream{perSecond: 20, lasts: 2 * time.Minute, from: time.Minute}.offer(coldKeys(node))
				between(w, "mean wait", o.waited/time.Duration(o.failed), 0, time.Second)
			})
			pass(15 * time.Second)
			equal(w, "breaker closed", node.Stats().Breaker == "closed", false)
			reads()
		})
	}
}

func TestAShortStallFailsNoPatientCaller(t *testing.T) {
	either(t, func(w *world) {
		thaw := time.Now().Add(4 * time.Second)
		node := w.node(config{Load: func(context.Context, int) (string, error) {
			if left := time.Until(thaw); left < 3*time.Second {
				time.Sleep(left)
			}
			time.Sleep(10 * ms)
			return "", nil
		}})
		equal(w, "failed reads", stream{perSecond: 100, lasts: 6 * time.Second}.offer(coldKeys(node)).failed, 0)
	})
}

func TestClearEndsBackOffs(t *testing.T) {
	for clearer := range 2 {
		either(t, func(w *world) {
			nodes := w.nodes(3, config{})
			w.fail(errOrigin)
			for _, node := range nodes {
				_, err := node.Get(w.Context(), 1)
				equal(w, "failed", strings.Contains(fmt.Sprint(err), errOrigin.Error()), true)
			}
			w.fail(nil)
			pass(ms)
			w.ok(nodes[clearer%len(nodes)].Clear(w.Context()))
			pass(0)
			for _, node := range slices.Backward(nodes) {
				w.want(node, 1, "v0")
			}
			w.wantCalls(2)
		})
	}
}

func TestBadURLsAndMissingFilesAreNotTheNetworksFault(t *testing.T) {
	badURL := &url.Error{Op: "parse", Err: url.EscapeError("%zz")}
	for _, bad := range []error{badURL, &fs.PathError{Op: "open", Err: syscall.ENOENT}} {
		runWorld(t, false, func(w *world) {
			node := open(w.T, config{TTL: time.Minute})
			get := func(key int, err error) error {
				_, err = node.GetOrLoad(w.Context(), key, func(context.Context) (string, error) { return "v", err })
				return err
			}
			w.ok(get(0, nil))
			for key := range 10 {
				w.is(get(-1-key, bad), bad)
			}
			equal(w, "breaker", node.Stats().Breaker, "closed")
		})
	}
}

// failNegatives returns a loader that takes its time to fail for negative keys.
func (w *world) failNegatives(after time.Duration) func(context.Context, int) (string, error) {
	return func(ctx context.Context, key int) (string, error) {
		if key < 0 {
			time.Sleep(after)
			return "", errOrigin
		}
		return w.load(ctx, key)
	}
}

func TestAWitnessMayWaitForTheRateLimit(t *testing.T) {
	runWorld(t, false, func(w *world) {
		node := w.node(config{Origin: w.origin(corral.OriginConfig{Rate: 2}), Load: w.failNegatives(0)})
		w.want(node, 0, "v0")
		for key := range 10 {
			w.wantErr(node, -1-key, errOrigin)
		}
		w.want(node, 1, "v0")
	})
}

func TestTheLimitGrowsThroughAFloodOfSlowBadKeys(t *testing.T) {
	runWorld(t, false, func(w *world) {
		w.slow(10 * ms)
		node := w.node(config{Load: w.failNegatives(400 * ms)})
		for key := range 5 {
			w.want(node, 1<<30+key, "v0")
		}
		o := stream{perSecond: 300, lasts: 30 * time.Second, from: 20 * time.Second, patience: time.Second}.offer(func(ctx context.Context, i int) error {
			if i%10 != 0 {
				_, _ = node.Get(ctx, -i)
				return nil
			}
			_, err := node.Get(ctx, i)
			return err
		})
		equal(w, "healthy keys that failed", o.failed, 0)
	})
}

func TestOneBrokenCacheDoesNotOpenASharedBreaker(t *testing.T) {
	runWorld(t, false, func(w *world) {
		origin := w.origin(corral.OriginConfig{})
		var dropped atomic.Bool
		healthy := w.node(config{Origin: origin})
		broken := w.node(config{Origin: origin, Load: func(context.Context, int) (string, error) {
			if dropped.Load() {
				return "", errOrigin
			}
			return "v0", nil
		}})
		w.want(healthy, 1<<30, "v0")
		w.want(broken, 1<<30, "v0")
		dropped.Store(true)
		o := stream{perSecond: 500, lasts: 10 * time.Second, patience: time.Second}.offer(func(ctx context.Context, i int) error {
			if i%50 != 49 {
				_, _ = broken.Get(ctx, i)
				return nil
			}
			_, err := healthy.Get(ctx, i)
			return err
		})
		equal(w, "reads of the healthy cache that failed", o.failed, 0)
	})
}

func TestOneVersionsFailureDoesNotFailAnother(t *testing.T) {
	withStore(t, func(w *world) {
		next := w.node(config{Version: "2", Load: func(context.Context, int) (string, error) { return "", errOrigin }})
		w.wantErr(next, 1, errOrigin)
		w.want(w.node(config{Version: "1"}), 1, "v0")
	})
}

type statusError struct{ code int }

func (e *statusError) Error() string   { return fmt.Sprint(e.code) }
func (e *statusError) Timeout() bool   { return e.code == 504 }
func (e *statusError) Temporary() bool { return e.code >= 500 }

func TestAnErrorThatIsANilPointerFailsOnlyItsRead(t *testing.T) {
	either(t, func(w *world) {
		var failure *statusError
		w.fail(failure)
		w.wantErr(w.node(config{}), 1, failure)
	})
}

func TestAnotherCachesRefusalIsAFailureOfTheLoadThatPassesItOn(t *testing.T) {
	either(t, func(w *world) {
		w.slow(time.Second)
		inner := w.node(config{Name: "inner", Origin: w.origin(corral.OriginConfig{MaxLoads: 1, MaxWait: ms})})
		defer start(func() { w.want(inner, 2, "v0") })()
		outer := w.node(config{Load: inner.Get})
		for range 20 {
			w.wantErr(outer, 1, corral.ErrOverloaded)
		}
		equal(w, "loads", outer.Stats().Loads, 1)
		equal(w, "reads shed", outer.Stats().Shed, 0)
	})
}

// A scriptedObserver hears of each turn that its cache takes.
type scriptedObserver struct {
	quietObserver
	awaitTurn func(what string)
}

func (o scriptedObserver) Script() replay.Script {
	return replay.Script{Random: rand.Uint64, AwaitTurn: o.awaitTurn}
}

func TestAWitnessThatCloseOvertakesAsksForNoSlot(t *testing.T) {
	for _, closed := range []bool{false, true} {
		withStore(t, func(w *world) {
			var loaded, queued atomic.Bool
			proceed := make(chan struct{})
			node := w.node(config{
				Key: func(key int) string {
					if key == 0 && loaded.Load() { // it is being called as a witness
						<-proceed
					}
					return fmt.Sprint(key)
				},
				Observer: scriptedObserver{awaitTurn: func(what string) {
					if what == "queue true[0]" { // key 0's bypass
						queued.Store(true)
					}
				}},
			})
			w.want(node, 0, "v0")
			loaded.Store(true)
			w.fail(errOrigin)
			for key := range 10 {
				node.Get(w.Context(), 1+key)
			}
			if closed {
				w.ok(node.Close())
			}
			close(proceed)
			pass(0)
			equal(w, "the witness asked for a slot", queued.Load(), !closed)
		})
	}
}
