package engine

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/freshness"
	"github.com/corral/corral/internal/job"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/store"
)

const (
	shardCount = 64
	// backoffsPerShard bounds the failing keys that a node remembers.
	backoffsPerShard = 256
)

// A shard holds the flights of some of the keys, by id. Its lock also orders the changes
// to their copies.
type shard[K comparable, V any] struct {
	sync.Mutex
	flights  map[uint64]*keyFlight[K, V]
	backoffs map[uint64]flight.Backoff
	// abandoned counts the loads that have outlived Timeout. Each holds a slot at the
	// origin, which bounds it.
	abandoned map[uint64]int
	// written has the Lag windows of this node's writes, and pushed those of the store's pushes.
	written, pushed freshness.Windows
	// effects is reused by each step. On a caller's stack it would make that stack grow.
	effects *flight.Effects
}

func (e *Engine[K, V]) shardOf(id uint64) *shard[K, V] { return &e.shards[id%shardCount] }

// A keyFlight is a flight and what the engine needs to carry out its effects.
type keyFlight[K comparable, V any] struct {
	name[K]
	shard  *shard[K, V]
	driver *driver[K, V]
	// load is set from the flight's Load to its LoadEnded. Cycle detection reads it unlocked.
	load atomic.Pointer[job.Job]

	// The rest is guarded by the shard.
	flight.Flight
	next   *keyFlight[K, V] // another key with the same id
	bypass *job.Job
	// trigger is from the first call that wanted a load. A load with no caller gets it.
	trigger *handover
	// window is the end of the Lag window that the key's record has shown. sawRecord means that
	// the last exchange got the record.
	window    time.Duration
	sawRecord bool
	// hot means that the key's copy was being read when it ran out.
	hot bool
	// half tells apart the halves of a failed batch, which are loaded again separately.
	half *flight.Result
	// held is a value that the store need not send again.
	held *local.Copy[K, V]
	// placeholder is the entry under which other nodes hold their copies of an unstorable value.
	placeholder *placeholder
}

func (s *shard[K, V]) findLocked(key K, id uint64) *keyFlight[K, V] {
	f := s.flights[id]
	for f != nil && f.key != key {
		f = f.next
	}
	return f
}

// flightLocked returns the flight of a key. If there is none it adds one to d, which has not
// been launched. The cache must be open.
func (e *Engine[K, V]) flightLocked(n name[K], trigger *handover, d *driver[K, V]) *keyFlight[K, V] {
	s := e.shardOf(n.id)
	if f := s.findLocked(n.key, n.id); f != nil {
		f.trigger = cmp.Or(f.trigger, trigger)
		return f
	}
	f := &d.first
	if len(d.flights) > 0 {
		f = new(keyFlight[K, V])
	}
	f.name, f.shard, f.driver, f.next, f.trigger = n, s, d, s.flights[n.id], trigger
	f.Init(&e.Flights, e.script.Random())
	put(&s.flights, n.id, f)
	d.flights = append(d.flights, f)
	if e.script.AwaitTurn != nil {
		d.turn = fmt.Sprint("poll ", n.key, e.Now())
	}
	e.flights.Add(1)
	return f
}

func (s *shard[K, V]) removeLocked(f *keyFlight[K, V]) {
	head := s.flights[f.id]
	at := &head
	for *at != f {
		at = &(*at).next
	}
	*at = f.next
	if head == nil {
		delete(s.flights, f.id)
	} else {
		s.flights[f.id] = head
	}
}

// put makes a shard's maps only when they are needed, which keeps an idle cache small.
func put[T any](m *map[uint64]T, id uint64, value T) {
	if *m == nil {
		*m = map[uint64]T{}
	}
	(*m)[id] = value
}

// nodeLocked gathers what the node knows of a key whose copy is cp, which may be nil.
func (e *Engine[K, V]) nodeLocked(id uint64, cp *local.Copy[K, V], now time.Duration) flight.Node {
	node := flight.Node{Now: now, Pushing: e.storeIs(store.Pushing), Closed: e.closed.Load(), Holding: e.modeIs(taglog.Hold), Backoff: e.shardOf(id).backoffs[id]}
	if e.ifValid(cp) != nil {
		node.Copy, node.Doubted, node.LinkLost = e.valueOf(cp), cp.Doubted(), e.View.GapSince(cp.Version)
	}
	if node.Backoff.Err != nil && !e.View.Valid(node.Backoff.Version, nil) {
		node.Backoff.Err = nil
	}
	return node
}

