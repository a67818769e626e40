package corral

import (
	"context"
	"iter"
	"time"

	"github.com/corral/corral/internal/tally"
)

// Stats is a snapshot of one cache on one node. Counts run from New, and a
// batch counts as one read per key.
type Stats struct {
	Name string

	// Reads, by the Source of their answer, which may be "not found".
	// FromFlight is the number of loads that coalescing and the lease saved.
	FromCopy, FromStore, FromOrigin, FromFlight, FromFallback uint64
	// Errors counts the reads that got no answer.
	Errors uint64
	// Stale and NotFound count answers of those kinds, from any source.
	Stale, NotFound uint64

	// Waits counts the calls that a copy could not answer, and WaitTime is
	// how long they took.
	Waits    uint64
	WaitTime time.Duration

	// Loads counts the calls of a loader that have ended, and LoadTime is how
	// long they took. Of those, Refreshes began with no caller waiting (warming
	// and audits included), and LoadErrors failed or timed out.
	Loads, Refreshes, LoadErrors uint64
	LoadTime                     time.Duration
	// WaitHistogram and LoadHistogram count Waits and Loads by how long each took.
	WaitHistogram, LoadHistogram Histogram
	// Shed counts the reads that were lost to the Origin: those whose load it
	// refused, and those that gave up while their load was queued.
	Shed uint64
	// Fenced counts loaded values that were not kept because their key was
	// written, their lease lost, or they were built from a stale answer.
	Fenced uint64
	// Unstorable counts loaded values that could not be written for the store: too
	// large, cyclic or with too many tags. Each node loads its own copy of those.
	Unstorable uint64
	// Mismatches counts the wrong values that Config.Audit has found and repaired.
	Mismatches uint64
	// StoreErrors counts operations that the store failed.
	StoreErrors uint64

	// Copies is the number of values in memory.
	Copies int
	// PendingWrites is the number of invalidations not yet in the store.
	PendingWrites int
	// Store is "pushing", "polling", "down", or "none" without a store.
	Store string
	// Mode is "normal", or "off" or "hold" while an operator's corral mode lasts.
	Mode string

	// The Origin's state, which the caches that share it have in common:
	// loads running and queued, the limit in force, and the breaker, which is
	// "closed", "half-open" or "open".
	ActiveLoads, QueuedLoads, MaxLoads int
	Breaker                            string
}

// A Histogram counts durations in fixed buckets, from 100 µs to a minute.
type Histogram struct{ atMost tally.Buckets }

// Buckets yields each upper bound, in rising order, and how many durations were
// at most that long. Only Count includes those above the last bound.
func (h Histogram) Buckets() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		for i, bound := range tally.Bounds {
			if !yield(bound, h.atMost[i]) {
				return
			}
		}
	}
}

// Count returns the number of durations.
func (h Histogram) Count() uint64 { return h.atMost[len(tally.Bounds)] }

// An Observer is told of the slow parts of a cache's work; hits never reach it.
// Its methods must be quick and safe for concurrent use.
//
// One that needs something of the caller's context in StartLoad, such as its span,
// also has this method. It runs on the caller's goroutine, and returns load with
// that added:
//
//	Carry(caller, load context.Context) context.Context
type Observer interface {
	// StartLoad is called before a loader, with the values that Config.Context and
	// Carry took from the read that caused the load. In the background, that read
	// is not waiting and may have ended. The loader gets the returned context, and
	// end is called once, with nil for a value or an absent key.
	StartLoad(ctx context.Context, cache string, keys int, background bool) (_ context.Context, end func(error))

	// StartWait is called when a read begins to wait for the store or a load.
	// end is called once, with the error that cut the wait short, if any.
	StartWait(ctx context.Context, cache string, keys int) (end func(error))
}

// Stats returns a snapshot of the cache's counters and state.
func (c *Cache[K, V]) Stats() Stats {
	e, n, origin := c.engine, &c.engine.Counters, c.engine.Guard.State()
	s := Stats{
		Name:         e.Name,
		FromCopy:     n.Hits.Sum(),
		FromStore:    n.Reads[FromStore].Load(),
		FromOrigin:   n.Reads[FromOrigin].Load(),
		FromFlight:   n.Reads[FromFlight].Load(),
		FromFallback: n.Reads[FromFallback].Load(),
		Errors:       n.Reads[0].Load(),
		Stale:        n.Stale.Load(),
		NotFound:     n.NotFound.Load(),
		Refreshes:    e.Loads.Refreshes.Load(),
		LoadErrors:   e.Loads.Errors.Load(),
		Shed:         n.Shed.Load(),
		Fenced:       n.Fenced.Load(),
		Unstorable:   n.Unstorable.Load(),
		Copies:       c.copies.Len(),
		Store:        "none",
		ActiveLoads:  origin.Running,
		QueuedLoads:  origin.Queued,
		MaxLoads:     origin.Limit,
		Breaker:      origin.Breaker,
	}
	mode, _ := e.Mode()
	s.Mode = mode.String()
	s.Waits, s.WaitTime, s.WaitHistogram.atMost = n.Waits.Read()
	s.Loads, s.LoadTime, s.LoadHistogram.atMost = e.Loads.Read()
	if c.audit != nil {
		s.Mismatches = c.audit.Mismatches.Load()
	}
	if e.Link != nil {
		s.StoreErrors = e.Link.Errors()
		s.PendingWrites = e.Link.Pending()
		s.Store = e.Link.State().String()
	}
	return s
}
