package corral_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/store"
)

const replicaLag = 200 * ms

// A replica shows each of the world's commits replicaLag late. Its loader takes 10 ms.
type replica struct {
	*world
	committed time.Time // of key 1
	primary   int       // loads that asked it
}

func (r *replica) commit() {
	r.world.commit(1)
	r.change(func() { r.committed = time.Now() })
}

func (r *replica) node(c config, routes bool) *cache {
	r.slow(10 * ms)
	c.Lag, c.Tags, c.StaleWhileRevalidate = replicaLag, byParity, time.Hour
	c.Load = r.loader(routes)
	return r.world.node(c)
}

func (r *replica) loader(routes bool) func(context.Context, int) (string, error) {
	return func(ctx context.Context, key int) (string, error) {
		behind, fromPrimary := false, routes && corral.JustWritten(ctx)
		r.change(func() {
			if behind = key == 1 && time.Since(r.committed) < replicaLag; fromPrimary {
				r.primary++
			}
		})
		value, err := r.load(ctx, key)
		if behind && !fromPrimary {
			value = "v0"
		}
		return value, err
	}
}

var invalidations = map[string]func(context.Context, *cache) error{
	"key":   func(ctx context.Context, c *cache) error { return c.Invalidate(ctx, 1) },
	"tag":   func(ctx context.Context, c *cache) error { return c.InvalidateTags(ctx, byParity(1, "")...) },
	"Clear": func(ctx context.Context, c *cache) error { return c.Clear(ctx) },
}

func TestNothingIsStalePastLag(t *testing.T) {
	for name, invalidate := range invalidations {
		for _, scene := range []string{"warm", "cold", "new node", "own write", "store down"} {
			for _, routes := range []bool{false, true} {
				t.Run(fmt.Sprint(name, "/", scene, "/", routes), func(t *testing.T) {
					withStore(t, func(w *world) {
						r, wire := &replica{world: w}, w.wire()
						nodes := []*cache{r.node(config{Store: wire}, routes), r.node(config{}, routes)}
						if scene != "cold" {
							w.want(nodes[0], 1, "v0")
						}
						pass(time.Second)
						writer := w.node(config{}) // which knows nothing of Lag
						switch scene {
						case "store down":
							wire.cut()
							nodes = nodes[:1]
							fallthrough
						case "own write":
							writer = nodes[0]
						}
						r.commit()
						if err := invalidate(w.Context(), writer); scene != "store down" {
							w.ok(err)
						}
						if writer != nodes[0] {
							w.ok(writer.Close())
						}
						if pass(0); scene == "new node" {
							pass(replicaLag / 2)
							nodes = []*cache{r.node(config{}, routes)}
						}
						before := w.count(&w.calls)
						together(400, func(i int) {
							time.Sleep(time.Duration(i) * ms)
							mustBeNew := routes || time.Since(r.committed) >= replicaLag
							if value, _ := nodes[i%len(nodes)].Get(w.Context(), 1); mustBeNew && value != "v1" {
								w.Errorf("%v after the commit, got %q", time.Since(r.committed), value)
							}
						})
						between(w, "loads", w.count(&w.calls)-before, 2, 3)
					})
				})
			}
		}
	}
}

func TestLagHoldsForEveryWayOfLoading(t *testing.T) {
	for name, invalidate := range invalidations {
		for way, c := range map[string]config{
			"batch": {}, "own loader": {}, "no copies": {NoCopies: true}, "no lease": {Lease: corral.Off},
			"Reload": {}, "Lifetime": {Lifetime: func(int, string) corral.Lifetime { return corral.Lifetime{TTL: time.Hour, StaleIfError: time.Hour} }},
		} {
			t.Run(name+"/"+way, func(t *testing.T) {
				withStore(t, func(w *world) {
					r := &replica{world: w}
					w.slow(10 * ms)
					load := r.loader(true)
					c.Lag, c.Tags, c.Load = replicaLag, byParity, load
					switch way {
					case "batch":
						c.LoadMany = func(ctx context.Context, keys []int) (map[int]string, error) {
							rows := map[int]string{}
							for _, key := range keys {
								rows[key], _ = load(ctx, key)
							}
							return rows, nil
						}
					case "Reload":
						c.Reload = func(_ context.Context, _ int, previous string) (string, error) { return previous + " again", nil }
					}
					node := w.node(c)
					pass(0) // for it to list its Lag
					r.commit()
					w.ok(invalidate(w.Context(), w.node(config{})))
					for range 2 { // in the window, and after it
						pass(0)
						if way == "own loader" {
							node.GetOrLoad(w.Context(), 1, func(ctx context.Context) (string, error) { return load(ctx, 1) })
						}
						rows, _ := node.GetMany(w.Context(), []int{2, 1})
						equal(w, "value", rows[1], "v1")
						pass(replicaLag)
					}
				})
			})
		}
	}
}

func TestLagLeavesOtherLoadsAlone(t *testing.T) {
	either(t, func(w *world) {
		r := &replica{world: w}
		node := r.node(config{}, true)
		w.want(node, 4, "v0")
		w.ok(invalidations["key"](w.Context(), node))
		w.ok(invalidations["tag"](w.Context(), node))
		w.want(node, 2, "v0")
		pass(replicaLag)
		w.want(node, 1, "v0")
		w.want(r.node(config{}, true), 3, "v0")
		pass(10 * time.Second)
		node.GetMany(w.Context(), []int{1, 2, 4})
		w.wantCalls(4)
		equal(w, "loads from the primary", w.count(&r.primary), 0)
	})
}

