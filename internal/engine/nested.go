package engine

import (
	"context"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/job"
	"github.com/corral/corral/store"
)

// A loader that reads a cache builds one value from another, and what it builds is kept for
// a whole TTL. An ordinary read may lag another node's write by a push, but a loader's may
// not, so it asks the store. If it has to make do with less, its value is not fit to keep.

// markIfFromLoader makes r strict if a loader has made it.
func (e *Engine[K, V]) markIfFromLoader(ctx context.Context, r *Request[V]) {
	r.parent = job.Of(ctx)
	if r.Strict = r.parent != nil && e.Link != nil && r.parent.CallerDeadline.IsZero(); r.Strict {
		r.parent.ReadLogOnce(e.Link)
	}
}

// inputOf returns what the answer to a loader's read means for the value that it builds.
func (e *Engine[K, V]) inputOf(a flight.Answer, strict bool) (input job.Inputs) {
	if cp := e.copyIn(a.Copy); cp.Terms.Provisional {
		input.Expiry = e.start.Add(cp.Expires)
	}
	switch {
	case a.Stale || a.Source == flight.FromFallback:
		input.Fitness = flight.Stale
	case a.Fenced:
		input.Fitness = flight.Uncacheable
	case strict && (a.Source == flight.FromCopy || e.storeIs(store.Down)):
		input.Fitness = flight.LocalOnly
	}
	return input
}

// nest records that a loader is waiting in cl, until undo is called.
func (e *Engine[K, V]) nest(cl *call[K, V]) (undo func()) {
	for w, f := range cl.joined {
		if err := cl.parent.Await(&f.load); err != nil {
			e.leave(w, flight.Left{Answer: flight.Answer{Err: err}})
		}
	}
	return func() {
		for _, f := range cl.joined {
			cl.parent.StopAwaiting(&f.load)
		}
	}
}
