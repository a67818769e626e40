package upkeep

import (
	"bytes"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/freshness"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/internal/watch"
	"github.com/corral/corral/store"
)

// StartReports has the cache answer corral top, if its store can carry reports.
func (u *Upkeep[K, V]) StartReports(stats func() (watch.Counts, watch.State)) {
	e := u.engine
	if e.Link == nil {
		return
	}
	reporter, ok := e.Link.Session().(store.Reporter)
	if !ok {
		return
	}
	front := watch.FrontOf[V](e.Store)
	tally := func(l engine.KeyLoad[K, V]) { u.tally(front, l) }
	node := watch.Node{
		Cache: e.Name, Unleased: e.Flights.SharedLease, Store: reporter, Tally: front.Tally, Order: u.orderInForce,
		Stats: func() (watch.Counts, watch.State) {
			counts, state := stats()
			return front.Recount(counts), state
		},
		Watched: func(watched bool) {
			if watched {
				e.Watcher.Store(&tally)
			} else {
				e.Watcher.Store(nil)
			}
		},
	}
	e.Background.Go(func() { node.Run(e.Life) })
}

func (u *Upkeep[K, V]) orderInForce() watch.Order {
	order := u.engine.View.Order()
	if order.Left() == 0 {
		return watch.Order{}
	}
	return watch.Order{Mode: order.Mode.String(), MaxLoads: order.MaxLoads, ModeLeft: order.Left()}
}

// tally counts one key's load. A shard is locked meanwhile.
func (u *Upkeep[K, V]) tally(front watch.Front[V], l engine.KeyLoad[K, V]) {
	// A load that was cut short has cost the origin too. So has a batch that failed for another key's
	// sake, though less than the load that follows it, whose reason then prevails.
	load := watch.Load{Text: l.Text, Took: l.Took, Reason: watch.Failing}
	var value, replaced V
	if l.Replaced != nil {
		replaced = l.Replaced.Value
	}
	if loaded, ok := l.Result.Value.Copy.(*local.Copy[K, V]); ok {
		value, load.Reason, load.Life = loaded.Value, u.whyLoaded(l, loaded), loaded.Life.Calm(u.engine.Beta)-loaded.Loaded
		if loaded.Terms.Provisional { // an invalidation has cut its life short, so expiry explains no load
			load.Life = freshness.Never
		}
	}
	if load, asked := front.Describe(load, value, replaced); asked {
		front.Tally.Add(load)
	}
}

// whyLoaded judges by what this node knows. A node that has dropped its copy, as it does when it
// invalidates the key itself, can only call the key cold. Package top corrects that.
func (u *Upkeep[K, V]) whyLoaded(l engine.KeyLoad[K, V], loaded *local.Copy[K, V]) watch.Reason {
	began := loaded.Loaded - loaded.Delta
	switch mode, _ := u.engine.Mode(); {
	case mode == taglog.Off:
		return watch.ModeOff
	case loaded.Terms.Absent:
		return watch.Absent
	case loaded.Terms.Provisional:
		return watch.Invalidated
	case l.Result.Fitness != flight.Shareable || bytes.Equal(l.Result.Entry.Data, payload.Placeholder):
		return watch.NotStorable
	case l.Replaced == nil || l.Replaced.Loaded > began: // without a lease, another node may have been quicker
		return watch.Cold
	case began < l.Replaced.Life.Calm(u.engine.Beta): // too soon for an early refresh
		return watch.Invalidated
	}
	return watch.Expiring
}