func TestALoadThatOutlastsLagAnswersNoLaterCaller(t *testing.T) {
	either(t, func(w *world) {
		r := &replica{world: w}
		node := r.node(config{}, false)
		w.slow(2 * replicaLag)
		r.commit()
		w.ok(node.Invalidate(w.Context(), 1))
		defer start(func() { w.want(node, 1, "v0") })()
		pass(replicaLag)
		w.want(node, 1, "v1")
	})
}

func TestLagCoversAbsencesAndDerivedValues(t *testing.T) {
	either(t, func(w *world) {
		inserted := time.Now()
		inner := w.node(config{Lag: replicaLag, Load: func(context.Context, int) (string, error) {
			if time.Since(inserted) < replicaLag {
				return "", corral.ErrNotFound
			}
			return "new", nil
		}})
		outer := w.node(config{Name: "outer", Load: inner.Get})
		w.ok(inner.InvalidateTags(w.Context(), "any"))
		w.wantErr(outer, 1, corral.ErrNotFound)
		pass(replicaLag)
		w.want(outer, 1, "new")
	})
}

func TestLagHoldsForMoreWritesThanANodeRemembers(t *testing.T) {
	runWorld(t, false, func(w *world) {
		r := &replica{world: w}
		node := r.node(config{}, true)
		r.commit()
		w.ok(node.Invalidate(w.Context(), sequence(100_000)...))
		w.want(node, 1, "v1")
	})
}

func TestLagCoversAValueDerivedFromAHit(t *testing.T) {
	either(t, func(w *world) {
		r := &replica{world: w}
		inner := r.node(config{}, false)
		outer := w.node(config{Name: "outer", Load: inner.Get})
		r.commit()
		w.ok(inner.Invalidate(w.Context(), 1))
		for range 3 {
			w.want(inner, 1, "v0")
		}
		w.want(outer, 1, "v0")
		pass(replicaLag)
		w.want(outer, 1, "v1")
	})
}

func TestLagHoldsWhenTheStoreGrantsNoLease(t *testing.T) {
	full := func(ops []store.Op, do func()) {
		if ops[0].Kind == store.Claim {
			ops[0].Err = store.ErrRefused
		} else {
			do()
		}
	}
	slow := func(_ []store.Op, do func()) { time.Sleep(time.Second); do() }
	for name, scene := range map[string]struct {
		warm    bool
		trouble func(*wire)
	}{
		"full":           {true, func(w *wire) { w.tap = full }},
		"full, and cold": {false, func(w *wire) { w.tap = full }},
		"slow":           {true, func(w *wire) { w.tap = slow }},
		"down":           {true, (*wire).cut},
	} {
		for _, routes := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/", routes), func(t *testing.T) {
				withStore(t, func(w *world) {
					r, wire := &replica{world: w}, w.wire()
					node := r.node(config{Store: wire}, routes)
					if scene.warm {
						w.want(node, 1, "v0")
					}
					pass(time.Second)
					r.commit()
					w.ok(w.node(config{}).Invalidate(w.Context(), 1))
					pass(0)
					scene.trouble(wire)
					for range 10 {
						mustBeNew := routes || time.Since(r.committed) >= replicaLag
						ctx, cancel := context.WithTimeout(w.Context(), 100*ms)
						if value, err := node.Get(ctx, 1); mustBeNew && value != "v1" {
							w.Errorf("%v after the commit, got %q, %v", time.Since(r.committed), value, err)
						}
						cancel()
						pass(50 * ms)
					}
				})
			})
		}
	}
}

// A new node has had no push, so only the record can tell it.
func TestANewNodeLearnsOfAWriteFromAFullStore(t *testing.T) {
	withStore(t, func(w *world) {
		r, wire, reads := &replica{world: w}, w.wire(), 0
		writer := r.node(config{}, true)
		r.commit()
		w.ok(writer.Invalidate(w.Context(), 1))
		full := true
		wire.tap = func(ops []store.Op, do func()) {
			if full && ops[0].Kind == store.Claim {
				ops[0].Err = store.ErrRefused
				return
			} else if ops[0].Kind == store.Read {
				reads++
			}
			do()
		}
		node := r.node(config{Store: wire}, true)
		w.want(node, 1, "v1")
		full = false
		w.want(node, 2, "v0")
		equal(w, "reads of records", reads, 1)
	})
}

func TestAKeyNeverWrittenHasNoWindowWhateverTheStoresClock(t *testing.T) {
	withStore(t, func(w *world) {
		r, wire := &replica{world: w}, w.wire()
		wire.tap = func(ops []store.Op, do func()) { do(); ops[0].Record.Now = ms }
		w.want(r.node(config{Store: wire}, true), 2, "v0")
		equal(w, "loads from the primary", w.count(&r.primary), 0)
	})
}

func TestALoaderIsToldAtOnceOfAWriteToAKeyThatTheNodeKnows(t *testing.T) {
	for name, invalidate := range invalidations {
		t.Run(name, func(t *testing.T) {
			either(t, func(w *world) {
				r := &replica{world: w}
				node := r.node(config{}, true)
				w.want(node, 1, "v0")
				r.commit()
				w.ok(invalidate(w.Context(), node))
				w.want(node, 1, "v1")
				w.wantCalls(2)
			})
		})
	}
}

func TestALoaderThatPanicsWhenCalledAgainLeavesNoValue(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{Lag: replicaLag, Tags: byParity, Load: func(ctx context.Context, _ int) (string, error) {
			if corral.JustWritten(ctx) {
				panic("no primary")
			}
			return "the replica's", nil
		}})
		w.ok(invalidations["tag"](w.Context(), node))
		_, err := node.Get(w.Context(), 1)
		w.mentions(err, "no primary")
	})
}
