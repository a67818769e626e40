package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/testserver"
)

func TestForeignDeleteDropsEveryCopy(t *testing.T) {
	t.Parallel()
	redis, db := testserver.Redis(t), newDatabase(0)
	nodes := newFleet(t, 8, redis.URL(), db.config(), patient)
	nodes.awaitCurrent(t, db, 1)
	for _, command := range [][]string{{"DEL", "corral:product:1"}, {"UNLINK", "corral:product:1"}, {"FLUSHALL"}} {
		db.update(1)
		db.forgetUsage()
		redis.Do(command...)
		nodes.awaitCurrent(t, db, 1)
		if command[0] != "FLUSHALL" {
			db.wantLoaded(t, 1)
		}
	}
}

func TestNoNewsIsLostAmongRacingWrites(t *testing.T) {
	t.Parallel()
	onEveryTopology(t, func(t *testing.T, url string, _ []*testserver.Server) {
		db, ids := newDatabase(0), span(0, 4)
		nodes := newFleet(t, 3, url, db.batchConfig(), patient)
		for range 30 {
			nodes.each(func(n node) {
				db.update(ids...)
				err := n.Invalidate(t.Context(), ids...)
				if _, failure := n.GetMany(t.Context(), ids); err != nil || failure != nil {
					t.Error(err, failure)
				}
			})
			nodes.awaitCurrent(t, db, ids...)
		}
	})
}

func TestJitterSpreadsExpiryOverAMinute(t *testing.T) {
	const keys = 50_000
	redis, db := testserver.Redis(t), newDatabase(0)
	c := db.batchConfig()
	c.TTL, c.Tags = 300*time.Second, nil
	n := newFleet(t, 1, redis.URL(), c, patient)[0]

	began := time.Now()
	warmed, err := n.Warm(t.Context(), slices.Values(span(0, keys)), nil)
	if err != nil || warmed.Loaded != keys {
		t.Fatalf("Warm: %+v, error %v", warmed, err)
	}
	n.close(t) // which finishes the last writes
	took := time.Since(began)

	var expiries []time.Duration
	for text := range strings.SplitSeq(redis.Do("EVAL", `local times = {}
		for i, key in ipairs(redis.call('KEYS', 'corral:product:*')) do times[i] = redis.call('PEXPIRETIME', key) end
		return times`, "0"), "\n") {
		ms, err := strconv.ParseInt(text, 10, 64)
		check(t, err)
		expiries = append(expiries, time.UnixMilli(ms).Sub(began))
	}
	first, last := slices.Min(expiries), slices.Max(expiries)
	perSecond := map[time.Duration]int{}
	for _, expiry := range expiries {
		perSecond[expiry/time.Second]++
	}
	worst := slices.Max(slices.Collect(maps.Values(perSecond)))
	t.Logf("%d keys written in %v expire from %v to %v later, at most %d in a second", len(expiries), took, first, last, worst)
	if len(expiries) != keys || first < 239*time.Second || last > c.TTL+took+time.Second || last-first < 59*time.Second {
		t.Error("want every key to expire 240 to 300 s after it was written")
	}
	if worst > keys/40 {
		t.Error("want at most 2.5% of the keys in any second")
	}
}

func TestEveryKeyExpires(t *testing.T) {
	t.Parallel()
	redis, db := testserver.Redis(t), newDatabase(0)
	c := db.batchConfig()
	c.Origin = fleetOrigin(t, 8)
	n, ctx := newFleet(t, 1, redis.URL(), c, patient)[0], t.Context()
	n.wantVersion(t, 1, 0)
	for id, err := range map[int]error{2: corral.ErrNotFound, 3: errDatabase} {
		n.GetOrLoad(ctx, id, func(context.Context) (product, error) { return product{}, err })
	}
	check(t, errors.Join(n.Set(ctx, 4, product{}), n.Invalidate(ctx, 5), n.Expire(ctx, 4, 6), n.InvalidateTags(ctx, "even")))
	release := db.hold()
	defer inBackground(func() { n.wantVersion(t, 7, 0) })()
	defer release()
	db.awaitCalls(t, 2)

	for key := range strings.SplitSeq(redis.Do("KEYS", "*"), "\n") {
		if !strings.HasPrefix(key, "corral:") || redis.Do("PTTL", key) == "-1" {
			t.Errorf("key %q is outside the prefix or has no TTL", key)
		}
	}
}

