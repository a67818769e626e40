package engine

import (
	"time"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/store"
)

// valueOf describes cp, which may be nil, to a flight.
func (e *Engine[K, V]) valueOf(cp *local.Copy[K, V]) flight.Value {
	if cp == nil {
		return flight.Value{}
	}
	return flight.Value{Copy: cp, ID: cp.ID, Loaded: cp.Loaded, Expires: cp.Expires, ServeUntil: e.serveUntil(cp)}
}

// copyIn returns the copy that a flight has passed on, or nil.
func (*Engine[K, V]) copyIn(passed any) *local.Copy[K, V] {
	cp, _ := passed.(*local.Copy[K, V])
	return cp
}

// verified reports whether cp, which may be nil, is current, as far as this node can be expected to know.
// While the store is down, that is any copy not known to have changed.
func (e *Engine[K, V]) verified(cp *local.Copy[K, V], now time.Duration) bool {
	return e.ifValid(cp) != nil && !cp.Doubted() && (cp.Trusted(now) && !e.View.GapSince(cp.Version) || e.storeIs(store.Down))
}

func (e *Engine[K, V]) storeIs(state store.State) bool {
	return e.Link != nil && e.Link.State() == state
}

// ifValid returns cp, which may be nil, unless a tag has invalidated it.
func (e *Engine[K, V]) ifValid(cp *local.Copy[K, V]) *local.Copy[K, V] {
	if cp == nil || !e.View.Valid(cp.Version, cp.Terms) {
		return nil
	}
	return cp
}

// copyOf returns key's copy, valid or not.
func (e *Engine[K, V]) copyOf(key K, id uint64) *local.Copy[K, V] {
	if !e.Flights.KeepsCopies {
		return nil
	}
	if cp := e.Copies.Find(id); cp != nil && cp.Key == key {
		return cp
	}
	return nil
}

// keepLocked makes cp, which may be nil, the copy for id. It needs the shard locked.
func (e *Engine[K, V]) keepLocked(id uint64, cp *local.Copy[K, V], trustUntil, now time.Duration) {
	switch {
	case !e.Flights.KeepsCopies:
	case cp != nil && (cp.Within(cp.Terms.Keep(), now) || now < e.heldUntil(cp)):
		cp.Trust(trustUntil)
		if trustUntil == flight.Doubted {
			cp.Doubt()
		}
		e.Copies.Put(id, cp)
	case e.Copies.Find(id) != nil: // looking is far cheaper than deleting
		e.Copies.Delete(id)
	}
}

func (e *Engine[K, V]) doubtLocked(id uint64) {
	if cp := e.Copies.Find(id); cp != nil {
		cp.Doubt()
	}
}
