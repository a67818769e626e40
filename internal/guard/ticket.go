package guard

import (
	"math/bits"
	"time"

	"github.com/corral/corral/internal/freshness"
	"github.com/corral/corral/internal/limit"
)

// A Class says what a load is for while no caller is waiting for it.
type Class uint8

// The classes.
const (
	Spare   Class = iota // nothing in particular: it starts if there is room, and never queues
	Refresh              // a copy that is being read
	Witness              // finding out whether the origin works
)

// A Ticket is one load's claim on a slot. Init comes first and Release last.
// Between them come Wait and, if that succeeds, Succeeded or Failed, unless the
// load's end says nothing about the origin.
type Ticket struct {
	client *Client
	load   Load
	// AwaitTurn, if set, is called with no lock held whenever Wait wakes up. It is for replay.Script.
	AwaitTurn func()

	// Guarded by client.guard.mu.
	class   Class
	callers int
	rank    int
	// abandoned means that a caller gave up because the load was slow, not the queue.
	abandoned bool
	// deadline is the latest of its callers', and patience is how long that caller
	// was prepared to wait.
	deadline, patience time.Duration

	place    place
	dequeued chan struct{} // closed when it leaves the queue
	refusal  error
	queuedAt time.Duration

	slot     *slot // nil without one
	own      slot
	began    time.Duration
	released bool
	loan
}

// A Load is what a Ticket is for.
type Load interface {
	// Cancel asks a running load to give up its slot. It must not block.
	Cancel(cause error)
}

// Init ties a zero Ticket to c.
func (t *Ticket) Init(c *Client, load Load) { t.client, t.load = c, load }

// Guard returns the Guard that t is tied to.
func (t *Ticket) Guard() *Guard { return t.client.guard }

func (t *Ticket) lock() *Guard {
	t.client.guard.mu.Lock()
	return t.client.guard
}

// Serve raises the ticket's class. It must come before Wait.
func (t *Ticket) Serve(class Class) {
	g := t.lock()
	defer g.mu.Unlock()
	t.class = max(t.class, class)
	if class == Witness {
		t.rank = witnessRank
	}
}

// Join counts a caller who will wait for the load until deadline, which is zero
// for no limit. demand is the number of callers, at least 1, that its key has.
func (t *Ticket) Join(deadline time.Time, demand int) {
	g := t.lock()
	defer g.mu.Unlock()
	t.callers++
	if t.slot != nil {
		return
	}
	if deadline.IsZero() {
		t.deadline = freshness.Never
	} else if at := deadline.Sub(g.start); at > t.deadline {
		t.deadline, t.patience = at, time.Until(deadline)
	}
	t.rank = max(t.rank, min(bits.Len(uint(demand))-1, witnessRank-1))
	t.requeue()
}

// Leave undoes a Join. If the caller gave up, Leave reports whether the queue is
// to blame: whether the load has spent longer in it than running.
func (t *Ticket) Leave(gaveUp bool) (queueToBlame bool) {
	g := t.lock()
	defer g.mu.Unlock()
	if gaveUp {
		queueToBlame = t.queued() || t.dequeued != nil && t.slot != nil && t.began-t.queuedAt > g.now()-t.began
		g.lostCaller, t.abandoned = true, !queueToBlame
	}
	if queueToBlame && t.lane().len > 0 {
		t.lane().newestFirst = true
	}
	t.callers--
	if t.callers == 0 && t.class == Spare && t.queued() {
		t.refuse(ErrUnwanted)
	}
	t.requeue()
	return queueToBlame
}

func (t *Ticket) lane() *lane {
	if t.callers > 0 || t.class == Witness {
		return &t.client.reads
	}
	return &t.client.refreshes
}

func (t *Ticket) queued() bool { return t.place.lane != nil }

// requeue moves a waiting ticket whose lane or rank has changed.
func (t *Ticket) requeue() {
	if g := t.Guard(); t.queued() && (t.place.lane != t.lane() || t.place.rank != t.rank) {
		if t.place.lane != t.lane() {
			t.queuedAt = g.now()
		}
		g.queue.remove(t)
		g.queue.add(t)
		g.dispatch(g.now())
	}
}

// Wait returns nil once the load may start, or else the reason why it may not.
// Closing giveUp ends the wait.
func (t *Ticket) Wait(giveUp <-chan struct{}) error {
	g := t.lock()
	defer g.mu.Unlock()
	if t.slot == nil {
		t.enter(g.now())
	}
	for t.queued() {
		expiry, reason := t.expiry()
		if wait := expiry - g.now(); wait <= 0 {
			t.shed(reason)
		} else if !t.sleep(wait, giveUp) && t.queued() {
			t.refuse(ErrUnwanted)
		}
	}
	if t.refusal == nil && t.slot != &t.own && g.rate != nil {
		// A borrower skipped occupy, which is where other loads pay the rate limit.
		t.dequeued = nil
		t.sleep(g.rate.Reserve().Delay(), giveUp)
	}
	return t.refusal
}

