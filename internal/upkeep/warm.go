package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/guard"
	"github.com/corral/corral/internal/payload"
)

const (
	// warmWorkers is the most loads that one warm-up runs at once.
	warmWorkers = 8
	// warmPause is how long it stands back when the origin has no room.
	warmPause = 10 * time.Millisecond
	// maxWarmErrors bounds WarmReport.Errors.
	maxWarmErrors = 100
)

// A WarmReport is a corral.WarmReport.
type WarmReport[K comparable] struct {
	Loaded, Skipped, NotFound, Failed int
	Errors                            map[K]error
}

// Warm is corral.Cache.Warm, except that progress must not be nil.
func (u *Upkeep[K, V]) Warm(ctx context.Context, keys iter.Seq[K], progress func(WarmReport[K])) (report WarmReport[K], failure error) {
	u.warmUps.begun.Add(1)
	defer u.warmUps.ended.Add(1)
	e := u.engine
	var mu sync.Mutex // guards the results
	var workers errgroup.Group
	var batch []K
	workers.SetLimit(warmWorkers)
	flush := func(keys []K) {
		workers.Go(func() error {
			results := u.warmBatch(ctx, engine.Distinct(keys))
			mu.Lock()
			defer mu.Unlock()
			for _, r := range results {
				r.addTo(&report)
				failure = cmp.Or(failure, r.Err)
			}
			snapshot := report
			snapshot.Errors = maps.Clone(report.Errors)
			progress(snapshot)
			return nil
		})
	}
	for key := range keys {
		if ctx.Err() != nil || e.Life.Err() != nil {
			break
		}
		if batch = append(batch, e.Keys.Own(key)); len(batch) == e.MaxBatch || e.LoadMany == nil {
			flush(batch)
			batch = nil
		}
	}
	if len(batch) > 0 {
		flush(batch)
	}
	_ = workers.Wait() // the workers return no errors
	switch {
	case ctx.Err() != nil:
		return report, ctx.Err()
	case e.Life.Err() != nil:
		return report, engine.ErrClosed
	case failure != nil:
		return report, fmt.Errorf("corral: %d keys were not warmed: %w", report.Failed, failure)
	}
	return report, nil
}

type warmResult[K comparable, V any] struct {
	key K
	engine.Answer[K, V]
}

func (a warmResult[K, V]) addTo(r *WarmReport[K]) {
	switch {
	case a.Err != nil:
		r.Failed++
		if r.Errors == nil {
			r.Errors = map[K]error{}
		}
		if len(r.Errors) < maxWarmErrors {
			r.Errors[a.key] = a.Err
		}
	case a.Copy.Terms.Absent:
		r.NotFound++
	case a.Source == flight.FromOrigin:
		r.Loaded++
	default:
		r.Skipped++
	}
}

// Warmed reports whether a warm-up has ended and none is running.
func (u *Upkeep[K, V]) Warmed() bool {
	ended := u.warmUps.ended.Load()
	return ended > 0 && ended == u.warmUps.begun.Load()
}

// warmBatch reads keys, trying again those that the origin had no room for.
func (u *Upkeep[K, V]) warmBatch(ctx context.Context, keys []K) (results []warmResult[K, V]) {
	e := u.engine
	request := engine.Request[V]{Demand: flight.Demand{Purpose: flight.Warming, Oldest: flight.AnyAge}}
	for giveUp := e.Now() + e.Timeout; ; {
		e.AwaitTurn("warm ", keys...)
		var refused []warmResult[K, V]
		var again []K
		e.ReadMany(ctx, keys, request, func(key K, a engine.Answer[K, V]) {
			if errors.Is(a.Err, payload.ErrOverloaded) {
				refused, again = append(refused, warmResult[K, V]{key, a}), append(again, key)
			} else {
				results = append(results, warmResult[K, V]{key, a})
			}
		})
		if len(again) == 0 || !u.awaitSpareSlot(ctx, again[0], giveUp) {
			return append(results, refused...)
		}
		keys = again
	}
}

func (u *Upkeep[K, V]) awaitSpareSlot(ctx context.Context, key K, giveUp time.Duration) bool {
	for e := u.engine; e.Now() < giveUp && e.Life.Err() == nil; {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(warmPause):
		}
		if e.Partitions.Of(key).Welcomes(guard.Spare) {
			return true
		}
	}
	return false
}
