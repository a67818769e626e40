package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/job"
)

// A call is one caller's wait for one or more keys.
type call[K comparable, V any] struct {
	Request[V]
	// ctx may be read only while the caller is waiting.
	ctx      context.Context
	deadline time.Time // or zero
	own      *job.OwnLoader[V]
	// batchFailure is why a batch made for this call is being loaded again in parts.
	batchFailure atomic.Pointer[error]

	waiters    []waiter[K, V]
	oneWaiter  [1]waiter[K, V] // saves an allocation
	unanswered atomic.Int32
	done       chan struct{}
}

// A waiter is a call's wait for one key. Its flight's shard guards it until it is answered.
type waiter[K comparable, V any] struct {
	flight.Waiter
	key    K
	flight *keyFlight[K, V] // nil if it was answered without one
}

// A handover is all that a shared load may know of the call that caused it. It is made on
// the caller's goroutine, since the caller's context may be reused once the call returns.
type handover struct{ values context.Context }

// noHandover is the handover of a cache that asks for none.
var noHandover = &handover{context.Background()}

// A carrier is an Observer that needs something of the caller's context.
type carrier interface {
	Carry(caller, load context.Context) context.Context
}

// handOver makes r's handover when it is first needed, so that a read from a copy costs
// nothing and all of one call's loads may share a batch.
func (e *Engine[K, V]) handOver(caller context.Context, r *Request[V]) *handover {
	if r.handover != nil {
		return r.handover
	}
	r.handover = noHandover
	if e.Context != nil {
		r.handover = &handover{context.WithoutCancel(e.Context(caller))}
	}
	if carrier, ok := e.Observer.(carrier); ok {
		r.handover = &handover{context.WithoutCancel(carrier.Carry(caller, r.handover.values))}
	}
	return r.handover
}

func (e *Engine[K, V]) newCall(ctx context.Context, r *Request[V], keys ...K) *call[K, V] {
	if r.Purpose != flight.Peeking {
		e.handOver(ctx, r)
		r.CanLoad = r.Load != nil || e.Flights.HasLoader
	}
	cl := &call[K, V]{Request: *r, ctx: ctx, done: make(chan struct{})}
	cl.deadline, _ = ctx.Deadline()
	if r.parent != nil && !r.parent.CallerDeadline.IsZero() {
		cl.deadline = r.parent.CallerDeadline
	}
	cl.Arrived = e.Now()
	if r.Load != nil {
		cl.own = job.NewOwnLoader(ctx, r.Load)
	}
	cl.waiters = cl.oneWaiter[:]
	if len(keys) > 1 {
		cl.waiters = make([]waiter[K, V], len(keys))
	}
	for i, key := range keys {
		cl.waiters[i] = waiter[K, V]{Waiter: flight.Waiter{Demand: &cl.Demand, Call: cl}, key: key}
	}
	cl.unanswered.Store(int32(len(keys)))
	return cl
}

// joined yields the waiters that have joined a flight, and may since have left it.
func (cl *call[K, V]) joined(yield func(*waiter[K, V], *keyFlight[K, V]) bool) {
	for i := range cl.waiters {
		if w := &cl.waiters[i]; w.flight != nil && !yield(w, w.flight) {
			return
		}
	}
}

func (*Engine[K, V]) callOf(w *flight.Waiter) *call[K, V] { return w.Call.(*call[K, V]) }

func (cl *call[K, V]) countAnswer() {
	if cl.unanswered.Add(-1) == 0 {
		close(cl.done)
	}
}

// joinAll joins the flights of the call's keys, and launches those that are new.
func (e *Engine[K, V]) joinAll(cl *call[K, V]) {
	var d *driver[K, V]
	for i := range cl.waiters {
		if d == nil {
			d = e.newDriver()
		}
		e.join(cl, &cl.waiters[i], d)
		if len(d.flights) == e.MaxBatch || len(d.flights) > 0 && i == len(cl.waiters)-1 {
			go d.run(nil)
			d = nil
		}
	}
}

