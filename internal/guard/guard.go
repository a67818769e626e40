// Package guard decides which of a node's loads reach an origin, and when.
//
//	ticket.go      one load's way through: wait, run, report, release
//	guard.go       the slots, and who gets the next
//	queue.go       the order of the loads that wait
//	overdue.go     what becomes of loads that do not end
//	breaker.go     telling a failing origin from failing keys
//	witness.go     the good keys by which it does so
//	partition.go   keys that may fail while the rest are well
//	loan.go        loads that wait for other loads
//	fleet.go       this node's share of a fleet's ceiling
//
// One mutex guards the slots, the queue and the breakers. Callers may hold locks of their own,
// since a Guard calls back only functions that take none.
package guard

import (
	"container/list"
	"math"
	"math/bits"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/corral/corral/internal/limit"
)

// Limits are the fields of corral.OriginConfig, with their defaults applied.
type Limits struct {
	// The limit on running loads begins at FirstLoads, and never passes MaxLoads.
	FirstLoads, MaxLoads int
	MaxQueue             int
	MaxWait              time.Duration
	Rate                 float64
	BreakerFailures      int
	BreakerCooldown      time.Duration
}

// A Guard hands out slots. It is safe for concurrent use.
type Guard struct {
	limits Limits
	rate   *rate.Limiter // nil for no limit
	start  time.Time     // every time.Duration that names a moment counts from here

	mu       sync.Mutex
	adaptive limit.State
	meter    limit.Meter
	shares   map[*Fleet]int
	// breaker is that of all clients but partitions. checking lists the breakers that may have
	// witnesses under way, and lastOpened is the last to open or to let a probe through.
	breaker    breaker
	checking   []*breaker
	lastOpened *breaker
	queue      queue
	slots      list.List // of *slot, oldest first
	// background and overdue count the slots of those kinds.
	background, overdue int
	// exempt is how many overdue loads do not count against the limit: see overdue.go.
	exempt int
	// promptBegan is the latest start of a load that then ended in about the usual time.
	promptBegan time.Duration
	stall       stall
	nextSweep   time.Duration
	// lostCaller means that a caller gave up or was refused in this period of maybeStartTrial.
	lostCaller  bool
	periodBegan time.Time
	// timer runs dispatch while loads are waiting.
	timer *time.Timer
}

// New returns a Guard that enforces limits.
func New(limits Limits) *Guard {
	first := float64(limits.FirstLoads)
	g := &Guard{limits: limits, start: time.Now(), adaptive: limit.State{Limit: first, Rest: first, Ceiling: float64(limits.MaxLoads)}}
	g.lastOpened, g.shares = &g.breaker, map[*Fleet]int{}
	if limits.FirstLoads == limits.MaxLoads {
		g.adaptive.Phase = limit.Steady
	}
	if limits.Rate > 0 {
		g.rate = rate.NewLimiter(rate.Limit(limits.Rate), int(math.Ceil(limits.Rate/10)))
	}
	return g
}

func (g *Guard) now() time.Duration { return time.Since(g.start) }

// State is a snapshot of a Guard.
type State struct {
	Running, Queued, Limit int
	Breaker                string
}

// State returns a snapshot.
func (g *Guard) State() State {
	g.mu.Lock()
	defer g.mu.Unlock()
	b, now := g.lastOpened, g.now()
	if !b.open || now > b.nextProbe+partitionLife { // a partition that nobody reads can never close
		b = &g.breaker
	}
	return State{g.slots.Len(), g.queue.len, g.adaptive.Slots(), b.state(now)}
}

// setCeiling makes share the most slots that f allows, or with 0 lets it allow any.
func (g *Guard) setCeiling(f *Fleet, share int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shares[f] = share
	if share == 0 {
		delete(g.shares, f)
	}
	ceiling := g.limits.MaxLoads
	for _, share := range g.shares {
		ceiling = min(ceiling, share)
	}
	g.adaptive = g.adaptive.Capped(float64(ceiling))
	g.dispatch(g.now())
}

