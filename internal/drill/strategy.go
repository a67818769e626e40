package drill

import (
	"log/slog"
	"time"

	"github.com/corral/corral"
)

// A Strategy is a way for a node to cache.
type Strategy struct {
	Name string
	// About explains the strategy in a few words.
	About string
	// Corral is set for the library's defaults, and for additions to them.
	Corral bool

	// configure adjusts the library. The naive baselines have none.
	configure func(*config) error
	// lockTTL makes a naive baseline take a lock.
	lockTTL time.Duration
	// slots makes a naive baseline run at most so many queries at once on each node.
	slots int
	// asyncSet makes a naive baseline answer before it has stored the value.
	asyncSet bool
	// warms makes the fleet warm its cache before a deploy takes traffic.
	warms bool
	// follows gives the products a trigger, and the fleet a follower of the outbox.
	follows bool
}

const cacheName = "product"

// A config is that of a cache from product IDs to prices.
type config = corral.Config[int, int]

// Strategies lists every strategy, in the order of a report's rows.
var Strategies = []*Strategy{
	none, asyncSet, pollingLock, longLock, fixedLimit, singleflight, xfetch, swr, jitter, defaults, withLimit, withWarm, withStale, withOutbox, withLag,
}

var (
	none = &Strategy{
		Name:  "none",
		About: "a shared cache, unprotected: every miss queries the database",
	}
	asyncSet = &Strategy{
		Name:     "async-set",
		About:    "none, but a read does not wait for its write to the cache",
		asyncSet: true,
	}
	pollingLock = &Strategy{
		Name:    "polling-lock",
		About:   "one client takes a 1.5 s lock; the rest poll every 50 ms",
		lockTTL: 1500 * time.Millisecond, // as long as Corral's lease
	}
	longLock = &Strategy{
		Name:    "polling-lock-5s",
		About:   "the same with a 5 s lock",
		lockTTL: 5 * time.Second,
	}
	fixedLimit = &Strategy{
		Name:  "fixed-limit",
		About: "none, with 8 queries at once on each node; the rest queue",
		slots: 8, // four nodes can then just fill the origin of Overload
	}
	singleflight = &Strategy{
		Name:      "singleflight",
		About:     "the clients of one node share a query",
		configure: coalesceOnly,
	}
	xfetch = &Strategy{
		Name:  "xfetch",
		About: "singleflight, and a busy entry is refreshed a little early",
		configure: func(c *config) error {
			err := coalesceOnly(c)
			c.Beta = 1
			return err
		},
	}
	swr = &Strategy{
		Name:  "swr",
		About: "singleflight, and an expired entry serves while it refreshes",
		configure: func(c *config) error {
			c.StaleWhileRevalidate = time.Minute
			return coalesceOnly(c)
		},
	}
	jitter = &Strategy{
		Name:  "jitter",
		About: "singleflight, and each entry's life is cut by up to a fifth",
		configure: func(c *config) error {
			err := coalesceOnly(c)
			c.Jitter = c.TTL / 5
			return err
		},
	}
	defaults = &Strategy{
		Name:      "corral",
		About:     "Corral with its defaults",
		Corral:    true,
		configure: func(*config) error { return nil },
	}
	withLimit = &Strategy{
		Name:      "corral+limit",
		About:     "Corral, allowed 4 queries at once on each node",
		Corral:    true,
		configure: func(c *config) error { return limitLoads(c, 4) },
	}
	withWarm = &Strategy{
		Name:      "corral+warm",
		About:     "Corral, warmed before the clients arrive",
		Corral:    true,
		configure: defaults.configure,
		warms:     true,
	}
	withStale = &Strategy{
		Name:   "corral+stale",
		About:  "Corral, allowed to serve an expired entry if the query fails",
		Corral: true,
		configure: func(c *config) error {
			c.StaleIfError = time.Minute
			return nil
		},
	}
	withOutbox = &Strategy{
		Name:      "corral+outbox",
		About:     "Corral, with a trigger that fills the outbox",
		Corral:    true,
		configure: defaults.configure,
		follows:   true,
	}
	withLag = &Strategy{
		Name:   "corral+lag",
		About:  "Corral, asking the primary for 300 ms after an invalidation",
		Corral: true,
		configure: func(c *config) error {
			c.Lag = 300 * time.Millisecond
			return nil
		},
	}
)

// coalesceOnly turns off every protection that can be turned off.
func coalesceOnly(c *config) error {
	c.Lease, c.Beta, c.Jitter, c.NotFoundTTL = corral.Off, corral.Off, corral.Off, corral.Off
	c.NoCopies = true
	return limitLoads(c, MaxClients)
}

func limitLoads(c *config, most int) (err error) {
	c.Origin, err = corral.NewOrigin(corral.OriginConfig{MaxLoads: most})
	return err
}

// newCache returns one node's cache, which uses either c.Store or plain.
func (s *Strategy) newCache(c config, plain plainStore) (cache, error) {
	if s.configure == nil {
		if s.slots > 0 {
			c.Load = inTurn(s.slots, c.Load)
		}
		return &naiveCache{store: plain, load: c.Load, ttl: c.TTL, lockTTL: s.lockTTL, asyncSet: s.asyncSet}, nil
	}
	c.Name = cacheName
	c.Logger = slog.New(slog.DiscardHandler) // the outages are intended
	if err := s.configure(&c); err != nil {
		return nil, err
	}
	return corral.New(c)
}
