package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/guard"
	"github.com/corral/corral/internal/job"
	"github.com/corral/corral/internal/payload"
)

// This file has a load's dealings with the guard of its origin.

// admit waits for a slot.
func (l *load[K, V]) admit() error {
	e := l.driver.engine
	if l.refusal != nil {
		return l.refusal
	}
	if e.script.AwaitTurn != nil {
		l.Ticket.AwaitTurn = func() { e.AwaitTurn(fmt.Sprint("queue ", l.bypass), l.keys[0].flight.key) }
		l.Ticket.AwaitTurn()
	}
	err := l.Ticket.Wait(e.Life.Done())
	if e.closed.Load() {
		return ErrClosed
	}
	return err
}

// abandon ends a load whose loader has not returned. The loader keeps its slot until it does.
func (l *load[K, V]) abandon() {
	err, e := ErrClosed, l.driver.engine
	e.AwaitTurn("abandon ", l.keys[0].flight.key)
	if l.ended.Swap(true) {
		return
	}
	if !e.closed.Load() {
		err = fmt.Errorf("corral: load did not end within %v: %w", e.Timeout, context.DeadlineExceeded)
	}
	l.countAbandoned(+1)
	l.report(err)
	l.end(nil, err)
	l.driver.run(nil)
}

func (l *load[K, V]) countAbandoned(change int) {
	l.eachFlight(func(_ int, f *keyFlight[K, V]) {
		s := f.shard
		put(&s.abandoned, f.id, s.abandoned[f.id]+change)
		if s.abandoned[f.id] == 0 {
			delete(s.abandoned, f.id)
		}
	})
}

// report tells the guard, the Observer, the log and the counters how the load went.
func (l *load[K, V]) report(err error) {
	e, first := l.driver.engine, l.keys[0].flight
	if !l.called {
		if guard.Refused(err) && !l.background {
			e.Log.Shed(err)
			e.Log.Breaker(true, e.Guard)
		}
		return
	}
	l.Cancel(nil)
	e.Loads.Add(e.Now() - l.began)
	if l.background {
		e.Loads.Refreshes.Add(1)
	}
	if l.observed != nil {
		e.Log.Shield(func() { l.observed(err) })
	}
	switch {
	case err == nil:
		first.partition.Witnesses.Add(first.key, l.handover)
		l.Ticket.Succeeded()
	case errors.Is(err, guard.ErrUnwanted) || e.closed.Load():
	case errors.Is(err, payload.ErrOverloaded) || errors.Is(err, job.ErrCycle): // cancelled as hung, or from a nested read
		e.Loads.Errors.Add(1)
	default:
		e.Loads.Errors.Add(1)
		isDown := false
		e.Log.Shield(func() { isDown = guard.Unreachable(err) }) // the methods of a nil pointer may panic
		l.Ticket.Failed(first.id, isDown)
	}
	e.Log.Breaker(err != nil, e.Guard)
}

// callWitness has a good key loaded as a bypass, if it can. The guard calls it with its lock
// held, so the work is done on another goroutine.
func (e *Engine[K, V]) callWitness(p *guard.Partition[K, *handover], key K, trigger *handover) bool {
	if !e.Flights.HasLoader || e.closed.Load() {
		return false
	}
	go func() {
		n, err := e.nameOf(key)
		n.partition = p // its breaker is waiting, even if the key has since gone to another
		d, s := e.newDriver(), e.shardOf(n.id)
		defer d.run(nil)
		s.Lock()
		defer s.Unlock()
		if err == nil && !e.closed.Load() {
			e.tellLocked(e.flightLocked(n, trigger, d), flight.WitnessWanted{}, e.Now())
		}
	}()
	return true
}
