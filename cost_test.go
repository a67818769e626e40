package corral_test

import (
	"bytes"
	"context"
	"math"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
	"weak"

	"github.com/corral/corral"
	"github.com/corral/corral/store"
)

// With a store the count includes what memstore allocates.
func TestAMissAllocatesLittle(t *testing.T) {
	either(t, func(w *world) {
		c, most := config{Load: func(context.Context, int) (string, error) { return "v", nil }}, 12.0
		if w.store != nil {
			c.NoCopies, most = true, 20
		}
		node, key := w.node(c), 0
		// Not the mean: maps grow now and then, and under the race detector pools drop things.
		least := math.Inf(1)
		for range 200 {
			least = min(least, testing.AllocsPerRun(1, func() { key++; node.Get(w.Context(), key); pass(0) }))
		}
		between(w, "allocations", least, 1, most)
	})
}

// A searchedContext counts the searches of its values.
type searchedContext struct {
	context.Context
	searches int
}

func (c *searchedContext) Value(key any) any {
	c.searches++
	return c.Context.Value(key)
}

// Only a loader's read of a cache with a store must pass over a copy.
func TestAHitSearchesItsContextOnlyIfALoaderCouldMatter(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{})
		searches := func() int {
			ctx := &searchedContext{Context: w.Context()}
			node.Get(ctx, 1)
			return ctx.searches
		}
		w.want(node, 1, "v0")
		w.want(node, 1, "v0")
		equal(w, "searches while no loader runs", searches(), 0)
		defer start(func() { w.want(node, 2, "v0") })()
		equal(w, "searched while one does", searches() > 0, w.store != nil)
	})
}

// wantFreed collects only once, since a second time would also free what pools hold.
func wantFreed[T any](w *world, what string, p weak.Pointer[T]) {
	w.Helper()
	pass(0)
	if runtime.GC(); p.Value() != nil {
		w.Errorf("the %s is still held", what)
	}
}

func TestANodeWithoutCopiesKeepsNothingOfARead(t *testing.T) {
	type row struct{ Name string }
	withStore(t, func(w *world) {
		var reply weak.Pointer[byte]
		wire := w.wire()
		wire.tap = func(ops []store.Op, do func()) {
			if do(); len(ops[0].Record.Entry.Data) > 0 {
				ops[0].Record.Entry.Data = bytes.Clone(ops[0].Record.Entry.Data)
				reply = weak.Make(&ops[0].Record.Entry.Data[0])
			}
		}
		node := open(w, corral.Config[int, *row]{TTL: time.Minute, Store: wire, NoCopies: true})
		w.ok(node.Set(w.Context(), 1, &row{"too long to share a block of memory"}))
		for range 4 { // under the race detector a pool may drop what it is given
			value, err := node.Get(w.Context(), 1)
			w.ok(err)
			wantFreed(w, "value", weak.Make(value))
			equal(w, "reply came and is freed", reply != weak.Pointer[byte]{} && reply.Value() == nil, true)
		}
	})
}

func TestALoadKeepsNothingOfACallerWhoHasBeenAnswered(t *testing.T) {
	withStore(t, func(w *world) {
		node := w.node(config{})
		defer start(func() { w.want(node, 1, "v0") })()
		ctx := &searchedContext{Context: w.Context()}
		_, _, err := node.Peek(ctx, 1)
		w.ok(err)
		wantFreed(w, "caller's context", weak.Make(ctx))
		equal(w, "loads running", w.count(&w.running), 1)
	})
}

// The claim, the load and the fill share it.
func TestAMissTakesOneGoroutine(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{Load: func(context.Context, int) (string, error) { return "v", nil }})
		created := func() uint64 {
			sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
			metrics.Read(sample)
			return sample[0].Value.Uint64()
		}
		least := uint64(math.MaxUint64) // the runtime starts some of its own now and then
		for key := range 20 {
			before := created()
			w.want(node, key, "v")
			pass(0)
			least = min(least, created()-before)
		}
		equal(w, "goroutines", least, 1)
	})
}