// stepLocked gives f an event, and carries out the effects that need no I/O. Only f's
// driver calls it directly; others must also wake the driver, as tellLocked does. The
// result is valid until the shard's next step.
func (e *Engine[K, V]) stepLocked(f *keyFlight[K, V], event flight.Event, now time.Duration) *flight.Effects {
	s, result, gaveUp := f.shard, f.Result(), false
	var cp *local.Copy[K, V]
	switch event := event.(type) {
	case flight.Polled, flight.Replied, flight.Hurried:
		cp = e.copyOf(f.key, f.id)
	case flight.Left:
		gaveUp = true
	case flight.LoadEnded:
		if !event.Bypass {
			result = event.Result
		}
	}
	node := e.nodeLocked(f.id, cp, now)
	if result != nil && result.Outcome == flight.Loaded {
		node.ResultInvalid = e.ifValid(e.copyIn(result.Value.Copy)) == nil
	} else if result != nil {
		node.ResultInvalid = !e.View.Valid(result.Version, nil)
	}
	out := s.effects
	s.effects = nil
	if out == nil { // the step of another flight, below, must not overwrite it
		out = new(flight.Effects)
	}
	f.Step(&node, event, out)

	if out.ReplaceCopy {
		e.keepLocked(f.id, e.copyIn(out.Value.Copy), out.TrustUntil, now)
	} else if out.DoubtCopy {
		e.doubtLocked(f.id)
	}
	if out.SetBackoff {
		s.setBackoffLocked(f.id, out.Backoff)
	}
	if out.Fenced {
		e.Counters.Fenced.Add(1)
	}
	for _, w := range out.Answered {
		e.dismissLocked(f, w, gaveUp)
	}
	clear(out.Answered)
	if cap(out.Answered) > 8 { // a herd's list is not worth keeping
		out.Answered = nil
	}
	if out.Done {
		s.removeLocked(f)
		defer e.flights.Done()
	}
	// Unequal keys with one text share a lease, and no push tells a node of its own write.
	for twin := s.flights[f.id]; out.Finished && twin != nil; twin = twin.next {
		if twin != f {
			e.tellLocked(twin, flight.Changed{By: flight.Unknown}, now)
		}
	}
	out.Value, s.effects = flight.Value{}, out
	return out
}

func (e *Engine[K, V]) tellLocked(f *keyFlight[K, V], event flight.Event, now time.Duration) {
	if out := e.stepLocked(f, event, now); out.WakeAt == 0 || out.Done {
		f.driver.wake()
	}
}

// stepAll gives every flight an event. Once the cache is closed, it also ends their loads.
func (e *Engine[K, V]) stepAll(event flight.Event) {
	for i := range e.shards {
		s := &e.shards[i]
		s.Lock()
		for _, f := range s.flights {
			for ; f != nil; f = f.next {
				e.tellLocked(f, event, e.Now())
				if e.closed.Load() {
					f.load.Load().AbandonNow()
					f.bypass.AbandonNow()
				}
			}
		}
		s.Unlock()
	}
}

// changedLocked ends the back-off of the keys with this id, and tells their flights.
func (e *Engine[K, V]) changedLocked(id uint64, by flight.Writer) {
	s := e.shardOf(id)
	delete(s.backoffs, id)
	for f := s.flights[id]; f != nil; f = f.next {
		e.tellLocked(f, flight.Changed{By: by}, e.Now())
	}
}

// pushed hears from the store that a key's record has changed. That may be no more than a
// lease renewal, so the copy is doubted rather than dropped.
func (e *Engine[K, V]) pushed(text string) {
	id := e.Keys.HashText(text)
	s := e.shardOf(id)
	s.Lock()
	defer s.Unlock()
	if e.Lag > 0 {
		s.pushed.Open(id, e.Now(), e.Lag)
	}
	e.doubtLocked(id)
	e.changedLocked(id, flight.OtherNode)
}

func (s *shard[K, V]) setBackoffLocked(id uint64, b flight.Backoff) {
	delete(s.backoffs, id)
	if b == (flight.Backoff{}) {
		return
	}
	for other := range s.backoffs {
		if len(s.backoffs) < backoffsPerShard {
			break
		}
		delete(s.backoffs, other)
	}
	put(&s.backoffs, id, b)
}
