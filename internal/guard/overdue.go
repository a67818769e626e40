package guard

import (
	"time"

	"github.com/corral/corral/internal/limit"
)

// A load is overdue when it has run for twice as long as its cache's slowest recent
// answer. Its query may be lost or slow by nature, or the origin may be overloaded.
//
// If later loads end in the usual time, the origin has room, so the overdue load is exempt
// from the limit and left to finish. If every running load is overdue there is nothing to
// compare with, so a few extra loads are let past the limit. An overdue load is cancelled
// only when its slot is still needed and no caller waits for it.
const (
	minOverdueAfter = 250 * time.Millisecond
	// maxExtras bounds the extra loads in one stall, and maxLeftRunning the overdue
	// loads that are left to finish while others are queued.
	maxExtras, maxLeftRunning = 32, 32
	sweepInterval             = 25 * time.Millisecond
	// longStall is how long a stall must last before it can open the breaker. Locks
	// and failovers stall a database for seconds, and opening sooner would fail callers
	// who could have waited.
	longStall = 5 * time.Second
)

func (c *Client) overdueAfter() time.Duration { return max(2*c.slowest, minOverdueAfter) }

// A stall is a time in which loads are overdue and none has succeeded.
type stall struct {
	active bool
	since  time.Duration
	// losses counts the loads that were refused or cancelled in it.
	losses, extras               int
	nextExtras, nextForcedCancel time.Duration
}

// sweep marks and cancels overdue loads, and times out witnesses. It has no goroutine:
// each load that comes or goes calls it, and so does the timer while any is queued.
func (g *Guard) sweep(now time.Duration) {
	if now < g.nextSweep {
		return
	}
	g.nextSweep = now + sweepInterval
	if latest := g.slots.Back(); latest != nil {
		g.maybeStartTrial(latest.Value.(*slot).owner.client.usual())
	}
	var overdue []*slot
	outliers := 0
	for e := g.slots.Front(); e != nil; e = e.Next() {
		s := e.Value.(*slot)
		age := now - s.owner.began
		if s.owner.paused() {
			age = s.owner.pausedAt - s.owner.began
		}
		if g.meter.Overdue(s.mark, &s.lane.kind, age) {
			g.measure(s, now, limit.Overdue)
		}
		if !s.overdue && age >= s.owner.client.overdueAfter() {
			s.overdue = true
			g.overdue++
			if !g.stall.active {
				g.stall = stall{active: true, since: now}
			}
		}
		if s.overdue && g.promptBegan > s.owner.began+minOverdueAfter/2 {
			outliers++
		}
		if s.overdue && !s.cancelled && !s.owner.released {
			overdue = append(overdue, s)
		}
	}
	g.exempt = max(g.exempt, outliers)
	g.timeOutWitnesses(now)
	g.admitExtras(now)
	if len(overdue) > 0 {
		g.reclaim(overdue, now)
	}
}

// admitExtras lets loads past the limit when all that are running are overdue. While
// no caller has been lost the origin may only be slow, so their number doubles each
// time. After that it may be overloaded, and each would make it worse, so they go one
// at a time, at doubling intervals.
func (g *Guard) admitExtras(now time.Duration) {
	s := &g.stall
	if g.queue.len == 0 || !s.active || g.overdue < g.slots.Len() || now < s.nextExtras || s.extras >= maxExtras {
		return
	}
	extras, pause := 1, max(now-s.since, minOverdueAfter)
	if !g.lostCaller {
		extras, pause = max(s.extras, 1), minOverdueAfter
	}
	s.extras, s.nextExtras = s.extras+extras, now+pause
	// The limit may have been cut below the number that are running.
	g.exempt = max(g.exempt, g.overdue-g.adaptive.Slots()) + extras
}

// reclaim cancels those of the overdue loads whose slots are needed, youngest first.
// The oldest is spared: if the origin has only become slow, that load will show it,
// and the later ones will not be overdue.
func (g *Guard) reclaim(overdue []*slot, now time.Duration) {
	atCeiling := overdue[len(overdue)-1].owner.client.atCeiling()
	var needed int
	switch {
	case g.queue.len == 0:
	case atCeiling:
		needed = g.queue.len
	case g.stall.active && now-g.stall.since >= minOverdueAfter/2:
		needed = g.overdue - min(g.exempt, maxLeftRunning)
	default:
		needed = g.overdue - maxLeftRunning
	}
	// If every running load has a caller, cancel one anyway, or no probe or witness could start.
	full := g.working() >= g.adaptive.Slots() || atCeiling
	force := full && g.queue.len > 0 && now >= g.stall.nextForcedCancel
	for i := len(overdue) - 1; i > 0; i-- {
		s := overdue[i]
		switch b := s.owner.client.breaker; {
		case s.owner.callers == 0 && (needed > 0 || b.open):
			g.cancel(s, ErrUnwanted, now)
		case s.probe && b.open, force && b.openOrChecking():
			g.stall.nextForcedCancel = now + g.limits.BreakerCooldown
			g.cancel(s, errHanging, now)
		default:
			continue
		}
		needed, force = needed-1, false
	}
	// With one slot, sparing the oldest would block every load. Give the next twice as long.
	if s := overdue[0]; g.adaptive.Ceiling == 1 && needed > 0 && s.owner.callers == 0 {
		s.owner.client.slowest = now - s.owner.began
		g.cancel(s, ErrUnwanted, now)
	}
}

func (g *Guard) cancel(s *slot, cause error, now time.Duration) {
	s.cancelled = true
	s.owner.load.Cancel(cause)
	g.measure(s, now, limit.Cancelled)
	g.noteLoss(s.owner.client, now)
}

// noteLoss counts a load that was refused or cancelled. Many in a long stall start a
// check of the origin, since loads that only hang never report a failure.
func (g *Guard) noteLoss(c *Client, now time.Duration) {
	if !g.stall.active {
		return
	}
	g.stall.losses++
	if g.stall.losses >= g.limits.BreakerFailures && now-g.stall.since >= longStall {
		g.checkOrigin(c, true, now)
	}
}
