package main

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/corral/corral"
	"github.com/corral/corral/corralotel"
	"github.com/corral/corral/corralprom"
	"github.com/corral/corral/store/redisstore"
)

// commonTag is on every value of a variant with tags.
const commonTag = "catalogue"

func openCorral[K key, V any](s *scope, c config[V]) client[K, V] {
	settings := corral.Config[K, V]{
		Name: "bench",
		TTL:  ttl,
		Load: func(context.Context, K) (V, error) { return c.load(), nil },
		LoadMany: func(_ context.Context, keys []K) (map[K]V, error) {
			return loadAll(keys, c.load), nil
		},
		NoCopies:   c.copies == 0,
		MaxEntries: c.copies,
		MaxBytes:   1 << 40, // the peers are bounded by entries alone
	}
	if c.tags {
		settings.Tags = func(k K, _ V) []string { return []string{commonTag, keyText(k)} }
	}
	if c.telemetry {
		settings.Observer = corralotel.NewObserver(trace.NewTracerProvider())
	}
	leases := new(leaseCounter)
	if c.redis != "" {
		leases.Store, settings.Store = openStore(s, c.redis), leases
	}
	cache := newCorral(s, settings)
	if c.telemetry {
		registry := prometheus.NewRegistry()
		s.check(registry.Register(corralprom.NewCollector(cache)))
		s.every(time.Second, func() { _, _ = registry.Gather() })
	}
	return client[K, V]{
		get: cache.Get,
		getMany: func(ctx context.Context, keys []K) (int, error) {
			values, err := cache.GetMany(ctx, keys)
			return len(values), err
		},
		// Corral reads on when Redis fails, which would pass for speed.
		settle: func() error {
			if failed := cache.Stats().StoreErrors; failed > 0 {
				return fmt.Errorf("the store failed %d operations", failed)
			}
			return leases.awaitNone()
		},
		invalidate:    cache.Invalidate,
		invalidateTag: cache.InvalidateTags,
	}
}

func openCorralLoop[K key, V any](s *scope, c config[V]) client[K, V] {
	loop := openCorral[K](s, c)
	loop.getMany = nil
	return loop
}

func openStore(s *scope, url string) *redisstore.Store {
	store, err := redisstore.Open(context.Background(), url)
	s.check(err)
	s.closeLater(store)
	return store
}

func newCorral[K key, V any](s *scope, settings corral.Config[K, V]) *corral.Cache[K, V] {
	cache, err := corral.New(settings)
	s.check(err)
	s.closeLater(cache)
	return cache
}

func loadAll[K key, V any](keys []K, load func() V) map[K]V {
	values := make(map[K]V, len(keys))
	for _, k := range keys {
		values[k] = load()
	}
	return values
}
