package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/freshness"
	"github.com/corral/corral/internal/guard"
	"github.com/corral/corral/internal/job"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/internal/values"
	"github.com/corral/corral/store"
)

// A load is one call of a loader, for one or more flights. The loader may never return,
// so a timer abandons the load at Timeout or Close.
type load[K comparable, V any] struct {
	job.Job
	plan[K, V]
	driver *driver[K, V]
	keys   []loadKey[K, V]
	oneKey [1]loadKey[K, V] // saves an allocation
	// initiator is the call that the load is made for, if any. background means that no reader
	// was waiting when it was planned.
	initiator  *call[K, V]
	background bool
	handover   *handover

	// The rest is set just before the loader is called.
	called bool
	began  time.Duration
	// version and stamp are the tag log's position then.
	version uint64
	stamp   store.Stamp
	// previous is the value for Reload.
	previous *local.Copy[K, V]
	observed func(error)
	// inWindow means that it began within Config.Lag of an invalidation of one of its values.
	inWindow bool
	// ended is set by whichever comes first: the loader's return, or the timer.
	ended atomic.Bool
}

type loadKey[K comparable, V any] struct {
	flight      *keyFlight[K, V]
	initiator   *flight.Waiter
	id          uint64 // of the entry to be
	placeholder *placeholder
	window      time.Duration // see windowLocked
}

func (l *load[K, V]) perform() {
	d := l.driver
	var results []flight.Result
	err := l.admit()
	defer func() {
		if results == nil && err == nil { // the loader has panicked or called runtime.Goexit
			err = d.engine.Log.Panicked(recover())
			defer d.wake() // after Goexit, this goroutine does not return to the loop
		}
		if l.ended.Swap(true) {
			l.countAbandoned(-1)
			l.Ticket.Release()
			return
		}
		l.report(err)
		l.Ticket.Release()
		l.end(results, err)
	}()
	if err != nil {
		return
	}
	ctx := l.begin()
	defer l.Returned()
	results, err = l.call(ctx)
	// The tags of what the loader returned may show that JustWritten should have been true.
	if err == nil && l.inWindow && l.SetJustWritten() {
		results = nil // or a panic would leave them in force
		results, err = l.call(ctx)
	}
	if cause := l.Cause(); err != nil && cause != nil { // a loader that succeeds all the same counts
		err = cause
	}
}

// begin starts the clock, and returns the loader's context.
func (l *load[K, V]) begin() context.Context {
	e := l.driver.engine
	l.called, l.began = true, e.Now()
	l.Start(l.handover.values, e.start.Add(l.began+e.Timeout))
	var ctx context.Context = &l.Job
	if e.Observer != nil {
		e.Log.Shield(func() { ctx, l.observed = e.Observer.StartLoad(ctx, e.Name, len(l.keys), l.background) })
	}
	l.version, l.stamp = e.View.Position()
	l.eachFlight(func(i int, f *keyFlight[K, V]) {
		if e.Lag > 0 {
			if l.keys[i].window = e.windowLocked(f, l.bypass); l.began < l.keys[i].window {
				l.SetJustWritten()
			}
		}
		e.stepLocked(f, flight.LoadBegan{Bypass: l.bypass}, l.began)
		if e.Reload != nil {
			// Taken only now, since it may have been invalidated during the wait for a slot.
			l.previous = e.ifValid(e.copyIn(f.Old().Copy))
		}
	})
	l.AbandonAfter(e.Timeout, l.abandon)
	if e.closed.Load() {
		l.AbandonNow() // Close may have looked just before the timer was there
	}
	return ctx
}

// eachFlight calls visit with each flight's shard locked.
func (l *load[K, V]) eachFlight(visit func(i int, f *keyFlight[K, V])) {
	for i, k := range l.keys {
		k.flight.shard.Lock()
		visit(i, k.flight)
		k.flight.shard.Unlock()
	}
}