// A Client is one cache's share of a Guard.
type Client struct {
	guard *Guard
	// witness starts a load of a key that is known to be good, with a ticket of
	// class Witness, and reports whether it has such a key.
	witness func() bool

	// Guarded by guard.mu.
	breaker          *breaker
	reads, refreshes lane
	// slowest is the longest that the origin took to answer one of its latest loads.
	slowest time.Duration
}

// NewClient returns a Client. witness must not block or take the cache's locks.
func (g *Guard) NewClient(witness func() bool) *Client {
	c := &Client{guard: g, witness: witness, breaker: &g.breaker}
	c.reads, c.refreshes = lane{client: c}, lane{client: c, background: true}
	return c
}

// atCeiling reports whether c may have no more slots, whatever the limit in force.
func (c *Client) atCeiling() bool {
	g := c.guard
	ceiling := int(g.adaptive.Ceiling)
	isPartition := c.breaker != &g.breaker
	return g.slots.Len() >= ceiling || isPartition && c.reads.running+c.refreshes.running >= ceiling-ceiling/4
}

// Pace returns how long the client's loads take, as a rule and at worst. Both are
// 0 until one has succeeded.
func (c *Client) Pace() (usual, slowest time.Duration) {
	c.guard.mu.Lock()
	defer c.guard.mu.Unlock()
	return c.usual(), c.slowest
}

func (c *Client) answeredIn(took time.Duration) { c.slowest = max(took, c.slowest-c.slowest/64) }

func (c *Client) usual() time.Duration {
	if usual := c.reads.kind.Usual(); usual > 0 {
		return usual
	}
	return c.refreshes.kind.Usual()
}

// Welcomes reports whether a load of this class would start or be queued now. It
// saves taking a lease only to give it back.
func (c *Client) Welcomes(class Class) bool {
	g := c.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.now()
	g.sweep(now)
	if class == Spare {
		return g.hasSpareSlot(c, now)
	}
	return c.refreshes.len < min(maxQueuedRefreshes, g.limits.MaxQueue/2+1) && !c.breaker.refuses(now, g.queue)
}

// maxQueuedRefreshes bounds the leases that one cache renews for refreshes that
// have not begun. A later read starts those that found no room.
const maxQueuedRefreshes = 256

// A slot is the right to run one load, or one chain of loads: see Lend.
type slot struct {
	owner   *Ticket
	lane    *lane
	place   *list.Element
	holders int
	mark    limit.Mark
	// probe is set if it was granted while the breaker was open.
	probe, overdue, cancelled bool
}

// obstacle returns the reason why a load of the lane cannot start now, or nil.
func (g *Guard) obstacle(l *lane, now time.Duration) error {
	slots, b := g.adaptive.Slots(), l.client.breaker
	switch {
	case b.open && now < b.nextProbe && !l.hasWitness():
		return errBreaker
	case g.rate != nil && g.rate.Tokens() < 1:
		return errRate
	case l.client.atCeiling(),
		// A cache with nothing running need not wait for another's slow loads to end.
		g.working() >= slots && (l.running > 0 || l.background),
		l.background && g.background >= slots-slots/4:
		g.meter.Press()
		return errBusy
	}
	return nil
}

// hasSpareSlot reports whether a load that nobody needs yet may start. It leaves a
// quarter of the slots free for callers.
func (g *Guard) hasSpareSlot(c *Client, now time.Duration) bool {
	slots := g.adaptive.Slots()
	return g.queue.len == 0 && g.obstacle(&c.refreshes, now) == nil && g.working() < slots-slots/4
}

// working returns the number of slots that count against the limit.
func (g *Guard) working() int { return g.slots.Len() - g.exempt }

// dispatch gives free slots to the queue.
func (g *Guard) dispatch(now time.Duration) {
	g.sweep(now)
	for g.queue.len > 0 {
		t := g.queue.next(func(l *lane) bool { return g.obstacle(l, now) == nil })
		if t == nil {
			g.wakeLater(now)
			return
		}
		g.occupy(t, now)
	}
	if g.timer != nil {
		g.timer.Stop()
	}
}

