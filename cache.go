package corral

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/corral/corral/internal/codec"
	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/freshness"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/logs"
	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/internal/upkeep"
	"github.com/corral/corral/internal/values"
	"github.com/corral/corral/internal/watch"
)

// A Cache is a read-through cache of values of type V. It is safe for concurrent
// use. The values that it returns are shared between callers, so neither they
// nor those given to it may be modified.
type Cache[K comparable, V any] struct {
	copies *local.Table[K, V]
	engine *engine.Engine[K, V]
	upkeep *upkeep.Upkeep[K, V]
	audit  *upkeep.Audit[K, V] // or nil
	close  func() error
}

// New returns a cache, or an error that names the field of config at fault. It
// does not wait for the store.
func New[K comparable, V any](config Config[K, V]) (*Cache[K, V], error) {
	c := config.withDefaults()
	err := c.validate()
	if err == nil && c.Origin == nil {
		c.Origin, err = NewOrigin(OriginConfig{})
	}
	if err != nil {
		return nil, err
	}
	forValues := c.forValues()
	builder, err := values.New(forValues)
	if err != nil {
		return nil, err
	}
	keys := codec.LocalKeys[K]()
	if c.Store != nil {
		if keys, err = codec.NewKeys(c.Key); err != nil {
			return nil, fmt.Errorf("corral: Config.Key is required: %w", err)
		}
	}
	hot, err := upkeep.NewHotRecord[K](c.HotKeys)
	if err != nil {
		return nil, err
	}
	e := engine.New(engine.Config[K, V]{
		Name: c.Name, Load: c.Load, LoadMany: c.LoadMany, Reload: c.Reload, Fallback: c.Fallback, Context: c.Context, Partition: c.Partition,
		Observer: c.Observer, Log: logs.New(c.Logger, c.Name), Store: c.Store, Guard: c.Origin.guard,
		Timeout: c.Timeout, SoftTimeout: c.SoftTimeout, Lag: c.Lag, Beta: c.Beta, MaxBatch: c.MaxBatch,
		Keys: keys, Values: builder, Copies: local.NewTable[K, V](c.MaxEntries, c.MaxBytes), Loads: new(engine.LoadCounters),
		// Entries that outlive the tag log are lost with it.
		LogKeep: max(freshness.Add(c.TTL, forValues.Standard.Keep()), 24*time.Hour),
		Flights: flight.Config{
			HasStore: c.Store != nil, KeepsCopies: !c.NoCopies, HasLoader: c.hasLoader(),
			MayRevalidate: c.StaleWhileRevalidate > 0 || c.Lifetime != nil,
			Lease:         cmp.Or(c.Lease, defaultLease), SharedLease: c.Lease == 0,
		},
	})
	cache := &Cache[K, V]{copies: e.Copies, engine: e, upkeep: upkeep.Start(e, c.Origin.fleet, hot), close: sync.OnceValue(e.Close)}
	if c.Audit > 0 {
		cache.audit = cache.upkeep.StartAudit(c.Audit, c.OnMismatch)
	}
	cache.upkeep.StartReports(cache.statsToReport)
	return cache, nil
}

func (c *Cache[K, V]) statsToReport() (watch.Counts, watch.State) {
	s := c.Stats()
	hits := s.FromCopy + s.FromStore
	reads := hits + s.FromOrigin + s.FromFlight + s.FromFallback + s.Errors
	return watch.Counts{Reads: reads, Hits: hits, Errors: s.Errors, Loads: s.Loads, Shed: s.Shed},
		watch.State{Limit: s.MaxLoads, Queued: s.QueuedLoads, Mismatches: s.Mismatches, Breaker: s.Breaker}
}

func (c *Config[K, V]) forValues() values.Config[K, V] {
	v := values.Config[K, V]{
		TTL: c.TTL, NotFoundTTL: c.NotFoundTTL, Jitter: c.Jitter, Beta: c.Beta,
		Standard: payload.Terms{StaleWhileRevalidate: c.StaleWhileRevalidate, StaleIfError: c.StaleIfError},
		Tags:     c.Tags, Size: c.Size, NotFound: c.NotFound, Version: c.Version, Stored: c.Store != nil, Codec: c.Codec,
	}
	if c.Reload != nil {
		v.Standard.Reload = c.TTL
	}
	if c.Lifetime != nil {
		v.Lifetime = func(key K, value V) (time.Duration, payload.Terms) {
			l := c.Lifetime(key, value)
			return min(max(l.TTL, 0), maxDuration), payload.Terms{
				StaleWhileRevalidate: max(l.StaleWhileRevalidate, 0), StaleIfError: max(l.StaleIfError, 0), Reload: max(l.KeepForReload, 0),
			}
		}
	}
	return v
}

// Close fails the reads that are waiting, cancels the loads, frees their leases,
// finishes storing the values that have been loaded, and stops the cache's
// goroutines. It does not wait for a loader that ignores its context, and it leaves
// the Store open. The error reports invalidations that never reached the store.
func (c *Cache[K, V]) Close() error { return c.close() }
