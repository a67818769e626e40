package guard_test

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/internal/guard"
	"github.com/corral/corral/internal/payload"
)

const ms = time.Millisecond

// The states of a load. One that was refused or cancelled is in the state of its
// error's text.
const (
	queued   = "queued"
	running  = "running"
	released = "released"

	noRoom      = "no room for background loads"
	queueFull   = "queue is full"
	waitedLong  = "waited too long for a turn"
	tooLate     = "no turn came in time for the caller's deadline"
	rateReached = "rate limit reached"
	breakerOpen = "circuit breaker is open"
	hanging     = "the origin has stopped answering"
	unwanted    = "corral: nobody is waiting for the load: context canceled"
)

// An origin is a Guard on fake time. Its own methods for starting loads are those
// of its first cache.
type origin struct {
	*testing.T
	*cache
	guard *guard.Guard
}

// withOrigin runs test under limits. Unless they say otherwise, the limit starts at
// MaxLoads, the queue is roomy, and three failing keys make the origin a suspect.
func withOrigin(t *testing.T, limits guard.Limits, test func(*origin)) {
	t.Helper()
	limits.FirstLoads = cmp.Or(limits.FirstLoads, limits.MaxLoads)
	limits.MaxQueue = cmp.Or(limits.MaxQueue, 1000)
	limits.MaxWait = cmp.Or(limits.MaxWait, time.Hour)
	limits.BreakerFailures, limits.BreakerCooldown = 3, cmp.Or(limits.BreakerCooldown, cooldown)
	synctest.Test(t, func(t *testing.T) {
		o := &origin{T: t, guard: guard.New(limits)}
		o.cache = o.newCache()
		test(o)
	})
}

const cooldown = 200 * ms

// A cache is a Client that starts loads when a test tells it to.
type cache struct {
	t      *testing.T
	client *guard.Client

	mu       sync.Mutex
	goodKeys int // how many more witnesses it can offer
	asked    int // for a witness that the test has yet to start
}

func (o *origin) newCache() *cache {
	c := &cache{t: o.T}
	c.client = o.guard.NewClient(func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.goodKeys == 0 {
			return false
		}
		c.goodKeys, c.asked = c.goodKeys-1, c.asked+1
		return true
	})
	return c
}

// A load does nothing by itself, even when it is cancelled: the test ends it.
type load struct {
	guard.Ticket
	giveUp func()

	mu    sync.Mutex
	state string
}

func (l *load) Cancel(cause error) { l.become(reasonOf(cause)) }

func (l *load) become(state string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
}

func (l *load) is() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

// newLoad returns a load that has not asked for a slot yet.
func (c *cache) newLoad(class guard.Class) *load {
	l := &load{state: queued}
	l.Init(c.client, l)
	l.Serve(class)
	return l
}

// ask has l ask for a slot, and returns once it has one, is queued or is refused.
func (c *cache) ask(l *load) *load {
	giveUp := make(chan struct{})
	l.giveUp = sync.OnceFunc(func() { close(giveUp) })
	c.t.Cleanup(l.giveUp)
	go func() {
		if err := l.Wait(giveUp); err != nil {
			l.become(reasonOf(err))
		} else {
			l.become(running)
		}
	}()
	synctest.Wait()
	return l
}

// background starts a load that has no caller.
func (c *cache) background(class guard.Class) *load { return c.ask(c.newLoad(class)) }

// readBy starts a load for one caller. demand is as for Join.
func (c *cache) readBy(deadline time.Time, demand int) *load {
	l := c.newLoad(guard.Spare)
	l.Join(deadline, demand)
	return c.ask(l)
}

func (c *cache) read() *load { return c.readBy(time.Time{}, 1) }

func (c *cache) refresh() *load { return c.background(guard.Refresh) }

// answerIn runs one load that succeeds after d.
func (c *cache) answerIn(d time.Duration) {
	l := c.read()
	pass(d)
	l.succeed()
}

func times(n int, start func() *load) (loads []*load) {
	for range n {
		loads = append(loads, start())
	}
	return loads
}

func (l *load) succeed() { l.Succeeded(); l.release() }

func (l *load) fail(key uint64) { l.Failed(key, false); l.release() }

// excuse ends a load without teaching the limit or the breaker anything.

func (l *load) release() {
	l.become(released)
	l.Release()
	synctest.Wait()
}

// abandon has the load's caller give up.
func (l *load) abandon() (shed bool) {
	defer synctest.Wait()
	return l.Leave(true)
}

// pass lets fake time go by, and everything that it sets off come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (o *origin) want(state string, loads ...*load) {
	o.Helper()
	for i, l := range loads {
		if got := l.is(); got != state {
			o.Fatalf("load %d of %d: got %q, want %q", i+1, len(loads), got, state)
		}
	}
}

// wantAfter checks that l stays queued for all but the last millisecond of d, and is
// in state by its end.
func (o *origin) wantAfter(d time.Duration, state string, l *load) {
	o.Helper()
	pass(d - ms)
	o.want(queued, l)
	pass(ms)
	o.want(state, l)
}

// wantTurns ends holder, and checks that its slot goes to each of loads in turn.
func (o *origin) wantTurns(holder *load, loads ...*load) {
	o.Helper()
	for i, next := range loads {
		holder.release()
		if got := slices.IndexFunc(loads, func(l *load) bool { return l.is() == running }); got != i {
			o.Fatalf("turn %d went to load %d", i+1, got+1)
		}
		o.want(queued, loads[i+1:]...)
		holder = next
	}
	holder.release()
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func reasonOf(err error) string {
	if refusal, ok := errors.AsType[guard.RefusalError](err); ok && errors.Is(err, payload.ErrOverloaded) {
		return string(refusal)
	}
	return err.Error()
}
