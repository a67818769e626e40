package top_test

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/inspect"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/internal/top"
	"github.com/corral/corral/internal/watch"
	"github.com/corral/corral/store"
	"github.com/corral/corral/store/memstore"
)

const (
	loadTime = 10 * time.Millisecond
	window   = 5 * time.Second
)

type (
	config = corral.Config[string, string]
	cache  = corral.Cache[string, string]
)

// A fleet runs on fake time.
type fleet struct {
	*testing.T
	store   *memstore.Store
	nodes   []*cache
	ctx     context.Context
	traffic sync.WaitGroup
}

func onFleet(t *testing.T, size int, change func(*config), test func(f *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		f := &fleet{T: t, store: memstore.New(), ctx: ctx}
		defer f.traffic.Wait()
		defer stop()
		for range size {
			f.nodes = append(f.nodes, f.start(change))
		}
		test(f)
	})
}

func usual(*config) {}

func (f *fleet) start(change func(*config)) *cache {
	c := config{
		Name: "product", TTL: time.Hour, Store: f.store, Logger: slog.New(slog.DiscardHandler),
		Tags: func(key, _ string) []string {
			if key == "overtagged" {
				return strings.Split(strings.Repeat("x", 10_000), "")
			}
			return []string{key}
		},
		Load: func(ctx context.Context, key string) (string, error) {
			select {
			case <-time.After(loadTime):
			case <-ctx.Done():
			}
			return key, map[string]error{"broken": errors.New("hunter2"), "gone": corral.ErrNotFound}[key]
		},
	}
	change(&c)
	node, err := corral.New(c)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { node.Close() })
	return node
}

// repeat calls step so many times a second, until the test ends.
func (f *fleet) repeat(perSecond int, step func(i int)) {
	f.traffic.Go(func() {
		for i, ticks := 0, time.Tick(time.Second/time.Duration(perSecond)); ; i++ {
			select {
			case <-ticks:
				f.traffic.Go(func() { step(i) })
			case <-f.ctx.Done():
				return
			}
		}
	})
}

func (f *fleet) node(i int) *cache { return f.nodes[i%len(f.nodes)] }

func (f *fleet) readEverywhere(key string) {
	for _, n := range f.nodes {
		f.repeat(100, func(int) { n.Get(f.ctx, key) })
	}
}

func (f *fleet) sample(span time.Duration, names ...string) top.Snapshot {
	s, err := top.New(f.store, names, span).Sample(f.ctx)
	if err != nil {
		f.Error(err)
	}
	return s
}

func (f *fleet) order(mode taglog.Mode, maxLoads int, span time.Duration) {
	session := f.store.Attach("product", inspect.Deaf{})
	defer session.Close()
	session.Sync(store.SyncRequest{Tags: []uint64{taglog.OrderTag(mode, maxLoads, span)}})
}

func (f *fleet) wantFirst(s top.Snapshot, key string, reason watch.Reason) top.Key {
	f.Helper()
	if len(s.Keys) == 0 || s.Keys[0].Key != key || s.Keys[0].Reason != reason {
		f.Fatalf("want %s first, as %s; got %+v", key, reason, s.Keys[:min(len(s.Keys), 3)])
	}
	return s.Keys[0]
}

func (f *fleet) wantNear(what string, got, want float64) {
	f.Helper()
	if math.Abs(got-want) > want/10 {
		f.Errorf("%s: got %v, want about %v", what, got, want)
	}
}

