package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/guard"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/internal/taglog"
)

// slowReply is the least that the store must take before a caller goes round it.
const slowReply = 25 * time.Millisecond

var (
	errSlow         = fmt.Errorf("corral: no answer within SoftTimeout: %w", context.DeadlineExceeded)
	errGaveUpQueued = errors.New("a caller gave up while its load waited for a turn")
)

// wait returns the time, once each of the call's waiters, which have joined their flights, has an answer.
func (e *Engine[K, V]) wait(cl *call[K, V]) (now time.Duration) {
	var err error
	defer func() { // whatever ends the wait, no flight may go on using the call
		if cl.unanswered.Load() > 0 {
			for w := range cl.joined {
				e.leave(w, flight.Left{Answer: flight.Answer{Err: err}})
			}
		}
		if cl.own != nil {
			cl.own.Revoke()
		}
		now = e.Now()
		if cl.Purpose == flight.Reading {
			e.Counters.Waits.Add(now - cl.Arrived)
		}
	}()
	var soft <-chan time.Time
	if cl.Purpose == flight.Reading && e.SoftTimeout > 0 {
		soft = time.After(e.SoftTimeout)
	}
	if cl.Purpose == flight.Reading && e.Observer != nil {
		end := e.Observer.StartWait(cl.ctx, e.Name, len(cl.waiters))
		defer func() { end(err) }()
	}
	if cl.Strict {
		cl.parent.Ticket.Pause()
		defer cl.parent.Ticket.Resume()
	}
	if cl.parent != nil && cl.Purpose != flight.Peeking {
		defer e.nest(cl)()
	}
	for hurry := e.timeToHurry(cl); ; {
		select {
		case <-cl.done:
			return
		case <-cl.ctx.Done():
			err = cl.ctx.Err()
			return
		case <-hurry:
			hurry = e.hurry(cl)
		case <-soft:
			for i := range cl.waiters {
				w := &cl.waiters[i]
				a := e.staleIfError(w, errSlow)
				if (a.Err == nil || e.Fallback != nil) && (cl.own == nil || cl.own.RevokeIfIdle()) {
					e.leave(w, flight.Left{Answer: a, StillWanted: true})
				}
			}
		}
	}
}

// patience returns how long cl was prepared to wait, and the time for one reply from which
// the store, and not another node's load, is taken to be what it is waiting for.
func (e *Engine[K, V]) patience(cl *call[K, V]) (patience, slowTrip time.Duration) {
	patience = cl.deadline.Sub(e.start) - cl.Arrived
	return patience, max(patience/8, slowReply)
}

// pace returns how long the loads that cl may need take, as a rule and at worst.
func (cl *call[K, V]) pace() (usual, slowest time.Duration) {
	for _, f := range cl.joined {
		return f.partition.Pace()
	}
	return 0, 0
}

// timeToHurry returns a channel that fires when cl has just time left for a load, or nil.
func (e *Engine[K, V]) timeToHurry(cl *call[K, V]) <-chan time.Time {
	if e.Link == nil || cl.Purpose != flight.Reading || cl.deadline.IsZero() {
		return nil
	}
	patience, slowTrip := e.patience(cl)
	reserve := patience / 2
	if _, slowest := cl.pace(); slowest > 0 {
		reserve = max(patience/4, slowest*5/4)
	}
	return time.After(max(patience-reserve, slowTrip))
}

// hurry tells cl's flights that its deadline is near, and returns when to tell them again.
func (e *Engine[K, V]) hurry(cl *call[K, V]) <-chan time.Time {
	_, slowTrip := e.patience(cl)
	usual, _ := cl.pace()
	var drivers []*driver[K, V]
	for i := range cl.waiters {
		w := &cl.waiters[i]
		e.withWaiting(w, func(f *keyFlight[K, V]) {
			j := f.load.Load()
			out := e.stepLocked(f, flight.Hurried{
				Waiter: &w.Waiter, SlowTrip: slowTrip, TimeToLoad: usual < time.Until(cl.deadline), LoadBlocked: j != nil && j.Ticket.Paused(),
			}, e.Now())
			if out.WakeAt == 0 || out.Done {
				drivers = append(drivers, f.driver)
			}
		})
	}
	for _, d := range drivers { // only now, so that the bypasses share a batch
		d.wake()
	}
	return time.After(slowTrip / 4)
}

// answerOrFallback returns w's answer or, in place of an error, the best thing permitted: a stale
// value, then Fallback's.
func (e *Engine[K, V]) answerOrFallback(cl *call[K, V], w *waiter[K, V]) flight.Answer {
	a := w.Answer
	if first := cl.batchFailure.Load(); first != nil && guard.Refused(a.Err) {
		a.Err = fmt.Errorf("%w (and then: %w)", *first, a.Err)
	}
	if cl.Purpose != flight.Reading || e.closed.Load() && errors.Is(a.Err, ErrClosed) {
		return a
	}
	if a.Shed {
		e.Counters.Shed.Add(1)
		if !errors.Is(a.Err, payload.ErrOverloaded) {
			e.Log.Shed(errGaveUpQueued)
		}
	}
	if a.Err == nil || errors.Is(cl.ctx.Err(), context.Canceled) {
		return a
	}
	if a = e.staleIfError(w, a.Err); a.Err == nil || e.Fallback == nil || cl.ctx.Err() != nil {
		return a
	}
	value, err := e.Fallback(cl.ctx, w.key, a.Err)
	cp := &local.Copy[K, V]{Value: value, Terms: &payload.Terms{}}
	cp.Loaded = e.Now()
	if err != nil {
		if cp.Terms = e.Values.Absences.Of(err); cp.Terms == nil {
			return flight.Answer{Err: fmt.Errorf("%w (and Fallback failed: %w)", a.Err, err)}
		}
	}
	return flight.Answer{Copy: cp, Source: flight.FromFallback}
}

// staleIfError returns the value that StaleIfError lets w have, or else err.
func (e *Engine[K, V]) staleIfError(w *waiter[K, V], err error) flight.Answer {
	cp, source := e.ifValid(e.copyOf(w.key, e.Keys.Hash(w.key))), flight.FromCopy
	if f := w.flight; cp == nil && f != nil {
		f.shard.Lock()
		cp, source = e.ifValid(e.copyIn(f.Old().Copy)), flight.FromStore
		f.shard.Unlock()
	}
	if cp == nil || cp.Terms.StaleIfError == 0 || !cp.Within(cp.Terms.StaleIfError, e.Now()) || cp.Loaded < w.Oldest || e.modeIs(taglog.Off) {
		return flight.Answer{Err: err}
	}
	return flight.Answer{Copy: cp, Source: source, Stale: true}
}
