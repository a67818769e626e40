package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/freshness"
)

// A driver does the work of up to MaxBatch flights that started together: those of one
// call, be it a read, a batch or a warm-up, or refreshes that fell due at once. What they
// ask for at the same time goes into one exchange with the store, or one call of LoadMany.
//
// It has no goroutine of its own. Whichever finishes a task, or is started by the timer or
// by wake, runs the loop. So a miss takes one goroutine, and a wait takes none.
type driver[K comparable, V any] struct {
	engine *Engine[K, V]
	// turn names the driver to a Script, if there is one.
	turn string
	// awake means that a poll is sure to come, so wake need not start one.
	awake atomic.Bool

	// mu also keeps a poll from seeing half of a batch's replies, and splitting the batch.
	mu      sync.Mutex
	flights []*keyFlight[K, V]
	timer   *time.Timer
	tasks   []task // of the poll under way

	// These save allocations.
	first     keyFlight[K, V]
	oneFlight [1]*keyFlight[K, V]
	oneTask   [1]task
}

// A task may block. It ends by stepping its flights.
type task interface{ perform() }

// newDriver returns a driver that takes flights until run is first called.
func (e *Engine[K, V]) newDriver() *driver[K, V] {
	d := &driver[K, V]{engine: e}
	d.flights, d.tasks = d.oneFlight[:0], d.oneTask[:0]
	d.awake.Store(true)
	return d
}

func (d *driver[K, V]) wake() {
	if d.awake.CompareAndSwap(false, true) {
		go d.run(nil)
	}
}

// run performs t, which may be nil, and then tasks for as long as the flights have any.
func (d *driver[K, V]) run(t task) {
	growStack()
	if t == nil {
		t = d.poll()
	}
	for ; t != nil; t = d.poll() {
		t.perform()
	}
}

// poll finds the work that is due, and sets the timer for the rest. It returns one task, if
// there is any, and starts a goroutine for each of the others.
func (d *driver[K, V]) poll() (first task) {
	e := d.engine
	if e.script.AwaitTurn != nil {
		e.script.AwaitTurn(d.turn)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.awake.Store(false)
	now, wakeAt := e.Now(), freshness.Never
	var x *exchange[K, V]
	d.flights = slices.DeleteFunc(d.flights, func(f *keyFlight[K, V]) bool {
		f.shard.Lock()
		defer f.shard.Unlock()
		if f.State() == flight.Done {
			return true
		}
		out := e.stepLocked(f, flight.Polled{}, now)
		if out.Ask {
			if x == nil {
				x = e.newExchange(d)
				d.tasks = append(d.tasks, x)
			}
			x.addLocked(f, &out.Request)
		}
		if out.Load {
			d.planLocked(f, out, false)
		}
		if out.Bypass {
			d.planLocked(f, out, true)
		}
		wakeAt = min(wakeAt, out.WakeAt)
		return out.Done
	})

	d.setTimerLocked(wakeAt, now)
	for _, t := range d.tasks {
		if first == nil {
			first = t
		} else {
			go d.run(t)
		}
	}
	d.tasks = slices.Delete(d.tasks, 0, len(d.tasks))
	return first
}

func (d *driver[K, V]) setTimerLocked(at, now time.Duration) {
	switch {
	case at == freshness.Never && d.timer != nil:
		d.timer.Stop()
	case at == freshness.Never:
	case d.timer != nil:
		d.timer.Reset(at - now)
	default:
		d.timer = time.AfterFunc(at-now, func() { d.run(nil) })
	}
}

// growStack grows a new goroutine's stack while there is nothing on it to move. Left to
// grow in steps from deep in a load, it costs a third of a miss.
//
//go:noinline
func growStack() {
	var room [5 << 10]byte
	occupy(room[:])
}

//go:noinline
func occupy([]byte) {}
