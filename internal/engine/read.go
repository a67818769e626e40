package engine

import (
	"context"
	"slices"
	"time"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/job"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/taglog"
)

// batchesAtOnce bounds what one ReadMany puts in the origin's queue.
const batchesAtOnce = 4

// A Request is what a caller asks for. The caller sets Purpose, Oldest and Load.
type Request[V any] struct {
	flight.Demand
	// Load is the caller's own loader, if it has one.
	Load func(context.Context) (V, error)

	parent   *job.Job // the load whose loader has made the request, if any
	handover *handover
}

// An Answer is a copy, an error or, for a caller who only peeked, neither.
type Answer[K comparable, V any] struct {
	Copy   *local.Copy[K, V]
	Source flight.Source
	Age    time.Duration
	Stale  bool
	Err    error
}

// Read answers for one key.
func (e *Engine[K, V]) Read(ctx context.Context, key K, r Request[V]) Answer[K, V] {
	e.markIfFromLoader(ctx, &r)
	a, now := e.fromCopy(key, &r)
	if a.Copy == nil {
		cl := e.newCall(ctx, &r, key)
		e.joinAll(cl)
		now = e.wait(cl)
		a = e.answerOrFallback(cl, &cl.waiters[0])
	}
	return e.refreshAndCount(ctx, &r, a, now)
}

// ReadMany calls each with the answer for every key.
func (e *Engine[K, V]) ReadMany(ctx context.Context, keys []K, r Request[V], each func(K, Answer[K, V])) {
	e.markIfFromLoader(ctx, &r)
	var missing []K
	for _, key := range keys {
		if a, now := e.fromCopy(key, &r); a.Copy != nil {
			each(key, e.refreshAndCount(ctx, &r, a, now))
		} else {
			missing = append(missing, key)
		}
	}
	chunk := e.MaxBatch
	if e.LoadMany != nil {
		chunk *= batchesAtOnce
	}
	for keys := range slices.Chunk(Distinct(missing), chunk) {
		cl := e.newCall(ctx, &r, keys...)
		e.joinAll(cl)
		now := e.wait(cl)
		for i, key := range keys {
			each(key, e.refreshAndCount(ctx, &r, e.answerOrFallback(cl, &cl.waiters[i]), now))
		}
	}
}

// fromCopy answers from memory, if that can be done without asking the store.
func (e *Engine[K, V]) fromCopy(key K, r *Request[V]) (_ flight.Answer, now time.Duration) {
	tick, cp := e.Copies.CurrentTick(), e.Copies.Front(key)
	if e.modeIs(taglog.Off) { // the order has caused a tick, and with no Visit no copy is hit again
		r.Oldest = max(r.Oldest, e.Now()) // a flight may still hold a value from before the order
		return flight.Answer{}, 0
	}
	inFront := cp != nil
	if !inFront {
		if cp = e.copyOf(key, e.Keys.Hash(key)); cp == nil {
			return flight.Answer{}, 0
		}
	}
	if now = e.Now(); !inFront || !e.Copies.Calm(cp, now) {
		if !e.verified(cp, now) {
			return flight.Answer{}, 0
		}
		e.Copies.Visit(e.Keys.Hash(key), cp, tick, inFront)
	}
	if v := e.valueOf(cp); r.Accepts(v, now) && !r.Strict {
		return flight.Serve(v, flight.FromCopy, now), now
	}
	return flight.Answer{}, now
}

// refreshAndCount refreshes a's value if that is due, and counts the read.
func (e *Engine[K, V]) refreshAndCount(ctx context.Context, r *Request[V], a flight.Answer, now time.Duration) Answer[K, V] {
	if r.Purpose != flight.Peeking && e.due(a, now) {
		a, now = e.refresh(ctx, r, a), e.Now()
	}
	if r.parent != nil && a.Copy != nil {
		r.parent.Use(e.inputOf(a, r.Strict))
	}
	answer := Answer[K, V]{Copy: e.copyIn(a.Copy), Source: a.Source, Stale: a.Stale, Err: a.Err}
	if answer.Copy != nil {
		answer.Age = max(now-answer.Copy.Loaded, 0)
	}
	if r.Purpose == flight.Reading {
		e.count(answer)
	}
	return answer
}

func (e *Engine[K, V]) count(a Answer[K, V]) {
	n := &e.Counters
	if a.Source == flight.FromCopy {
		n.Hits.Inc()
	} else {
		n.Reads[a.Source].Add(1)
	}
	if a.Stale {
		n.Stale.Add(1)
	}
	if a.Copy != nil && a.Copy.Terms.Absent {
		n.NotFound.Add(1)
	}
}

// Distinct removes repeats from keys, in place.
func Distinct[K comparable](keys []K) []K {
	seen := make(map[K]bool, len(keys))
	return slices.DeleteFunc(keys, func(key K) bool {
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
}