func TestEachReason(t *testing.T) {
	ttl := func(d time.Duration) func(*config) { return func(c *config) { c.TTL, c.NotFoundTTL = d, d } }
	invalidating := func(perSecond int) func(*fleet) {
		return func(f *fleet) { f.repeat(perSecond, func(i int) { f.node(i).Invalidate(f.ctx, "k") }) }
	}
	for name, c := range map[string]struct {
		key    string
		change func(*config)
		events func(*fleet)
		want   watch.Reason
	}{
		"a first read":             {"k", usual, nil, watch.Cold},
		"a first read, no lease":   {"k", func(c *config) { c.Lease = corral.Off }, nil, watch.Cold},
		"writes under Lag":         {"k", func(c *config) { c.Lag = loadTime / 2 }, invalidating(5), top.InvalidatedOften},
		"a short TTL":              {"k", ttl(200 * time.Millisecond), nil, watch.Expiring},
		"a TTL near the window":    {"k", ttl(3 * time.Second), nil, watch.Expiring},
		"a short TTL, no copies":   {"k", func(c *config) { c.TTL, c.NoCopies = time.Second, true }, nil, watch.Expiring},
		"a short TTL, stale reads": {"k", func(c *config) { c.TTL, c.StaleWhileRevalidate = time.Second, time.Hour }, nil, watch.Expiring},
		"errors":                   {"broken", usual, nil, watch.Failing},
		"no row":                   {"gone", ttl(time.Second), nil, watch.Absent},
		"too many tags":            {"overtagged", usual, nil, watch.NotStorable},
		"mode off":                 {"k", usual, func(f *fleet) { f.order(taglog.Off, 0, time.Hour) }, watch.ModeOff},
		"writes":                   {"k", usual, invalidating(20), top.InvalidatedOften},
		"a write a second":         {"k", usual, invalidating(1), top.InvalidatedOften},
		"writes, a short TTL":      {"k", ttl(time.Second), invalidating(20), top.InvalidatedOften},
		"writes, no copies":        {"k", func(c *config) { c.NoCopies = true }, invalidating(20), top.InvalidatedOften},
		"writes, no lease":         {"k", func(c *config) { c.Lease = corral.Off }, invalidating(20), top.InvalidatedOften},
		"writes, a lag":            {"k", func(c *config) { c.Lag = time.Second }, invalidating(20), top.InvalidatedOften},
		"writes of its tag": {"k", usual, func(f *fleet) {
			f.repeat(20, func(int) { f.node(0).InvalidateTags(f.ctx, "k") })
		}, top.InvalidatedOften},
		"one Clear": {"k", usual, func(f *fleet) {
			f.nodes[0].Get(f.ctx, "k")
			f.nodes[1].Get(f.ctx, "k")
			f.nodes[2].Get(f.ctx, "k")
			time.AfterFunc(time.Second, func() { f.start(usual).Clear(f.ctx) })
		}, watch.Invalidated},
	} {
		t.Run(name, func(t *testing.T) {
			onFleet(t, 3, c.change, func(f *fleet) {
				if c.events != nil {
					c.events(f)
				}
				f.readEverywhere(c.key)
				s := f.sample(window)
				k := f.wantFirst(s, c.key, c.want)
				f.wantNear("all keys' loads for that reason", s.Caches[0].Reasons[c.want].Loads, k.Loads)
			})
		})
	}
}

func TestFiguresAndTheNodeThatLoads(t *testing.T) {
	onFleet(t, 3, usual, func(f *fleet) {
		f.node(0).Get(f.ctx, "calm")
		f.readEverywhere("calm")
		// This node drops its own copy, so it takes each load for a cold one.
		f.repeat(20, func(int) { f.node(1).Invalidate(f.ctx, "hot"); f.node(1).Get(f.ctx, "hot") })
		s := f.sample(top.FirstReports)
		k, c := f.wantFirst(s, "hot", top.InvalidatedOften), s.Caches[0]
		if len(s.Keys) != 1 || len(k.Nodes) != 1 || len(c.Nodes) != 3 || c.Nodes[1].Loads != 0 || c.Mode.Mode != "normal" || len(c.Reasons) != 1 {
			f.Errorf("got %+v", s)
		}
		f.wantNear("the key's loads", k.Loads, 20)
		f.wantNear("the key's busy", k.Busy, 20*loadTime.Seconds())
		f.wantNear("the busiest node's loads", c.Nodes[0].Loads, 20)
		f.wantNear("reads", c.Reads, 320)
		f.wantNear("misses", c.Reads-c.Hits, 20)
		f.wantNear("limit", float64(c.Limit), float64(3*f.node(0).Stats().MaxLoads))
	})
}

func TestAnOverloadedOriginShows(t *testing.T) {
	narrow := func(c *config) { c.Origin, _ = corral.NewOrigin(corral.OriginConfig{MaxLoads: 1, MaxQueue: 10}) }
	onFleet(t, 2, narrow, func(f *fleet) {
		f.repeat(1000, func(i int) { f.node(i).Get(f.ctx, strconv.Itoa(i)) })
		c := f.sample(window).Caches[0]
		f.wantNear("loads", c.Loads, 200)
		f.wantNear("shed", c.Shed, 800)
		f.wantNear("queued", float64(c.Queued), 20)
		f.wantNear("cold loads", c.Reasons[watch.Cold].Loads, 200)
	})
}

func TestAKeyThatEachNodeSeldomLoadsStandsOutOfAFlood(t *testing.T) {
	onFleet(t, 20, usual, func(f *fleet) {
		for _, n := range f.nodes {
			n.Get(f.ctx, "hot")
		}
		writer := f.start(usual)
		f.repeat(2000, func(i int) { f.node(i).Get(f.ctx, strconv.Itoa(i)) })
		f.repeat(10, func(i int) { writer.Invalidate(f.ctx, "hot"); f.node(i).Get(f.ctx, "hot") })
		f.wantNear("its loads", f.wantFirst(f.sample(top.FirstReports+top.PollInterval), "hot", top.InvalidatedOften).Loads, 10)
	})
}

