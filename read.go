package corral

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/job"
	"github.com/corral/corral/internal/local"
)

// Get returns the value of key, loading it if need be. An absent key is
// ErrNotFound, and a permitted stale value comes with a nil error. ctx bounds
// this caller's wait, not the load, which others may be sharing.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	if cp, _ := c.hit(ctx, key); cp != nil {
		c.engine.Counters.Hits.Inc()
		return cp.Value, nil
	}
	r, err := c.read(ctx, key, flight.Reading, flight.AnyAge, nil)
	return r.Value, err
}

// hit returns key's copy, if a read has nothing more to do than count itself.
func (c *Cache[K, V]) hit(ctx context.Context, key K) (_ *local.Copy[K, V], now time.Duration) {
	cp := c.copies.Front(key)
	if cp == nil {
		return nil, 0
	}
	if now = c.engine.Now(); !c.copies.Calm(cp, now) || c.engine.Link != nil && job.Of(ctx) != nil {
		return nil, 0
	}
	return cp, now
}

// Lookup is Get with the value's source, age and staleness. If maxAge is not 0,
// no value older than that is returned, stale windows notwithstanding.
func (c *Cache[K, V]) Lookup(ctx context.Context, key K, maxAge time.Duration) (Result[V], error) {
	oldest := flight.AnyAge
	if maxAge < 0 {
		return Result[V]{}, fmt.Errorf("corral: maximum age %v is negative", maxAge)
	} else if maxAge > 0 {
		oldest = c.engine.Now() - maxAge
	}
	if cp, now := c.hit(ctx, key); cp != nil && cp.Loaded >= oldest {
		c.engine.Counters.Hits.Inc()
		return Result[V]{Value: cp.Value, Source: FromCopy, Age: now - cp.Loaded}, nil
	}
	return c.read(ctx, key, flight.Reading, oldest, nil)
}

// GetOrLoad is Get with a loader for this call, which is cancelled with ctx and
// never runs after the call has returned. It sees the values of ctx, so it may hold a
// transaction. Its value is shared like any other, so it must read only what is
// committed.
//
// Refreshes use the cache's own loader. If there is none, the call that would
// have started a refresh runs it, and takes that much longer.
func (c *Cache[K, V]) GetOrLoad(ctx context.Context, key K, load func(context.Context) (V, error)) (V, error) {
	if cp, _ := c.hit(ctx, key); cp != nil {
		c.engine.Counters.Hits.Inc()
		return cp.Value, nil
	}
	r, err := c.read(ctx, key, flight.Reading, flight.AnyAge, load)
	return r.Value, err
}

// Peek is Lookup without loading, waiting for a load or refreshing. ok reports
// whether the node or the store had an answer, which may be ErrNotFound.
func (c *Cache[K, V]) Peek(ctx context.Context, key K) (r Result[V], ok bool, err error) {
	r, err = c.read(ctx, key, flight.Peeking, flight.AnyAge, nil)
	return r, r.Source != 0, err
}

func (c *Cache[K, V]) read(ctx context.Context, key K, purpose flight.Purpose, oldest time.Duration, load func(context.Context) (V, error)) (Result[V], error) {
	a := c.engine.Read(ctx, key, engine.Request[V]{Demand: flight.Demand{Purpose: purpose, Oldest: oldest}, Load: load})
	if a.Copy == nil {
		return Result[V]{}, a.Err
	}
	return Result[V]{Value: a.Copy.Value, Source: Source(a.Source), Age: a.Age, Stale: a.Stale}, a.Copy.Terms.Err
}

// JustWritten reports whether ctx is that of a load which began within Config.Lag of an
// invalidation of one of its keys. Such a loader can ask the primary rather than a replica.
//
// A value's tags may be known only once it is loaded. If they show that the answer should
// have been true, a loader that asked is called again.
func JustWritten(ctx context.Context) bool { return job.Of(ctx).JustWritten() }

// GetMany returns the values of keys, leaving out those that are absent. Each
// key is read as by Get, but those that need loading go to LoadMany together.
// If some fail, it returns the rest along with the first error.
//
// It works through four times MaxBatch missing keys at a time, each chunk with a
// SoftTimeout of its own. Without LoadMany a chunk is MaxBatch keys, and each
// takes a place in the Origin's queue.
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	values := make(map[K]V, len(keys))
	var failure error
	c.engine.ReadMany(ctx, keys, engine.Request[V]{Demand: flight.Demand{Oldest: flight.AnyAge}}, func(key K, a engine.Answer[K, V]) {
		failure = cmp.Or(failure, a.Err)
		if a.Copy != nil && !a.Copy.Terms.Absent {
			values[key] = a.Copy.Value
		}
	})
	return values, failure
}
