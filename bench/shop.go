package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/relay"
	"github.com/corral/corral/internal/testserver"
)

const (
	soakNodes, callersPerNode = 4, 8
	// The callers are paced, so that what the caches hold does not depend on
	// how fast the machine is.
	callInterval             = 10 * time.Millisecond
	popularProducts, aisles  = 2000, 50
	callTimeout, loadTimeout = 500 * time.Millisecond, time.Second
)

// A shop is the soak's fleet, with its origin and its customers.
type shop struct {
	redis  *testserver.Server
	links  [soakNodes]*relay.Relay
	caches [soakNodes]atomic.Pointer[productCache]
	// closeFirst stops node 0, the one that gets restarted.
	closeFirst func()
	// trouble, if set, is what the origin does in place of answering.
	trouble              atomic.Pointer[func(context.Context) error]
	calls, errors, loads atomic.Int64
	wrongValues          atomic.Int64
}

type productCache = corral.Cache[int64, product]

func openShop(s *scope, redis *testserver.Server) *shop {
	sh := &shop{redis: redis}
	for i := range soakNodes {
		sh.links[i] = listen(s, sh.redis)
		if i > 0 {
			sh.openNode(s, i)
		}
	}
	sh.openFirst()
	s.Cleanup(func() { sh.closeFirst() })
	for i := range soakNodes * callersPerNode {
		s.every(callInterval, func() { sh.serve(sh.caches[i%soakNodes].Load()) })
	}
	return sh
}

func (sh *shop) openFirst() {
	life := new(scope)
	// Close may report the writes that it interrupted, as a restart does.
	sh.closeFirst = func() { _ = within(func(*scope) { life.end() }) }
	sh.openNode(life, 0)
}

func (sh *shop) openNode(s *scope, i int) {
	sh.caches[i].Store(newCorral(s, corral.Config[int64, product]{
		Store:                openStore(s, "redis://"+sh.links[i].Addr()),
		Name:                 "product",
		TTL:                  2 * time.Second,
		StaleWhileRevalidate: 500 * time.Millisecond,
		StaleIfError:         time.Second,
		Timeout:              loadTimeout,
		MaxEntries:           popularProducts,
		HotKeys:              100,
		LoadMany:             sh.load,
		Tags:                 func(id int64, _ product) []string { return []string{aisle(id)} },
		Logger:               slog.New(slog.DiscardHandler),
	}))
}

func aisle(id int64) string { return "aisle:" + strconv.FormatInt(id%aisles, 10) }

func productWith(id int64) product {
	p := kettle
	p.ID = id
	return p
}

// load has no product whose ID is a multiple of 10.
func (sh *shop) load(ctx context.Context, ids []int64) (map[int64]product, error) {
	sh.loads.Add(1)
	if trouble := sh.trouble.Load(); trouble != nil {
		return nil, (*trouble)(ctx)
	}
	time.Sleep(2 * time.Millisecond)
	products := make(map[int64]product)
	for _, id := range ids {
		if id%10 != 0 {
			products[id] = productWith(id)
		}
	}
	return products, nil
}

// anyProduct favours low IDs. One in ten has never been asked for.
func anyProduct() int64 {
	if rand.N(10) == 0 {
		return rand.Int64()
	}
	return rand.N(1 + rand.N[int64](popularProducts))
}

// serve makes one call of a customer's.
func (sh *shop) serve(cache *productCache) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	var err error
	var got map[int64]product
	switch id, roll := anyProduct(), rand.N(1000); {
	case roll < 2:
		err = cache.InvalidateTags(ctx, aisle(id))
	case roll < 20:
		err = cache.Invalidate(ctx, id)
	case roll < 30:
		err = cache.Expire(ctx, id)
	case roll < 50:
		err = cache.Set(ctx, id, productWith(id))
	case roll < 100:
		page := make([]int64, 20)
		for i := range page {
			page[i] = anyProduct()
		}
		got, err = cache.GetMany(ctx, page)
	default:
		var p product
		if p, err = cache.Get(ctx, id); err == nil {
			got = map[int64]product{id: p}
		}
	}
	sh.calls.Add(1)
	if err != nil && !errors.Is(err, corral.ErrNotFound) {
		sh.errors.Add(1)
	}
	for id, p := range got {
		if p.ID != id {
			sh.wrongValues.Add(1)
		}
	}
}

// faults returns what can go wrong. Those of a link fall on a random node.
func (sh *shop) faults(restartRedis bool) []fault {
	link := sh.links[rand.N(soakNodes)]
	origin := func(name string, trouble func(context.Context) error) fault {
		return fault{name, func() { sh.trouble.Store(&trouble) }, func() { sh.trouble.Store(nil) }}
	}
	faults := []fault{
		{"link cut", link.Cut, link.Restore},
		origin("origin failing", func(context.Context) error { return errors.New("the origin is down") }),
		{"link frozen", link.Freeze, link.Restore},
		origin("origin hanging", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }),
		{"Redis frozen", sh.redis.Freeze, sh.redis.Thaw},
		origin("loader panicking", func(context.Context) error { panic("a bug in the loader") }),
		{"node restarted", sh.closeFirst, sh.openFirst},
	}
	if restartRedis {
		return slices.Insert(faults, 0, fault{"Redis restarted", sh.redis.Kill, sh.redis.Start})
	}
	return faults
}

// takeCounts returns the calls, errors and loads since it was last called.
func (sh *shop) takeCounts() sample {
	return sample{float64(sh.calls.Swap(0)), float64(sh.errors.Swap(0)), float64(sh.loads.Swap(0))}
}

// verdict reports wrong answers, and nodes that have not recovered: a wedged
// fleet would be flat too.
func (sh *shop) verdict() error {
	if wrong := sh.wrongValues.Load(); wrong > 0 {
		return fmt.Errorf("%d reads returned another key's value", wrong)
	}
	ctx, cancel := context.WithTimeout(context.Background(), calmTime)
	defer cancel()
	for i := range sh.caches {
		cache, id := sh.caches[i].Load(), int64(popularProducts+1)
		invalidated := cache.Invalidate(ctx, id)
		_, read := cache.Get(ctx, id)
		if err := errors.Join(invalidated, read); err != nil {
			return fmt.Errorf("node %d has not recovered: %w", i, err)
		}
	}
	return nil
}
