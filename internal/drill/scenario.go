package drill

import (
	"context"
	"time"
)

// A Scenario is one way for a cache to fail its database.
type Scenario struct {
	Name string
	// Story says what happens, in one sentence.
	Story string
	// Strategies are those that bear on the scenario. All begin with none.
	Strategies []*Strategy
	// Database and Clients are the measures that show best what each felt.
	Database, Clients *Measure
	// Costs says why Corral's defaults can be expected to lose on a measure.
	Costs map[*Measure]string

	ttl time.Duration
	// queryTime, if set, replaces the usual one.
	queryTime time.Duration
	// traffic is what stage.startTraffic sends.
	traffic traffic
	// cached is read once before the play, and not counted.
	cached products
	play   func(context.Context, *stage) error

	// flatOut clients use all the processor they can get.
	flatOut   bool
	killsNode bool
	// needsLinks is set if the play cuts or slows the way to the store.
	needsLinks bool
}

const (
	hotID = 1
	// longTTL outlasts any scenario.
	longTTL = time.Minute
)

var (
	hot     = products{hotID, 1}
	popular = products{1, 60}
	all     = products{1, 150}
	absent  = products{catalogue + 1, 20}
)

// Scenarios lists every scenario, in the order of a full drill.
var Scenarios = []*Scenario{
	{
		Name:       "breakdown",
		Story:      "A hot product vanishes from the cache just as every client asks for it.",
		Strategies: []*Strategy{none, pollingLock, singleflight, defaults},
		Database:   Loads, Clients: Slowest,
		ttl: longTTL, cached: hot, flatOut: true,
		play: func(ctx context.Context, st *stage) error {
			for _, n := range st.fleet.nodes {
				if err := n.invalidate(ctx, hotID); err != nil {
					return err
				}
			}
			st.rush(ctx, hotID, 100)
			return nil
		},
	},
	{
		Name:       "expiry",
		Story:      "A hot product expires every 1.5 seconds while clients keep reading it.",
		Strategies: []*Strategy{none, pollingLock, singleflight, xfetch, swr, defaults},
		Database:   Loads, Clients: SlowReads,
		Costs: map[*Measure]string{Loads: "Corral refreshes early, and so more often."},
		ttl:   1500 * time.Millisecond, cached: hot,
		play: browsing(hot, 5200*time.Millisecond),
	},
	{
		Name:       "avalanche",
		Story:      "60 products were cached together, so 4 seconds later they expire together.",
		Strategies: []*Strategy{none, pollingLock, singleflight, jitter, defaults},
		Database:   Peak, Clients: SlowReads,
		ttl: 4 * time.Second, cached: popular,
		play: browsing(popular, 4600*time.Millisecond),
	},
	{
		Name:       "penetration",
		Story:      "Clients keep asking for 20 products that do not exist, and so are never cached.",
		Strategies: []*Strategy{none, pollingLock, singleflight, defaults},
		Database:   Loads, Clients: SlowReads,
		ttl:  longTTL,
		play: browsing(absent, 2*time.Second),
	},
	{
		Name:       "cold-start",
		Story:      "A deploy starts with an empty cache, and clients want 150 different products.",
		Strategies: []*Strategy{none, pollingLock, singleflight, defaults, withLimit, withWarm},
		Database:   Peak, Clients: SlowReads,
		ttl: longTTL,
		play: func(ctx context.Context, st *stage) error {
			if st.strategy.warms {
				if err := st.node(0).warm(ctx, all.ids()); err != nil {
					return err
				}
			}
			st.browse(ctx, all, 2*time.Second)
			return nil
		},
	},
	{
		Name:       "slow-origin",
		Story:      "A hot product's query takes 2 seconds, which is longer than a 1.5 s lock lasts.",
		Strategies: []*Strategy{none, pollingLock, longLock, singleflight, defaults},
		Database:   Loads, Clients: Slowest,
		ttl: longTTL,
		play: func(ctx context.Context, st *stage) error {
			st.origin.setQueryTime(2 * time.Second)
			st.browse(ctx, hot, 2500*time.Millisecond)
			return nil
		},
	},
	{
		Name:       "holder-crash",
		Story:      "The node that is querying a hot product dies, leaving any lock it held behind.",
		Strategies: []*Strategy{none, pollingLock, longLock, singleflight, defaults},
		Database:   Loads, Clients: Slowest,
		Costs: map[*Measure]string{Slowest: "Corral waits for the dead node's lease to run out."},
		ttl:   longTTL, killsNode: true,
		play: func(ctx context.Context, st *stage) error {
			err := st.duringLoad(ctx, hotID, func() error {
				st.fleet.nodes[0].kill()
				return nil
			})
			if err != nil {
				return err
			}
			st.killed = 1
			st.browse(ctx, hot, 2*time.Second)
			return nil
		},
	},
	{
		Name:       "redis-outage",
		Story:      "Redis cannot be reached for 2 seconds while clients read 60 cached products.",
		Strategies: []*Strategy{none, pollingLock, singleflight, defaults},
		Database:   Loads, Clients: SlowReads,
		ttl: longTTL, cached: popular, needsLinks: true,
		play: func(ctx context.Context, st *stage) error {
			st.browse(ctx, popular, 4*time.Second)
			return st.disturb(ctx, time.Second, 2*time.Second, st.fleet.cutStore)
		},
	},
	{
		Name:       "slow-redis",
		Story:      "Redis takes 120 ms to answer for 3 seconds. Half the reads need a 20 ms query.",
		Strategies: []*Strategy{none, asyncSet, pollingLock, defaults},
		Database:   Loads, Clients: Errors,
		Costs: map[*Measure]string{Loads: "Corral queries for a read that cannot wait, then again to store."},
		ttl:   longTTL, queryTime: 20 * time.Millisecond, cached: popular, needsLinks: true,
		traffic: traffic{span: 4 * time.Second, deadline: 200 * time.Millisecond, coldShare: 0.5, repeated: popular},
		play: func(ctx context.Context, st *stage) error {
			st.startTraffic(ctx)
			return st.disturb(ctx, 500*time.Millisecond, 3*time.Second, func(on bool) {
				if on {
					st.fleet.delayStore(120 * time.Millisecond)
				} else {
					st.fleet.delayStore(0)
				}
			})
		},
	},
	Overload,
	{
		Name:       "origin-outage",
		Story:      "The database is down for 2 seconds, and a hot product expires meanwhile.",
		Strategies: []*Strategy{none, pollingLock, defaults, withStale},
		Database:   Loads, Clients: Errors,
		Costs: map[*Measure]string{Errors: "Corral fails fast rather than waiting. See corral+stale."},
		ttl:   time.Second, cached: hot,
		traffic: traffic{span: 4 * time.Second, deadline: time.Second, repeated: hot},
		play: func(ctx context.Context, st *stage) error {
			st.startTraffic(ctx)
			return st.disturb(ctx, 200*time.Millisecond, 2*time.Second, st.origin.setDown)
		},
	},
	{
		Name:       "stale-write",
		Story:      "A price is changed and invalidated just after a query has read the old one.",
		Strategies: []*Strategy{none, pollingLock, defaults},
		Database:   Loads, Clients: StaleReads,
		Costs: map[*Measure]string{Loads: "Corral's second query is the one that gets the new price."},
		ttl:   longTTL,
		play: func(ctx context.Context, st *stage) error {
			err := st.duringLoad(ctx, hotID, func() error {
				if err := st.raisePrice(ctx); err != nil {
					return err
				}
				return st.node(1).invalidate(ctx, hotID)
			})
			if err != nil {
				return err
			}
			st.browse(ctx, hot, time.Second)
			return nil
		},
	},
	{
		Name:       "missed-invalidation",
		Story:      "Another program changes a cached product's price, and tells no cache.",
		Strategies: []*Strategy{none, defaults, withOutbox},
		Database:   Loads, Clients: StaleReads,
		Costs: map[*Measure]string{StaleReads: "No cache can know. See corral+outbox."},
		ttl:   longTTL, cached: hot,
		play: func(ctx context.Context, st *stage) error {
			if err := st.raisePrice(ctx); err != nil {
				return err
			}
			st.browse(ctx, hot, time.Second)
			return nil
		},
	},
	{
		Name:       "replica-lag",
		Story:      "A price is changed and invalidated, but the replica is 200 ms behind.",
		Strategies: []*Strategy{none, defaults, withLag},
		Database:   Loads, Clients: StaleReads,
		Costs: map[*Measure]string{StaleReads: "By default Corral takes the replica's word. See corral+lag."},
		ttl:   longTTL, cached: hot,
		play: func(ctx context.Context, st *stage) error {
			st.origin.lagBehind(st.price, 200*time.Millisecond)
			if err := st.raisePrice(ctx); err != nil {
				return err
			}
			if err := st.node(0).invalidate(ctx, hotID); err != nil {
				return err
			}
			st.browse(ctx, hot, time.Second)
			return nil
		},
	},
}

// Overload is the scenario that a sweep plays at several rates.
var Overload = &Scenario{
	Name:       "overload",
	Story:      "Every read is for a new product, and the database can answer only 250 a second.",
	Strategies: []*Strategy{none, pollingLock, fixedLimit, defaults, withLimit},
	Database:   Peak, Clients: Errors,
	ttl:     longTTL,
	traffic: traffic{span: 6 * time.Second, deadline: time.Second, coldShare: 1},
	play: func(ctx context.Context, st *stage) error {
		st.origin.setCores(overloadCores)
		st.startTraffic(ctx)
		return nil
	},
}

// browsing is a play in which nothing happens but the clients' reads.
func browsing(p products, span time.Duration) func(context.Context, *stage) error {
	return func(ctx context.Context, st *stage) error {
		st.browse(ctx, p, span)
		return nil
	}
}
