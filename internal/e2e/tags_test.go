package e2e

import (
	"context"
	"maps"
	"testing"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/testserver"
)

var groupWrites = map[string]func(context.Context, node) error{
	"InvalidateTags": func(ctx context.Context, n node) error { return n.InvalidateTags(ctx, "odd", "even") },
	"Clear":          func(ctx context.Context, n node) error { return n.Clear(ctx) },
}

func (n node) fill(t *testing.T, ids []int) {
	t.Helper()
	_, err := n.GetMany(t.Context(), ids)
	check(t, err)
}

func TestGroupInvalidationCostsTheSameForManyEntries(t *testing.T) {
	t.Parallel()
	for name, write := range groupWrites {
		t.Run(name, func(t *testing.T) {
			redis, db := testserver.Redis(t), newDatabase(0)
			c := db.batchConfig()
			c.NoCopies = true
			n := newFleet(t, 1, redis.URL(), c, patient)[0]
			// The node may read its log at any time, so those commands are left out.
			cost := func(entries int) map[string]int {
				n.fill(t, span(0, entries))
				awaitInRedis(t, redis.URL(), c, span(0, entries)...)
				redis.Do("CONFIG", "RESETSTAT")
				check(t, write(t.Context(), n))
				calls := redis.Calls()
				t.Logf("%d entries: %v", entries, calls)
				for _, command := range []string{"config|resetstat", "client|caching", "evalsha", "zrange", "zrangebyscore", "pttl", "time", "touch"} {
					delete(calls, command)
				}
				return calls
			}
			if one, many := cost(1), cost(2000); !maps.Equal(one, many) || many["zadd"] == 0 || many["scan"]+many["keys"] > 0 {
				t.Errorf("%v for one entry and %v for 2,000; want the same writes to the log, and no scan", one, many)
			}
		})
	}
}

func TestTagReachesEveryNodeAndSparesOtherTags(t *testing.T) {
	t.Parallel()
	onRedisAndCluster(t, func(t *testing.T, url string) {
		db, ids := newDatabase(0), span(0, 10)
		nodes := newFleet(t, 8, url, db.batchConfig(), patient)
		nodes.awaitCurrent(t, db, ids...)
		db.update(1, 3, 5, 7, 9)
		db.forgetUsage()
		check(t, nodes[0].InvalidateTags(t.Context(), "odd"))
		nodes.awaitCurrent(t, db, ids...)
		db.wantLoaded(t, 5)
	})
}

func TestLostTagLogRevivesNothing(t *testing.T) {
	t.Parallel()
	for name, write := range groupWrites {
		t.Run(name, func(t *testing.T) {
			redis, db := testserver.Redis(t), newDatabase(0)
			link, url := through(t, redis)
			writer, cutOff := newNode(t, redis.URL(), db.batchConfig(), patient), newNode(t, url, db.batchConfig(), patient)
			fleet{writer, cutOff}.awaitCurrent(t, db, 1, 2, 3)

			link.Cut()
			db.update(1, 2, 3)
			check(t, write(t.Context(), writer))
			if redis.Do("DEL", tagLogKey) != "1" {
				t.Fatalf("no tag log among the keys:\n%s", redis.Do("KEYS", "*"))
			}

			writer.wantVersion(t, 1, 1)
			newNode(t, redis.URL(), db.batchConfig(), patient).wantVersion(t, 2, 1)
			link.Restore()
			fleet{cutOff}.awaitCurrent(t, db, 3)
		})
	}
}

func TestClearReclaimsEntriesThatHaveNoTTL(t *testing.T) {
	t.Parallel()
	onEveryTopology(t, func(t *testing.T, url string, servers []*testserver.Server) {
		const entries = 1200 // more than one page of SCAN
		c := newDatabase(0).batchConfig()
		c.StaleWhileRevalidate = corral.Forever
		n := newFleet(t, 1, url, c, patient)[0]
		n.fill(t, span(0, entries))
		c.Name = "product2"
		newFleet(t, 1, url, c, patient)[0].fill(t, span(0, 10))
		if got := countKeys("corral:product:*", servers); got != entries {
			t.Fatalf("%d entries in Redis, want %d", got, entries)
		}

		check(t, n.Clear(t.Context()))
		n.wantVersion(t, 1, 0)
		await(t, "the cleared entries to go", func() bool { return countKeys("corral:product:*", servers) <= 1 })
		if own, other := countKeys(redisKey(1), servers), countKeys("corral:product2:*", servers); own != 1 || other != 10 {
			t.Errorf("left: %d entries loaded since and %d of another cache, want 1 and 10", own, other)
		}
	})
}
