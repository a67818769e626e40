package engine

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/guard"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/taglog"
)

// refreshGather is how long refreshes are gathered into a batch for LoadMany.
const refreshGather = 2 * time.Millisecond

// due reports whether the read that got a should start a refresh: always for a stale
// value, and by XFetch's draw for a fresh one.
func (e *Engine[K, V]) due(a flight.Answer, now time.Duration) bool {
	cp := e.copyIn(a.Copy)
	return (a.Source == flight.FromCopy || a.Source == flight.FromStore) && now >= cp.Calm && !cp.Terms.Provisional &&
		cp.Within(cp.Terms.StaleWhileRevalidate, now) && cp.Due(now, e.Beta, -math.Log1p(-e.script.Draw())) && !e.modeIs(taglog.Hold)
}

// A refreshQueue holds the driver that is gathering refreshes, if one is.
type refreshQueue[K comparable, V any] struct {
	mu     sync.Mutex // taken before a shard's
	driver *driver[K, V]
}

// refresh replaces the value of a in the background, and returns a. If the only loader is the
// caller's own, the caller waits for it instead, and gets the new value if there is one.
func (e *Engine[K, V]) refresh(ctx context.Context, r *Request[V], a flight.Answer) flight.Answer {
	cp := e.copyIn(a.Copy)
	// A key is often due for many reads in a row, and only the first starts a flight.
	if !e.Flights.HasLoader && r.Load == nil || e.inFlight(cp.Key) {
		return a
	}
	n, err := e.nameOf(cp.Key)
	if err != nil {
		return a
	}
	if e.Flights.HasLoader {
		e.refreshLater(n, cp, e.handOver(ctx, r))
		return a
	}
	inline := *r
	inline.Purpose = flight.Refreshing
	cl, d := e.newCall(ctx, &inline, cp.Key), e.newDriver()
	w := &cl.waiters[0]
	// A caller who has a value is not made to queue for a better one.
	if !n.partition.Welcomes(guard.Spare) || !e.startRefresh(n, cp, cl.handover, d, w) {
		return a
	}
	go d.run(nil)
	switch now := e.wait(cl); {
	case w.Answer.Copy != nil:
		return w.Answer
	case w.Answer.Err != nil && !r.Accepts(e.valueOf(cp), now): // it has expired during the wait
		cl.Purpose = r.Purpose
		return e.answerOrFallback(cl, w)
	}
	return a
}

func (e *Engine[K, V]) inFlight(key K) bool {
	id := e.Keys.Hash(key)
	s := e.shardOf(id)
	s.Lock()
	defer s.Unlock()
	return s.findLocked(key, id) != nil
}

func (e *Engine[K, V]) refreshLater(n name[K], cp *local.Copy[K, V], trigger *handover) {
	q := &e.refreshes
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.driver == nil {
		q.driver = e.newDriver()
	}
	d := q.driver
	launch := func() {
		if q.driver == d {
			q.driver = nil
			go d.run(nil)
		}
	}
	switch {
	case !n.partition.Welcomes(guard.Refresh) || !e.startRefresh(n, cp, trigger, d, nil):
	case e.LoadMany == nil || len(d.flights) == e.MaxBatch:
		launch()
	case len(d.flights) == 1:
		time.AfterFunc(refreshGather, func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			launch()
		})
	}
}

// startRefresh gives d a flight to replace cp, with w waiting unless it is nil. It reports
// false if this is no time for one.
func (e *Engine[K, V]) startRefresh(n name[K], cp *local.Copy[K, V], trigger *handover, d *driver[K, V], w *waiter[K, V]) bool {
	s := e.shardOf(n.id)
	s.Lock()
	defer s.Unlock()
	now := e.Now()
	node := e.nodeLocked(n.id, e.copyOf(n.key, n.id), now)
	replaced := node.Copy.Copy != nil && node.Copy.ID != cp.ID
	if replaced || node.Closed || node.Backoff.InForce(now) != nil || s.findLocked(n.key, n.id) != nil {
		return false
	}
	f := e.flightLocked(n, trigger, d)
	e.tellLocked(f, flight.RefreshDue{Entry: cp.ID}, now)
	if w != nil {
		e.addLocked(f, w, now)
	}
	return true
}
