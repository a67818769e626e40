// Package flight decides what a node does about one key that its copies cannot
// answer. A Flight is a state machine: Step takes an event and returns effects. It has
// no lock, clock, I/O or user code; package engine supplies those.
//
//	         ┌─────────── callers are left ────────────┐
//	         ▼                                         │
//	──▶ Looking ── lease won ──▶ Ready ──▶ Loading ──▶ Storing
//	     │   ▲     or no store                         │
//	     ▼   │ a push, or the lease's end              ▼
//	    Waiting ────── nobody is left ──────────────▶ Done
//
// Any reply from the store may answer callers, and Looking also ends in Done. At most
// one request is out at a time. Beside the states, one bypass may be running: a load
// without the lease, for callers who cannot wait for a slow store (slow.go).
//
// A flight numbers its events in the order of Step. "Did this caller join before that
// request was sent?" and "was the key written since?" compare two such numbers.
package flight

import (
	"time"

	"github.com/corral/corral/internal/freshness"
)

// Config is what the flights of one cache have in common.
type Config struct {
	// The cache has a store, keeps copies, and has a loader of its own.
	HasStore, KeepsCopies, HasLoader bool
	// MayRevalidate means that a value can have a stale-while-revalidate window.
	MayRevalidate bool
	// Lease is how long a lease lasts. A shared lease fences writes, but does not
	// keep other nodes from loading.
	Lease       time.Duration
	SharedLease bool
}

// A State is where a flight is in the diagram above.
type State uint8

// The states.
const (
	Looking State = iota // asking the store for a value or the lease
	Waiting              // for another node's load
	Ready                // to load, with the lease if the store gave one
	Loading              // queued at the origin, or running
	Storing              // giving the store the result, which frees the lease
	Done
)

// A tick is the number of an event in one flight, from 1.
type tick uint64

// An errand is a reason to load when no caller is waiting.
type errand uint8

const (
	noErrand errand = iota
	refresh         // the value is in use, and about to expire or stale
	backfill        // the callers could not wait for the lease, and the cache has yet to be filled
)

// A Flight lasts until nobody wants its key, which may take several looks at the
// store and several loads. It is not safe for concurrent use.
type Flight struct {
	config *Config
	state  State
	// due is when the state times out: Waiting looks again, Loading renews the lease,
	// and Storing answers without the store.
	due       time.Duration
	waiters   []*Waiter
	oneWaiter [1]*Waiter // saves an allocation
	errand    errand
	// old is the value that the flight is replacing.
	old Value
	// token names the next load, both as a lease and as an entry.
	token uint64

	clock   clock
	request request
	seen    seen
	load    load
	bypass  bypass
}

// A clock orders a flight's events.
type clock struct {
	now  time.Duration
	tick tick
	// written is this node's last write of the key. changed is that, or the last push.
	written, changed tick
}

// Init readies a zero Flight. seed must be random: it keeps tokens apart in the fleet.
func (f *Flight) Init(config *Config, seed uint64) {
	f.config, f.token = config, seed|1
	f.waiters = f.oneWaiter[:0]
}

// State returns the flight's state.
func (f *Flight) State() State { return f.state }

// Old returns the value that the flight is replacing, if it knows of one. This node
// has not written the key since, but a tag may have invalidated it.
func (f *Flight) Old() Value { return f.old }

// A step is a flight while it handles one event.
type step struct {
	*Flight
	node *Node
	out  *Effects
}

// Step applies an event, and replaces out with its effects.
func (f *Flight) Step(node *Node, event Event, out *Effects) {
	*out = Effects{Answered: out.Answered[:0], WakeAt: freshness.Never}
	if f.state == Done {
		return
	}
	// The engine reads the time once for a whole batch, so it can lag an earlier event's.
	f.clock.now, f.clock.tick = max(f.clock.now, node.Now), f.clock.tick+1
	s := step{f, node, out}
	switch e := event.(type) {
	case Joined:
		s.join(e.Waiter)
	case Left:
		s.dismiss(e.Waiter, e.Answer)
		if e.StillWanted {
			s.wantBackfill()
		}
	case Hurried:
		s.hurry(e)
	case RefreshDue:
		s.errand, s.seen.reject = refresh, e.Entry
	case WitnessWanted:
		s.bypass.state, s.bypass.witness = max(s.bypass.state, bypassWanted), true
	case Changed:
		s.change(e)
	case Closed:
		s.answer(func(*Waiter) (Answer, bool) { return Answer{Err: e.Err}, true })
	case Polled:
		s.poll()
	case Replied:
		s.reply(&e)
	case LoadBegan:
		s.begin(e)
	case LoadEnded:
		s.end(e)
	}
	if s.state <= Waiting && !s.wanted() && !s.request.out && s.bypass.state == noBypass {
		s.state, out.Done = Done, true
	}
	out.WakeAt = s.wakeAt()
}

// wanted reports whether there is any reason to go on.
func (s step) wanted() bool {
	return len(s.waiters) > 0 || s.errand != noErrand && !s.node.Closed
}

func (s step) change(e Changed) {
	if e.Failover {
		s.seen.failedOver = s.clock.tick
	}
	if e.By != Unknown {
		s.clock.changed = s.clock.tick
	}
	if e.By == ThisNode {
		s.clock.written, s.old = s.clock.tick, Value{}
	}
	s.recheck()
}

// recheck notes that the store may have something that the last request did not get.
func (s step) recheck() { s.request.outdated, s.load.watched = s.config.HasStore, false }

// poll starts the work that is due. Only Polled does, so that the engine can gather
// the requests and loads of many flights into batches.
func (s step) poll() {
	if s.bypass.state == bypassWanted {
		s.startBypass()
	}
	timedOut := s.clock.now >= s.due
	if s.state == Storing && timedOut {
		s.due = freshness.Never
		s.answer(func(w *Waiter) (Answer, bool) { return s.earlyAnswer(w, s.load.result, s.load.began) })
	}
	switch {
	case s.request.out:
	case s.state == Looking, s.state == Waiting && (timedOut || s.request.outdated):
		s.look()
	case s.awaitsLoader():
		s.renewOrReread(timedOut)
	}
	if s.state == Ready && !s.awaitsLoader() {
		s.startLoad()
	}
	if s.state == Storing && !s.request.out {
		s.store()
	}
}

// awaitsLoader reports whether the load is under way, or cannot start because the only
// loader is a caller's own and the bypass is running it.
func (s step) awaitsLoader() bool {
	return s.state == Loading || s.state == Ready && s.bypass.state == bypassRunning && !s.config.HasLoader
}

// wakeAt returns when poll will next have something to do.
func (s step) wakeAt() time.Duration {
	switch {
	case s.bypass.state == bypassWanted, s.state == Ready && !s.awaitsLoader():
		return 0
	case s.request.out && s.state == Storing:
		return s.due
	case s.request.out, s.state == Done, s.state == Looking && !s.wanted():
		return freshness.Never
	case (s.state == Waiting || s.awaitsLoader()) && !s.request.outdated:
		return s.due
	}
	return 0
}