func TestAModeShowsWithItsTimeLeft(t *testing.T) {
	onFleet(t, 2, usual, func(f *fleet) {
		f.order(taglog.Hold, 8, 10*time.Second)
		c := f.sample(window).Caches[0]
		if c.Mode.Mode != "hold" || c.MaxLoads != 8 || c.NodesInMode != 2 {
			f.Errorf("got %+v", c)
		}
		f.wantNear("seconds left", c.Left, 5)
		if c = f.sample(window + time.Second).Caches[0]; c.Mode != (top.Mode{Mode: "normal"}) {
			f.Errorf("after its end the mode is %+v", c.Mode)
		}
	})
}

func TestALiveViewForgetsWhatHasLeftItsWindow(t *testing.T) {
	onFleet(t, 1, usual, func(f *fleet) {
		w := top.New(f.store, nil, window)
		keysAfter := func(span time.Duration) []top.Key {
			for range span / top.PollInterval {
				w.Poll(f.ctx)
				<-time.After(top.PollInterval)
			}
			return w.Snapshot().Keys
		}
		keysAfter(time.Second)
		f.node(0).Get(f.ctx, "k")
		if within, after := keysAfter(window), keysAfter(top.FirstReports); len(within) != 1 || len(after) != 0 {
			f.Errorf("within the window it shows %v, and after it %v", within, after)
		}
	})
}

func TestNodesReportOnlyWhileWatched(t *testing.T) {
	onFleet(t, 2, usual, func(f *fleet) {
		wantSilence := func(when string) {
			<-time.After(store.RequestLife + store.ReportLife + watch.Interval)
			if reports, _, _ := f.store.Reports(f.ctx, 0); len(reports) > 0 {
				f.Errorf("%s, the store has %s", when, reports)
			}
		}
		f.readEverywhere("broken")
		wantSilence("before a watch")
		f.sample(window, "other")
		if reports, _, _ := f.store.Reports(f.ctx, 0); len(reports) > 0 {
			f.Errorf("while another cache is watched, the store has %s", reports)
		}
		for range 2 {
			f.wantFirst(f.sample(4*store.RequestLife), "broken", watch.Failing)
			wantSilence("after a watch")
		}
	})
}

func TestNodesComeAndGoUnderTwoWatchers(t *testing.T) {
	onFleet(t, 2, usual, func(f *fleet) {
		f.repeat(100, func(int) { f.node(0).Get(f.ctx, "k") })
		f.start(func(c *config) { c.Name = "user" })
		time.AfterFunc(time.Second, func() { f.start(usual); f.start(usual); f.node(1).Close() })
		var one top.Snapshot
		var watching sync.WaitGroup
		watching.Go(func() { one = f.sample(10*time.Second, "product", "typo") })
		all := f.sample(10 * time.Second)
		watching.Wait()
		for want, s := range map[string]top.Snapshot{"product 3 typo 0": one, "product 3 user 1": all} {
			var got []string
			for _, c := range s.Caches {
				got = append(got, c.Name, strconv.Itoa(len(c.Nodes)))
			}
			if strings.Join(got, " ") != want {
				f.Errorf("got the caches and nodes %v, want %s", got, want)
			}
			f.wantNear("reads", s.Caches[0].Reads, 100)
		}
	})
}

func TestALoadThatIsCutShortCounts(t *testing.T) {
	onFleet(t, 1, usual, func(f *fleet) {
		f.repeat(1, func(int) {
			ctx, cancel := context.WithTimeout(f.ctx, time.Second/2)
			defer cancel()
			f.node(0).GetOrLoad(ctx, "slow", func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() })
		})
		f.wantNear("busy", f.wantFirst(f.sample(time.Minute), "slow", watch.Failing).Busy, 0.5)
	})
}

func TestABatchThatFailsBlamesOnlyItsBadKey(t *testing.T) {
	onFleet(t, 1, func(c *config) {
		c.Load, c.LoadMany = nil, func(_ context.Context, keys []string) (map[string]string, error) {
			if <-time.After(loadTime); slices.Contains(keys, "bad") {
				return nil, errors.New("no such column")
			}
			return nil, nil
		}
	}, func(f *fleet) {
		f.traffic.Go(func() {
			<-time.After(time.Second)
			f.node(0).GetMany(f.ctx, strings.Fields("a b c bad d e f g"))
		})
		s := f.sample(window)
		if failing := slices.DeleteFunc(s.Keys, func(k top.Key) bool { return k.Reason != watch.Failing }); len(failing) != 1 || failing[0].Key != "bad" {
			f.Errorf("the keys called failing are %+v", failing)
		}
		f.wantNear("time of a load", s.Caches[0].Busy/s.Caches[0].Loads, loadTime.Seconds())
	})
}
