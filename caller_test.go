package corral_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/corral/corral"
)

type tenantKey struct{}

func asTenant(ctx context.Context, tenant int) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

func TestSharedLoadersSeeNothingOfACaller(t *testing.T) {
	either(t, func(w *world) {
		check := func(ctx context.Context) { equal(w, "the caller's value", ctx.Value(tenantKey{}), nil) }
		var reloads atomic.Int32
		node := w.node(config{
			StaleWhileRevalidate: time.Hour,
			Observer:             new(faultyObserver),
			Load:                 func(ctx context.Context, key int) (string, error) { check(ctx); return w.load(ctx, key) },
			LoadMany: func(ctx context.Context, keys []int) (map[int]string, error) {
				check(ctx)
				return w.loadMany(ctx, keys)
			},
			Reload: func(ctx context.Context, _ int, old string) (string, error) {
				check(ctx)
				reloads.Add(1)
				return old, nil
			},
		})
		ctx := asTenant(w.Context(), 1)
		node.Get(ctx, 1)
		node.GetMany(ctx, []int{2, 3})
		node.Warm(ctx, slices.Values([]int{4}), nil)
		pass(time.Minute)
		node.Get(ctx, 1)
		pass(time.Second)
		w.wantCalls(3)
		equal(w, "reloads", reloads.Load(), 1)

		value, _ := node.GetOrLoad(ctx, 5, func(ctx context.Context) (string, error) { return fmt.Sprint(ctx.Value(tenantKey{})), nil })
		equal(w, "what a call's own loader sees", value, "1")
	})
}

func TestWithContextABatchHoldsOneCallsKeys(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{
			StaleWhileRevalidate: time.Hour,
			Context: func(caller context.Context) context.Context {
				return asTenant(context.Background(), caller.Value(tenantKey{}).(int))
			},
			LoadMany: func(ctx context.Context, keys []int) (map[int]string, error) {
				return w.loadMany(ctx, slices.DeleteFunc(keys, func(key int) bool { return key/10 != ctx.Value(tenantKey{}) }))
			},
		})
		for range 3 {
			together(4, func(tenant int) {
				rows, _ := node.GetMany(asTenant(w.Context(), tenant), []int{10 * tenant, 10*tenant + 1})
				equal(w, "rows", len(rows), 2)
			})
			pass(2 * time.Minute)
		}
		w.wantCalls(3 * 4)
	})
}

// A pooledContext is reused by its server once the handler has returned.
type pooledContext struct {
	context.Context
	w        *world
	returned atomic.Bool
}

func (c *pooledContext) use() { equal(c.w, "context read after its call", c.returned.Load(), false) }

func (c *pooledContext) Deadline() (time.Time, bool) { c.use(); return c.Context.Deadline() }
func (c *pooledContext) Done() <-chan struct{}       { c.use(); return c.Context.Done() }
func (c *pooledContext) Err() error                  { c.use(); return c.Context.Err() }
func (c *pooledContext) Value(any) any               { c.use(); return nil }

func TestNoContextIsReadAfterItsCall(t *testing.T) {
	either(t, func(w *world) {
		load := func(ctx context.Context, key int) (string, error) {
			defer ctx.Value(tenantKey{})
			return w.load(ctx, key)
		}
		node := w.node(config{StaleWhileRevalidate: time.Hour, Load: load, Origin: w.slots(2), Observer: &faultyObserver{at: "start of wait"}})
		calls := []func(context.Context, int){
			func(ctx context.Context, key int) { node.Get(ctx, key) },
			func(ctx context.Context, key int) { node.GetMany(ctx, []int{key, key + 1}) },
			func(ctx context.Context, key int) { node.Warm(ctx, slices.Values([]int{key}), nil) },
			func(ctx context.Context, key int) { node.Expire(ctx, key) },
			func(ctx context.Context, key int) {
				node.GetOrLoad(ctx, key, func(ctx context.Context) (string, error) { return load(ctx, key) })
			},
		}
		together(100, func(i int) {
			time.Sleep(time.Duration(i) * 7 * ms)
			ctx, cancel := context.WithTimeout(w.Context(), time.Duration(1+i%3)*60*ms)
			defer cancel()
			pooled := &pooledContext{Context: ctx, w: w}
			defer pooled.returned.Store(true)
			defer func() { _ = recover() }()
			calls[i%len(calls)](pooled, i%13)
		})
		pass(time.Minute)
		between(w, "loads", w.count(&w.calls), 10, 100)
	})
}