// sleep unlocks the guard until the ticket leaves the queue or wait has passed. It
// returns false if giveUp was closed.
func (t *Ticket) sleep(wait time.Duration, giveUp <-chan struct{}) bool {
	dequeued := t.dequeued
	t.Guard().mu.Unlock()
	defer t.lock()
	if t.AwaitTurn != nil {
		defer t.AwaitTurn()
	}
	select {
	case <-dequeued:
	case <-time.After(wait):
	case <-giveUp:
		return false
	}
	return true
}

// enter gives the ticket a slot, a place in the queue or a refusal.
func (t *Ticket) enter(now time.Duration) {
	g := t.Guard()
	g.sweep(now)
	g.recheckOrigin(t.client, now)
	switch {
	case t.callers == 0 && t.class == Spare && !g.hasSpareSlot(t.client, now):
		t.refusal = errBusy
		return
	case g.queue.len == 0 && g.obstacle(t.lane(), now) == nil:
		g.occupy(t, now)
		return
	case t.class == Witness:
	case t.client.breaker.refuses(now, g.queue):
		t.refusal = errBreaker
		return
	case g.queue.len >= g.limits.MaxQueue:
		loser := g.queue.toShed(t)
		loser.shed(errQueueFull)
		if loser == t {
			return
		}
	}
	t.dequeued, t.queuedAt = make(chan struct{}), now
	g.queue.add(t)
	g.dispatch(now)
}

// expiry returns when a waiting ticket is to be refused, and why.
func (t *Ticket) expiry() (time.Duration, error) {
	g := t.Guard()
	at, reason := t.queuedAt+g.limits.MaxWait, errWaitedLong
	if t.callers > 0 && t.class == Spare {
		// A load that is slower than its callers' patience still gets its chance,
		// in the first half of their wait. It will fill the cache for later ones.
		if lastStart := t.deadline - min(t.client.usual()*5/4, t.patience/2); lastStart < at {
			at, reason = lastStart, errTooLate
		}
	}
	if g.rate != nil && g.rate.Tokens() < 1 {
		reason = errRate
	}
	return at, reason
}

// shed refuses a load for want of a slot, and records the overload.
func (t *Ticket) shed(reason error) {
	g, l := t.Guard(), t.lane()
	l.newestFirst = l.len > 0
	g.lostCaller = true
	t.refuse(reason)
	g.noteLoss(t.client, g.now())
}

func (t *Ticket) refuse(reason error) {
	t.refusal = reason
	t.leaveQueue()
}

func (t *Ticket) take(s *slot, now time.Duration) {
	s.holders++
	t.slot, t.began = s, now
	t.leaveQueue()
}

func (t *Ticket) leaveQueue() {
	if t.queued() {
		t.Guard().queue.remove(t)
		close(t.dequeued)
	}
}

// Succeeded reports that the origin answered.
func (t *Ticket) Succeeded() {
	g := t.lock()
	defer g.mu.Unlock()
	outcome := limit.Succeeded
	if t.abandoned && t.callers == 0 && g.now()-t.began > t.patience {
		outcome = limit.Late
	}
	t.client.answeredIn(t.report(outcome))
	g.stall = stall{}
	t.client.breaker.succeeded(t.client)
}

// Failed reports that the load of the key with this hash, or of a batch that
// begins with it, failed. unreachable means that the error is the network's.
func (t *Ticket) Failed(key uint64, unreachable bool) {
	g := t.lock()
	defer g.mu.Unlock()
	if took := t.report(limit.Failed); !unreachable {
		t.client.answeredIn(took)
	}
	g.noteFailure(t, key, unreachable)
}

func (t *Ticket) report(outcome limit.Outcome) (took time.Duration) {
	g := t.Guard()
	now := g.now()
	if t.slot == &t.own {
		g.measure(t.slot, now, outcome)
	}
	return now - t.began
}

// Release gives up the slot, if the ticket has one.
func (t *Ticket) Release() {
	g := t.lock()
	defer g.mu.Unlock()
	t.released = true
	if t.own.mark != 0 { // it has reported neither success nor failure
		t.report(limit.Excused)
	}
	t.endLoans()
	if s := t.slot; s != nil {
		s.holders--
		if s.holders == 0 {
			g.vacate(s, g.now())
		}
	}
}
