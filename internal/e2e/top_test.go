package e2e

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/testserver"
	"github.com/corral/corral/internal/top"
	"github.com/corral/corral/store/redisstore"
)

func awaitReportsOf(tb testing.TB, w *top.Watcher, nodes int) {
	tb.Helper()
	await(tb, strconv.Itoa(nodes)+" nodes to report", func() bool {
		_ = w.Poll(tb.Context()) // Redis may be on its way back
		caches := w.Snapshot().Caches
		return len(caches) == 1 && len(caches[0].Nodes) == nodes
	})
}

func TestTopFindsTheNodesAndChangesNothing(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, url string, servers ...*testserver.Server) {
		for _, server := range servers {
			server.AddUser("app", secret, documentedACL(t, "PASSWORD")+" -scan")
		}
		url = strings.Replace(url, "://", "://app:"+secret+"@", 1)
		db := newDatabase(0)
		nodes := newFleet(t, 2, url, db.config(), patient)
		nodes.awaitCurrent(t, db, 1)
		source := open(t, url, patient)
		before, err := source.TagLog(t.Context(), "product")
		check(t, err)

		w := top.New(source, nil, time.Minute)
		awaitReportsOf(t, w, 2)
		newNode(t, url, db.config(), patient)
		awaitReportsOf(t, w, 3)

		nodes.stampede(t, 1, 1, 0)
		db.wantLoaded(t, 1)
		if after, err := source.TagLog(t.Context(), "product"); err != nil || after.Head != before.Head {
			t.Errorf("the tag log went from %v to %v, error %v", before.Head, after.Head, err)
		}
	}
	t.Run("polling", func(t *testing.T) {
		t.Parallel()
		redis := testserver.Redis(t)
		test(t, redis.URL()+"?client_cache=0", redis)
	})
	t.Run("Sentinel", func(t *testing.T) {
		t.Parallel()
		m := testserver.Sentinel(t)
		test(t, m.URL(), m.Primary, m.Replica)
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := testserver.Cluster(t)
		test(t, cluster.URL(), cluster.Servers()...)
	})
}

func TestTopOutlastsARestartAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	redis := testserver.Redis(t)
	newFleet(t, 1, redis.URL(), newDatabase(0).config(), patient)
	w := top.New(open(t, redis.URL(), patient), []string{"product"}, time.Minute)
	awaitReportsOf(t, w, 1)
	redis.Crash()
	newNode(t, redis.URL(), newDatabase(0).config(), patient)
	awaitReportsOf(t, w, 2)

	redis.Do("PEXPIRE", "corral:#watched", "1") // as it would in a few seconds
	await(t, "the reports to end and expire", func() bool { return redis.Do("KEYS", "corral:#*") == "" })
}

// BenchmarkTop measures the share of a core that Redis spends on 200 watched nodes. Give it
// -benchtime 1x. Loads of long keys fill the reports. Those loads cost Redis too, so it also
// measures the same traffic with nobody watching.
func BenchmarkTop(b *testing.B) {
	const nodes, span = 200, 20 * time.Second
	for name, keysPerNode := range map[string]int{"idle": 0, "full reports": 12} {
		b.Run(name, func(b *testing.B) {
			redis := testserver.Redis(b)
			connect := func() *redisstore.Store {
				store, err := redisstore.Open(b.Context(), redis.URL(), patient)
				must(err)
				b.Cleanup(func() { store.Close() })
				return store
			}
			var traffic sync.WaitGroup
			b.Cleanup(traffic.Wait)
			for i := range nodes {
				cache, err := corral.New(corral.Config[string, int]{
					Name: "product", TTL: time.Second, NotFoundTTL: time.Second, Store: connect(), Logger: slog.New(slog.DiscardHandler),
					LoadMany: func(context.Context, []string) (map[string]int, error) { return nil, nil },
				})
				must(err)
				b.Cleanup(func() { cache.Close() })
				traffic.Go(func() { readLongKeys(b.Context(), cache, keysPerNode, time.Duration(i)*time.Second/nodes) })
			}
			percentOver := func(work func()) float64 {
				before, began := cpuSeconds(redis), time.Now()
				work()
				return 100 * (cpuSeconds(redis) - before) / time.Since(began).Seconds()
			}
			<-time.After(span / 4)
			unwatched := percentOver(func() { <-time.After(span) })

			source := connect()
			w := top.New(source, nil, span)
			awaitReportsOf(b, w, nodes)
			watched := percentOver(func() { _, err := w.Sample(b.Context()); must(err) })
			reports, _, err := source.Reports(b.Context(), 0)
			must(err)
			stored, err := strconv.Atoi(redis.Do("MEMORY", "USAGE", "corral:#reports", "SAMPLES", "0"))
			must(err)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(unwatched, "%core-unwatched")
			b.ReportMetric(watched, "%core-watched")
			b.ReportMetric(float64(len(reports[len(reports)/2])), "B/report")
			b.ReportMetric(float64(stored), "B-in-Redis")
		})
	}
}

var nextLongKey atomic.Int64

// readLongKeys reads so many new keys once a second, after a delay, until ctx ends.
func readLongKeys(ctx context.Context, cache *corral.Cache[string, int], n int, delay time.Duration) {
	for ; n > 0; delay = time.Second {
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		keys := make([]string, n)
		for i := range keys {
			keys[i] = strings.Repeat("k", 190) + strconv.FormatInt(nextLongKey.Add(1), 10)
		}
		cache.GetMany(ctx, keys)
	}
}

func cpuSeconds(redis *testserver.Server) (seconds float64) {
	for _, field := range []string{"used_cpu_sys", "used_cpu_user"} {
		part, err := strconv.ParseFloat(redis.Info(field), 64)
		must(err)
		seconds += part
	}
	return seconds
}