// A buffer lends out strings that are good until the next.
type buffer [8]byte

func (b *buffer) lend(text string) string { return unsafe.String(&b[0], copy(b[:], text)) }

func TestNoKeyIsReadAfterItsCall(t *testing.T) {
	type named struct{ Name string }
	either(t, func(w *world) {
		borrowKeys(w, func(s string) string { return s }, func(s string) string { return s }, nil)
		borrowKeys(w, func(s string) named { return named{s} }, func(k named) string { return k.Name }, func(k named) string { return k.Name })
	})
}

func borrowKeys[K comparable](w *world, key func(string) K, name, text func(K) string) {
	node := open(w, corral.Config[K, string]{Name: fmt.Sprintf("%T", key("")), TTL: time.Hour, Store: w.store, Key: text,
		LoadMany: func(_ context.Context, keys []K) (map[K]string, error) {
			time.Sleep(loadTime)
			rows := map[K]string{}
			for _, k := range keys {
				rows[k] = strings.ToUpper(name(k))
			}
			return rows, nil
		}})
	var b buffer
	ctx, cancel := context.WithTimeout(w.Context(), ms)
	defer cancel()
	node.Get(ctx, key(b.lend("left")))
	node.Get(w.Context(), key(b.lend("read")))
	node.GetMany(w.Context(), []K{key(b.lend("many"))})
	w.ok(node.Set(w.Context(), key(b.lend("sets")), "SETS"))
	node.Warm(w.Context(), func(yield func(K) bool) { _ = yield(key(b.lend("warm"))) && yield(key(b.lend("heat"))) }, nil)
	b.lend("junk")
	for _, name := range []string{"left", "read", "many", "sets", "warm", "heat"} {
		r, _, _ := node.Peek(w.Context(), key(name))
		equal(w, "value", r.Value, strings.ToUpper(name))
	}
}

func TestAQueuedInvalidationKeepsItsOwnKey(t *testing.T) {
	withStore(t, func(w *world) {
		wire := w.wire()
		writer := open(w, corral.Config[string, int]{TTL: time.Hour, Store: wire})
		reader := open(w, corral.Config[string, int]{TTL: time.Hour, Store: w.store})
		w.ok(reader.Set(w.Context(), "price", 1))
		wire.cut()
		var b buffer
		writer.Invalidate(w.Context(), b.lend("price"))
		b.lend("other")
		wire.restore()
		pass(time.Second)
		_, cached, _ := reader.Peek(w.Context(), "price")
		equal(w, "still cached", cached, false)
	})
}

func TestALoadHasTheValuesOfAReaderWhoWantedIt(t *testing.T) {
	for _, first := range []string{"leaves", "peeks"} {
		withStore(t, func(w *world) {
			var tenant atomic.Value
			node := w.node(config{
				Store: w.slowWire(loadTime), SoftTimeout: loadTime * 3 / 2,
				Context: func(caller context.Context) context.Context { return caller },
				Load: func(ctx context.Context, _ int) (string, error) {
					tenant.Store(fmt.Sprint(ctx.Value(tenantKey{})))
					return "v", nil
				},
				Fallback: func(context.Context, int, error) (string, error) { return "made up", nil },
			})
			ctx, leave := context.WithCancel(asTenant(w.Context(), 1))
			defer leave()
			if first == "peeks" { // and the second has gone, with a fallback, when the load begins
				defer start(func() { node.Peek(ctx, 1) })()
			} else { // and the second is waiting
				defer start(func() { node.Get(ctx, 1) })()
				pass(loadTime / 4)
				leave()
				pass(loadTime / 2)
			}
			node.Get(asTenant(w.Context(), 2), 1)
			pass(time.Second)
			equal(w, "tenant, if the first "+first, tenant.Load(), "2")
		})
	}
}
