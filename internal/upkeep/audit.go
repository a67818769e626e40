package upkeep

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/store"
)

const (
	// auditGrace is how long after its commit an honest writer may take to invalidate.
	auditGrace = 3 * time.Second
	// Drawing keys scans every copy, so one draw takes enough of them for auditRound, and draws
	// are at least leastAuditRound apart.
	auditRound, leastAuditRound = 10 * time.Second, time.Second
	// A draw favours a copy by the number of auditSamples in which it was read.
	auditSample = time.Second
	// maxSuspects bounds the differences that are waiting out their grace.
	maxSuspects = 256
)

// An Audit compares a cache's copies with the origin, one load at a time.
//
// A difference is only a suspect, since its write may be about to invalidate it, or a replica
// may be behind. It is a mismatch if the same entry is still in use after the grace and Lag, and
// the origin has twice running given the same other answer. That rules out values that differ
// at every load, as one with the time of its loading does.
type Audit[K comparable, V any] struct {
	Mismatches atomic.Uint64

	// origin loads as the cache does, with the same guard, but has no store and keeps nothing.
	origin   *engine.Engine[K, V]
	cache    *engine.Engine[K, V]
	same     func(a, b *local.Copy[K, V]) bool
	report   func(key K, cached, current V)
	keys     []K // still to check, of the last draw
	nextDraw time.Duration
	suspects []suspect[K, V] // by due
}

type suspect[K comparable, V any] struct {
	cached, loaded *local.Copy[K, V]
	due            time.Duration
	// lastTry means that the origin's answer has changed once already.
	lastTry bool
}

// StartAudit spends up to rate loads a second. report may be nil.
func (u *Upkeep[K, V]) StartAudit(rate float64, report func(key K, cached, current V)) *Audit[K, V] {
	config := u.engine.Config
	config.Store, config.Lag, config.Copies = nil, 0, local.NewTable[K, V](1, 1)
	config.Flights = flight.Config{HasLoader: true}
	a := &Audit[K, V]{origin: engine.New(config), cache: u.engine, same: comparer[K](config.Values.Codec), report: report}
	perDraw := int(math.Ceil(rate * auditRound.Seconds()))
	u.engine.Background.Go(func() { u.every(auditSample, u.engine.Copies.Tick) })
	u.engine.Background.Go(func() {
		defer a.origin.Close() // with no store it has nothing to report
		u.every(time.Duration(float64(time.Second)/rate), func() { u.engine.Log.Shield(func() { a.step(perDraw) }) })
	})
	return a
}

// step makes at most one load.
func (a *Audit[K, V]) step(perDraw int) {
	if mode, _ := a.cache.Mode(); mode == taglog.Hold {
		return // the operator wants the origin to rest
	}
	now := a.cache.Now()
	for len(a.suspects) > 0 && a.suspects[0].due <= now {
		s := a.suspects[0]
		a.suspects = slices.Delete(a.suspects, 0, 1)
		if a.inUse(s.cached) {
			a.confirm(s)
			return
		}
	}
	if len(a.keys) == 0 && now >= a.nextDraw {
		a.nextDraw = now + leastAuditRound
		for _, cp := range a.cache.Copies.Draw(perDraw) {
			a.keys = append(a.keys, cp.Key)
		}
	}
	for len(a.keys) > 0 && len(a.suspects) < maxSuspects {
		key := a.keys[0]
		a.keys = a.keys[1:]
		cached := a.current(key)
		if cached == nil || slices.ContainsFunc(a.suspects, func(s suspect[K, V]) bool { return s.cached.Key == key }) {
			continue
		}
		if loaded := a.load(key); loaded != nil && !a.same(cached, loaded) {
			a.suspects = append(a.suspects, suspect[K, V]{cached: cached, loaded: loaded, due: a.cache.Now() + auditGrace + a.cache.Lag})
		}
		return
	}
}

func (a *Audit[K, V]) confirm(s suspect[K, V]) {
	key := s.cached.Key
	switch loaded := a.load(key); {
	case loaded == nil || a.same(s.cached, loaded) || !a.inUse(s.cached):
	case a.same(s.loaded, loaded):
		a.Mismatches.Add(1)
		a.cache.Log.Mismatch()
		_ = a.cache.Write(a.cache.Life, store.Invalidate, []K{key}) // if the store is down, it is queued
		if a.report != nil {
			a.report(key, s.cached.Value, loaded.Value)
		}
	case !s.lastTry: // the row may have changed again
		a.suspects = slices.Insert(a.suspects, 0, suspect[K, V]{cached: s.cached, loaded: loaded, lastTry: true})
	}
}

// current returns what a read of key would get without a load, if that ought to match the origin.
// With the store down it need not, through no fault of a writer. Nor need a value younger than
// Lag: after a Set, it is ahead of the replica.
func (a *Audit[K, V]) current(key K) *local.Copy[K, V] {
	e := a.cache
	found := e.Read(e.Life, key, engine.Request[V]{Demand: flight.Demand{Purpose: flight.Peeking, Oldest: flight.AnyAge}})
	if found.Copy == nil || found.Stale || found.Copy.Terms.Provisional || found.Age < e.Lag ||
		e.Link != nil && e.Link.State() == store.Down {
		return nil
	}
	return found.Copy
}

func (a *Audit[K, V]) inUse(cp *local.Copy[K, V]) bool {
	now := a.current(cp.Key)
	return now != nil && now.ID == cp.ID
}

// load returns nil if the origin had no slot to spare, or gave nothing to go by.
func (a *Audit[K, V]) load(key K) *local.Copy[K, V] {
	found := a.origin.Read(a.cache.Life, key, engine.Request[V]{Demand: flight.Demand{Purpose: flight.Warming, Oldest: flight.AnyAge}})
	if found.Copy == nil || found.Stale || found.Copy.Terms.Provisional {
		return nil
	}
	return found.Copy
}