// wakeLater has dispatch run again when time alone may have let a load through.
func (g *Guard) wakeLater(now time.Duration) {
	wait := g.nextSweep - now
	for _, l := range g.queue.lanes {
		if b := l.client.breaker; b.open && b.nextProbe > now {
			wait = min(wait, b.nextProbe-now)
		}
	}
	if g.rate != nil && g.rate.Tokens() < 1 {
		wait = min(wait, g.rateDelay(1)+time.Microsecond)
	}
	if g.timer != nil {
		g.timer.Reset(wait)
		return
	}
	g.timer = time.AfterFunc(wait, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.dispatch(g.now())
	})
}

// rateDelay returns how long the rate limit would take to let n loads start.
func (g *Guard) rateDelay(n int) time.Duration {
	if g.rate == nil {
		return 0
	}
	return time.Duration(max(float64(n)-g.rate.Tokens(), 0) / g.limits.Rate * float64(time.Second))
}

// occupy gives t a slot of its own.
func (g *Guard) occupy(t *Ticket, now time.Duration) {
	if g.rate != nil {
		g.rate.Reserve()
	}
	s := &t.own
	s.owner, s.lane, s.place = t, t.lane(), g.slots.PushBack(s)
	if s.probe = t.client.breaker.open; s.probe && t.class != Witness {
		t.client.breaker.nextProbe, g.lastOpened = now+g.limits.BreakerCooldown, t.client.breaker
	}
	g.count(s, +1)
	s.lane.servedAt = now
	// Ask for a higher limit from two thirds full, or each new peak would have to queue.
	if 3*g.working() > 2*g.adaptive.Slots() {
		g.meter.Press()
	}
	s.mark = g.meter.Begin(now, max(g.working(), 1))
	t.take(s, now)
}

func (g *Guard) vacate(s *slot, now time.Duration) {
	g.slots.Remove(s.place)
	if s.overdue {
		g.overdue--
		g.exempt = min(g.exempt, g.overdue)
	}
	g.count(s, -1)
	if g.slots.Len()+g.queue.len == 0 {
		g.adaptive = g.adaptive.Idle()
	}
	g.dispatch(now)
}

func (g *Guard) count(s *slot, change int) {
	s.lane.running += change
	if s.lane.background {
		g.background += change
	}
}

// measure tells the limit how the load in s went.
func (g *Guard) measure(s *slot, now time.Duration, outcome limit.Outcome) {
	cost := g.meter.End(s.mark, &s.lane.kind, now-s.owner.began, outcome, max(g.working(), 1))
	s.mark = 0
	if outcome <= limit.Late && g.adaptive.Prompt(cost) {
		g.promptBegan = max(g.promptBegan, s.owner.began)
	} else if outcome <= limit.Late && g.stall.active {
		g.exempt = 0 // the origin is slow, so the overdue loads are probably still straining it
	}
	answered := outcome == limit.Succeeded || outcome == limit.Failed
	if answered && g.adaptive.Prompt(cost) && (g.queue.len > 0 || g.meter.Tight()) {
		g.adaptive = g.adaptive.Widened()
	}
	if round, complete := g.meter.Round(); complete {
		g.adaptive = g.adaptive.Next(round)
	}
}

// maybeStartTrial cuts the limit once a period, if loads suffer, to see whether that speeds
// them up. One node's cut shows nothing while others strain the origin, so periods follow
// the wall clock and all nodes cut together. usual is the time that a load takes.
func (g *Guard) maybeStartTrial(usual time.Duration) {
	// Round to a power of two, so that nodes with different periods share boundaries.
	seconds := 48 * usual.Seconds() / g.adaptive.Strain()
	period := time.Second << bits.Len(uint(min(max(seconds, 4), 16)))
	began := time.Now().Truncate(period)
	if !began.After(g.periodBegan) {
		return
	}
	if tried := g.adaptive.Try(g.lostCaller && g.queue.len > 0); tried != g.adaptive && time.Since(began) < period/8 {
		g.adaptive = tried
		g.meter.Restart()
	}
	g.periodBegan, g.lostCaller = began, false
}
