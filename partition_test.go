package corral_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral"
)

func byMillion(key int) string { return fmt.Sprint(key / 1_000_000) }

func TestOnePartitionsTroubleSparesTheOthers(t *testing.T) {
	for name, trouble := range map[string]func(context.Context) error{
		"failing": func(context.Context) error { return errOrigin },
		"hanging": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		for _, maxLoads := range []int{0, 8} {
			t.Run(fmt.Sprint(name, maxLoads), func(t *testing.T) {
				runWorld(t, false, func(w *world) {
					w.slow(10 * ms)
					began, troubled := time.Now(), 0
					node := w.node(config{
						Partition: byMillion, Origin: w.origin(corral.OriginConfig{MaxLoads: maxLoads}),
						Load: func(ctx context.Context, key int) (string, error) {
							if key < 1_000_000 && time.Since(began) > time.Second {
								w.change(func() { troubled++ })
								return "", trouble(ctx)
							}
							return w.load(ctx, key)
						},
					})
					const reads = 2000
					together(reads, func(i int) {
						time.Sleep(time.Duration(i) * 10 * ms)
						if i < reads/4 || i%20 > 0 {
							node.Get(w.Context(), i)
						} else {
							w.takes(0, 50*ms, func() { w.want(node, 1_000_000+i, "v0") })
						}
					})
					between(w, "loads of the troubled partition", w.count(&troubled), 1, reads/4)
				})
			})
		}
	}
}

func TestManyPartitionsDoNotEscapeTheLimit(t *testing.T) {
	runWorld(t, false, func(w *world) {
		node := w.node(config{Partition: func(key int) string { return fmt.Sprint(key) }})
		defer start(func() { node.GetMany(w.Context(), sequence(200)) })()
		between(w, "loads at once", w.count(&w.running), 16, 16+4)
	})
}

func TestABatchHoldsOnePartition(t *testing.T) {
	either(t, func(w *world) {
		node := w.node(config{Partition: byMillion, LoadMany: func(ctx context.Context, keys []int) (map[int]string, error) {
			equal(w, "partitions", byMillion(slices.Min(keys)), byMillion(slices.Max(keys)))
			return w.loadMany(ctx, keys)
		}})
		_, err := node.GetMany(w.Context(), []int{1, 1_000_001, 2, 1_000_002})
		w.ok(err)
		w.wantCalls(2)
	})
}

func TestStatsShowTheBreakerOfAPartitionThatIsInUse(t *testing.T) {
	runWorld(t, false, func(w *world) {
		var mended atomic.Bool
		node := w.node(config{Partition: byMillion, Load: func(_ context.Context, key int) (string, error) {
			if key >= 1_000_000 && mended.Load() {
				return "v", nil
			}
			return "", errOrigin
		}})
		for _, first := range []int{0, 1_000_000} {
			for key := range 10 {
				node.Get(w.Context(), first+key)
			}
		}
		mended.Store(true)
		w.want(node, 1_000_010, "v")
		node.Get(w.Context(), 10)
		equal(w, "the breaker, with one partition still failing", node.Stats().Breaker, "open")
		pass(time.Minute)
		equal(w, "the breaker, once nobody reads that partition", node.Stats().Breaker, "closed")
	})
}

func TestAWitnessAnswersToThePartitionThatCalledIt(t *testing.T) {
	runWorld(t, false, func(w *world) {
		var moved atomic.Bool
		node := w.node(config{Partition: func(key int) string { return fmt.Sprint(key == 0 && moved.Load()) }})
		w.want(node, 0, "v0")
		moved.Store(true)
		w.fail(errOrigin)
		together(10, func(i int) { node.Get(w.Context(), 1+i) })
		pass(loadTime)
		together(3, func(i int) { node.Get(w.Context(), 20+i) })
		equal(w, "reads that the breaker refused", node.Stats().Shed, 2)
	})
}