// call runs the loader, and the rest of the user's code that its values need.
func (l *load[K, V]) call(ctx context.Context) ([]flight.Result, error) {
	e := l.driver.engine
	var one V
	var many map[K]V
	var err error
	key, batch := l.keys[0].flight.key, false
	switch old := l.previous; {
	case l.own != nil:
		one, err = l.own.Run(ctx)
	case len(l.keys) > 1 || e.Load == nil:
		keys := make([]K, len(l.keys))
		for i, k := range l.keys {
			keys[i] = k.flight.key
		}
		batch = true
		many, err = e.LoadMany(ctx, keys)
	case old != nil && !old.Terms.Absent && old.Within(old.Terms.Keep(), l.began):
		one, err = e.Reload(ctx, key, old.Value)
	default:
		one, err = e.Load(ctx, key)
	}
	if guard.Refused(err) { // another cache's, which this load must not be taken to have had
		return nil, fmt.Errorf("%w", err)
	}
	absence := e.Values.Absences.Of(err)
	if absence == nil {
		return nil, err
	} else if err != nil && len(l.keys) > 1 {
		// Not wrapped, or callers would take it for the absence of their keys.
		return nil, fmt.Errorf("corral: LoadMany must leave absent keys out, but failed a batch with: %s", fmt.Sprint(err))
	}

	now, inputs, strays := e.Now(), l.Inputs(), err == nil && l.hasStrays(many)
	birth := values.Birth{Life: freshness.Life{Loaded: now, Delta: now - l.began}, Stale: inputs.Fitness == flight.Stale}
	results := make([]flight.Result, len(l.keys))
	for i, k := range l.keys {
		found := err == nil
		birth.Draw, birth.Until = e.script.Draw(), l.keepUntil(k, inputs.Expiry)
		if batch && found {
			one, found = many[k.flight.key]
		}
		switch {
		case found:
			results[i] = l.loaded(k, e.Values.Build(k.flight.key, one, birth), inputs.Fitness)
		case strays:
			e.Log.StrayKeys()
			results[i] = l.failed(errStrays)
		default:
			results[i] = l.loaded(k, e.Values.BuildAbsence(k.flight.key, absence, birth), inputs.Fitness)
		}
	}
	return results, nil
}

var errStrays = errors.New("corral: LoadMany left this key out and returned keys that it was not asked for; " +
	"it must return each key exactly as given, not as the database spells it")

// hasStrays reports whether rows has keys that the load did not ask for.
func (l *load[K, V]) hasStrays(rows map[K]V) bool {
	asked := 0
	for _, k := range l.keys {
		if _, ok := rows[k.flight.key]; ok {
			asked++
		}
	}
	return asked < len(rows)
}

func (l *load[K, V]) loaded(k loadKey[K, V], b values.Built[K, V], fitness flight.Fitness) flight.Result {
	e := l.driver.engine
	e.keepThroughHold(&b)
	b.Entry.ID, b.Entry.Stamp, b.Copy.Version = k.id, l.stamp, l.version
	if b.Unstorable != nil {
		e.Counters.Unstorable.Add(1)
		e.Log.Unstorable(b.Unstorable.Reason)
		// Reuse the placeholder. A new one would invalidate the other nodes' copies, and their reloads ours.
		if p := k.placeholder; p != nil && p.expires > b.Copy.Loaded && e.View.Admits(p.Stamp, b.Copy.Terms) {
			b.Entry = p.Entry
		}
	}
	b.Copy.ID = b.Entry.ID
	if b.Copy.Terms.Provisional && b.Copy.Expires <= b.Copy.Loaded { // callers who came after the window must not have it
		fitness = max(fitness, flight.Uncacheable)
	}
	return flight.Result{Value: e.valueOf(b.Copy), Entry: b.Entry, Fitness: fitness}
}

func (l *load[K, V]) failed(err error) flight.Result {
	r := flight.Result{Outcome: flight.Failed, Err: err}
	switch {
	case errors.Is(err, guard.ErrUnwanted):
		r.Outcome = flight.Withdrawn
	case guard.Refused(err) || l.driver.engine.closed.Load():
		r.Outcome = flight.Refused
	case len(l.keys) == 1:
	case errors.Is(err, errStrays) || errors.Is(err, context.DeadlineExceeded):
		r.Outcome = flight.BatchFailed
	default: // one bad key fails a whole query, and must not fail the others
		r.Outcome = flight.Divided
	}
	r.Entry.Data = payload.Failure(err)
	return r
}

// end gives the flights their results, or err if there are none.
func (l *load[K, V]) end(results []flight.Result, err error) {
	d, e := l.driver, l.driver.engine
	if results == nil {
		results = slices.Repeat([]flight.Result{l.failed(err)}, len(l.keys))
	}
	divided := results[0].Outcome == flight.Divided
	if divided && l.initiator != nil {
		l.initiator.batchFailure.CompareAndSwap(nil, new(err))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	now := e.Now()
	l.eachFlight(func(i int, f *keyFlight[K, V]) {
		r := &results[i]
		r.Initiator, r.Background, r.Version = l.keys[i].initiator, l.background, l.version
		if r.Outcome != flight.Loaded {
			r.Entry.ID = l.keys[i].id
		}
		if watcher := e.Watcher.Load(); watcher != nil && l.called {
			(*watcher)(KeyLoad[K, V]{f.text, (now - l.began) / time.Duration(len(l.keys)), r, f.held})
		}
		if divided {
			f.half = &results[2*i/len(results)]
		}
		if l.bypass {
			f.bypass = nil
		} else {
			f.load.Store(nil)
		}
		if r.Outcome == flight.Withdrawn {
			e.dropLeaversLocked(f, now)
		}
		e.stepLocked(f, flight.LoadEnded{Bypass: l.bypass, Result: r}, now)
	})
}