func TestReleasesWithDifferentTypesShareRedis(t *testing.T) {
	t.Parallel()
	type nextProduct struct{ Version string }
	redis, db := testserver.Redis(t), newDatabase(0)
	old := newFleet(t, 2, redis.URL(), db.config(), patient)
	next := newCache(t, corral.Config[int, nextProduct]{
		Name: "product", TTL: time.Hour, NoCopies: true, Store: open(t, redis.URL(), patient),
		Load: func(ctx context.Context, id int) (nextProduct, error) {
			p, err := db.load(ctx, id)
			return nextProduct{"v" + strconv.Itoa(p.Version)}, err
		},
	})
	for version, invalidate := range []func(){
		func() { check(t, old[0].Invalidate(t.Context(), 1)) },
		func() { check(t, next.Invalidate(t.Context(), 1)) },
		func() { redis.Do("DEL", redisKey(1)) },
		func() {},
	} {
		db.forgetUsage()
		for _, n := range old {
			fleet{n}.awaitCurrent(t, db, 1)
			if p, err := next.Get(t.Context(), 1); err != nil || p.Version != "v"+strconv.Itoa(version) {
				t.Errorf("the next release got %+v, error %v; want version %d", p, err, version)
			}
		}
		db.wantLoaded(t, 2)
		db.update(1)
		invalidate()
	}
}

func TestGarbageInRedisIsAMiss(t *testing.T) {
	t.Parallel()
	const overwriteFields = `for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
		local value = redis.call('HGET', KEYS[1], field)
		redis.call('HSET', KEYS[1], field, %s) end`
	for name, script := range map[string]string{
		"a string":         `redis.call('SET', KEYS[1], 'garbage')`,
		"a list":           `redis.call('DEL', KEYS[1]) redis.call('RPUSH', KEYS[1], 'garbage')`,
		"another's hash":   `redis.call('DEL', KEYS[1]) redis.call('HSET', KEYS[1], 'name', 'garbage')`,
		"garbled fields":   fmt.Sprintf(overwriteFields, `'\255\0garbage'`),
		"empty fields":     fmt.Sprintf(overwriteFields, `''`),
		"truncated fields": fmt.Sprintf(overwriteFields, `value:sub(1, -3)`),
	} {
		t.Run(name, func(t *testing.T) {
			redis, db := testserver.Redis(t), newDatabase(0)
			newFleet(t, 1, redis.URL(), db.config(), patient).awaitCurrent(t, db, 1)
			redis.Do("EVAL", script, "1", redisKey(1))
			db.update(1)
			db.forgetUsage()
			newFleet(t, 2, redis.URL(), db.config(), patient).stampede(t, 1, 1, 1)
			db.wantLoaded(t, 1)
		})
	}
}

// Redis keeps a missing key in its tracking table until the key is written.
func TestKeysThatAreGoneAreNotTracked(t *testing.T) {
	cluster := testserver.Cluster(t)
	redis := testserver.Redis(t)
	for url, servers := range map[string][]*testserver.Server{
		redis.URL():   {redis},
		cluster.URL(): {cluster.Shards[0].Primary, cluster.Shards[1].Primary, cluster.Shards[2].Primary},
	} {
		node := newNode(t, url, config{Name: "product", TTL: time.Minute, Load: newDatabase(0).load}, patient)
		for id := range 100 {
			if id%2 == 0 {
				node.Get(t.Context(), id)
			}
			if err := errors.Join(node.Invalidate(t.Context(), id), node.Expire(t.Context(), 100+id)); err != nil {
				t.Fatal(err)
			}
		}
		for _, server := range servers {
			if n := server.Number("tracking_total_keys"); n > 3 { // the tag log, the requests for reports and the probe
				t.Errorf("%d keys are tracked", n)
			}
		}
	}
}
