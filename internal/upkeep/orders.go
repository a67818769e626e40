package upkeep

import (
	"fmt"
	"time"

	"github.com/corral/corral/internal/guard"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/store"
)

// followOrders logs an operator's orders, and holds the node to its share of their MaxLoads. The
// engine reads the mode for itself.
func (u *Upkeep[K, V]) followOrders() {
	e := u.engine
	ceiling := orderedCeiling{guard: e.Guard, session: e.Link.Session(), cache: e.Name}
	defer ceiling.set(0)
	var latest *taglog.Order
	var lapse <-chan time.Time // nil while no order is in force
	for {
		select {
		case <-e.View.Orders():
			order := e.View.Order()
			switch left := order.Left(); {
			case order == latest: // two orders came together, and each left a signal
			case left > 0:
				e.Log.Warn("corral: an operator has set a mode", "mode", order.Mode.String(), "max_loads", order.MaxLoads, "for", left.Round(time.Second))
				lapse = time.After(left)
				ceiling.set(order.MaxLoads)
			case lapse != nil:
				e.Log.Info("corral: the operator's mode has ended")
				lapse = nil
				ceiling.set(0)
			}
			latest = order
		case <-lapse:
			e.Log.Warn("corral: the operator's mode has lapsed")
			lapse = nil
			ceiling.set(0)
		case <-ceiling.beats:
			ceiling.fleet.Beat(ceiling.session)
		case <-e.Life.Done():
			return
		}
	}
}

// An orderedCeiling holds a guard to this node's share of an order's MaxLoads.
type orderedCeiling struct {
	guard   *guard.Guard
	session store.Session
	cache   string

	// These are zero while there is no ceiling.
	total int
	fleet *guard.Fleet
	beats <-chan time.Time
}

// set makes total the most loads of the whole fleet, or with 0 lifts the ceiling.
func (c *orderedCeiling) set(total int) {
	if total == c.total {
		return
	}
	if c.fleet != nil {
		// The old ceiling goes only once the new one stands. In a gap between them, the
		// guard would start every queued load that its own limit allows.
		defer c.fleet.Leave()
	}
	c.total, c.fleet, c.beats = total, nil, nil
	if total > 0 {
		// Each total has its own group. The store counts the members of the last one
		// for some seconds more, and every node would get half its share.
		c.fleet = guard.NewFleet(c.guard, fmt.Sprintf("mode of %s, %d loads", c.cache, total), total)
		c.beats = time.Tick(guard.BeatInterval)
		c.fleet.Beat(c.session)
	}
}