// join answers w, or adds it to its key's flight. A new flight goes to d.
func (e *Engine[K, V]) join(cl *call[K, V], w *waiter[K, V], d *driver[K, V]) {
	n, err := e.nameOf(w.key)
	if err == nil {
		err = cl.ctx.Err()
	}
	s := e.shardOf(n.id)
	s.Lock()
	defer s.Unlock()
	// A flight may have ended between the caller's miss and this lock.
	now := cl.Arrived
	node := e.nodeLocked(n.id, e.copyOf(n.key, n.id), now)
	cp := e.copyIn(node.Copy.Copy)
	verified := e.verified(cp, now) && !cl.Strict
	storeIsNoHelp := verified || e.Link == nil
	switch {
	case node.Closed:
		w.Answer.Err = ErrClosed
	case err != nil:
		w.Answer.Err = err
	case verified && cl.Accepts(node.Copy, now):
		w.Answer = flight.Serve(node.Copy, flight.FromCopy, now)
	case storeIsNoHelp && cl.Purpose == flight.Peeking:
	case storeIsNoHelp && node.Backoff.InForce(now) != nil:
		w.Answer.Err = node.Backoff.Err
	default:
		f := e.flightLocked(n, cl.handover, d)
		f.hot = f.hot || cp != nil && cp.InDemand()
		e.addLocked(f, w, now)
		return
	}
	cl.countAnswer()
}

func (e *Engine[K, V]) addLocked(f *keyFlight[K, V], w *waiter[K, V], now time.Duration) {
	cl := e.callOf(&w.Waiter)
	w.flight = f
	f.enlistLocked(cl, f.load.Load(), 1)
	f.enlistLocked(cl, f.bypass, 1)
	e.tellLocked(f, flight.Joined{Waiter: &w.Waiter}, now)
}

// enlistLocked tells the guard that cl is waiting for j, which may be nil. joining is 1 if
// cl is not yet among the waiters.
func (f *keyFlight[K, V]) enlistLocked(cl *call[K, V], j *job.Job, joining int) {
	if j == nil || cl.Purpose != flight.Reading {
		return
	}
	demand := len(f.Waiters()) + joining
	if f.hot {
		demand++
	}
	j.Ticket.Join(cl.deadline, demand)
}

// dismissLocked lets the caller of w, which has its answer, go on.
func (e *Engine[K, V]) dismissLocked(f *keyFlight[K, V], w *flight.Waiter, gaveUp bool) {
	cl := e.callOf(w)
	for _, j := range [...]*job.Job{f.load.Load(), f.bypass} {
		if j != nil && w.Purpose == flight.Reading {
			w.Answer.Shed = j.Ticket.Leave(gaveUp) || w.Answer.Shed
		}
	}
	w.Call = nil
	cl.countAnswer()
}

// withWaiting calls act with the shard locked, unless w has been answered.
func (e *Engine[K, V]) withWaiting(w *waiter[K, V], act func(*keyFlight[K, V])) {
	if f := w.flight; f != nil {
		f.shard.Lock()
		defer f.shard.Unlock()
		if w.Call != nil {
			act(f)
		}
	}
}

// leave takes w from its flight, unless that has answered first.
func (e *Engine[K, V]) leave(w *waiter[K, V], how flight.Left) {
	how.Waiter = &w.Waiter
	e.withWaiting(w, func(f *keyFlight[K, V]) { e.tellLocked(f, how, e.Now()) })
}

// dropLeaversLocked removes the callers whose contexts have ended. Otherwise a load that
// one of them has withdrawn would be planned for that same caller, again and again.
func (e *Engine[K, V]) dropLeaversLocked(f *keyFlight[K, V], now time.Duration) {
	for i := len(f.Waiters()) - 1; i >= 0; i-- {
		w := f.Waiters()[i]
		if err := e.callOf(w).ctx.Err(); err != nil {
			e.tellLocked(f, flight.Left{Waiter: w, Answer: flight.Answer{Err: err}}, now)
		}
	}
}
