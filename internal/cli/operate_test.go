package cli

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/testserver"
	"github.com/corral/corral/store/redisstore"
)

type product struct {
	Name    string
	Version int64
}

// A service is a running node whose cache the commands operate on.
type service struct {
	*corral.Cache[string, product]
	store   *redisstore.Store
	release chan struct{} // ends the load of "slow"
}

func startService(t *testing.T, url string) service {
	t.Setenv(redisURLVariable, url)
	s := service{release: make(chan struct{})}
	var err error
	if s.store, err = redisstore.Open(t.Context(), url, redisstore.WithTimeout(operatorTimeout)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.store.Close() })
	var version atomic.Int64
	s.Cache = newCache(t, corral.Config[string, product]{
		Store: s.store, StaleWhileRevalidate: corral.Forever, Lease: time.Minute,
		Tags: func(key string, _ product) []string { return []string{"of:" + key, "\x1b[31m"} },
		Load: func(ctx context.Context, key string) (product, error) {
			switch key {
			case "gone":
				return product{}, corral.ErrNotFound
			case "broken":
				return product{}, errors.New("no \x1b[2Jroute")
			case "slow":
				select {
				case <-s.release:
				case <-ctx.Done():
				}
			}
			return product{key, version.Add(1)}, nil
		},
	})
	return s
}

func newCache[V any](t *testing.T, config corral.Config[string, V]) *corral.Cache[string, V] {
	config.Name, config.TTL, config.Logger = "product", time.Hour, slog.New(slog.DiscardHandler)
	cache, err := corral.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cache.Close() })
	return cache
}

func TestInspectShowsEachState(t *testing.T) {
	redis := testserver.Redis(t)
	s, ctx := startService(t, redis.URL()), t.Context()
	inspect := func(key string, texts ...string) {
		t.Helper()
		invoke(t, "", "inspect", "product", key).expect(exitOK, texts...)
	}

	s.Get(ctx, "42")
	inspect("42", "state fresh", "until it expires; forever while revalidating", "last load", "bytes", `tags of:42, "\x1b[31m"`, "lease free", "back-off none")
	var got struct {
		State  string
		Values []map[string]any
	}
	invoke(t, "", "inspect", "product", "42", "--json").expect(exitOK).decode(&got)
	if got.State != "fresh" || len(got.Values) != 1 || got.Values[0]["fresh_seconds_left"].(float64) < 40*60 || got.Values[0]["revalidate_seconds_left"] != nil {
		t.Errorf("got %+v", got)
	}

	s.Expire(ctx, "42")
	inspect("42", "state stale", "time left expired; forever")
	newCache(t, corral.Config[string, string]{Store: s.store}).GetOrLoad(ctx, "42", func(context.Context) (string, error) { return "12345", nil })
	inspect("42", "state fresh", "size 5 bytes", ": stale")

	s.Get(ctx, "43")
	s.InvalidateTags(ctx, "of:43")
	inspect("43", "state absent", "invalidated, by a tag")

	s.Get(ctx, "44")
	redis.Do("HSET", "corral:product:44", strings.Fields(strings.ReplaceAll("\n"+redis.Do("HKEYS", "corral:product:44")+"\n", "\ns\n", "\n"))[0], "garbage")
	inspect("44", "state absent", "damaged")

	s.Get(ctx, "gone")
	inspect("gone", "state not found")
	s.InvalidateTags(ctx, "any")
	inspect("gone", "state absent", "invalidated, by a tag")
	inspect("\x1b[2J", "state absent")
	testserver.Await(t, "a failure to show", func() bool {
		s.Get(ctx, "broken")
		out := invoke(t, "", "inspect", "product", "broken").expect(exitOK).stdout
		return strings.Contains(out, "failed load") && strings.Contains(out, `no \x1b[2Jroute`)
	})

	go s.Get(ctx, "slow")
	testserver.Await(t, "the lease", func() bool { return redis.Do("EXISTS", "corral:product:slow") == "1" })
	inspect("slow", "state absent", "held by load", "renewed")
	invoke(t, "", "invalidate", "product", "slow").expect(exitOK)
	inspect("slow", "its value will be dropped")
	close(s.release)
}

func TestInspectChangesNothing(t *testing.T) {
	redis := testserver.Redis(t)
	s := startService(t, redis.URL())
	s.Get(t.Context(), "42")
	s.Close()
	before := redis.Info("rdb_changes_since_last_save")
	invoke(t, "", "inspect", "product", "42").expect(exitOK, "state fresh")
	invoke(t, "", "inspect", "prodcut", "42").expect(exitOK, `no cache called "prodcut"`)
	invoke(t, "", "inspect", "product", "42", "--prefix", "other").expect(exitOK, `the prefix "other"`)
	if after := redis.Info("rdb_changes_since_last_save"); after != before {
		t.Errorf("Redis had counted %s changes, and now %s", before, after)
	}
}

func TestInvalidateReachesARunningNode(t *testing.T) {
	s := startService(t, testserver.Redis(t).URL())
	version := func(key string) int64 {
		p, err := s.Get(t.Context(), key)
		if err != nil {
			t.Fatal(err)
		}
		return p.Version
	}
	for _, args := range [][]string{{"1", "1"}, {"--tag", "of:1", "--tag", "x,y"}, {"--all"}} {
		one, other := version("1"), version("other")
		if run := invoke(t, "", append([]string{"invalidate", "product"}, args...)...).expect(exitOK, "Invalidated"); run.stderr != "" {
			t.Error(run.stderr)
		}
		testserver.Await(t, "a new value", func() bool { return version("1") != one })
		if changed := version("other") != other; changed != (args[0] == "--all") {
			t.Errorf("%q: another key changed: %v", args, changed)
		}
	}

	var got invalidation
	invoke(t, "", "invalidate", "product", "1,2").expect(exitOK, `no value for 1 key, such as "1,2"`)
	invoke(t, "", "invalidate", "product", "other", "*", "--json").expect(exitOK).decode(&got)
	if got.Cache != "product" || len(got.Keys) != 2 || !slices.Equal(got.Uncached, []string{"*"}) {
		t.Errorf("got %+v", got)
	}
	for range 2 { // the first mistake must not make the name known
		invoke(t, "", "invalidate", "prodcut", "1").expect(exitFailure, `no cache called "prodcut"`)
	}
}

func TestCommandsFailUnlessRedisDidTheWork(t *testing.T) {
	redis := testserver.Redis(t)
	startService(t, redis.URL()).Get(t.Context(), "42")
	t.Setenv(redisURLVariable, redis.AddUser("reader", "hunter2", "~* +@all -hset -del -zadd"))
	for _, what := range []string{"42", "--tag=of:42", "--all"} {
		invoke(t, "", "invalidate", "product", what).expect(exitFailure, "not confirmed")
	}

	commands := [][]string{{"inspect", "product", "42"}, {"invalidate", "product", "42"}, {"doctor"}}
	for _, args := range commands {
		invoke(t, "", append(args, "--redis=redis://nobody:hunter2@"+redis.Addr())...).expect(exitFailure, "WRONGPASS")
		invoke(t, "", append(args, "--redis=redis://:hunter2/x@"+redis.Addr())...).expect(exitUsage, "malformed URL")
		invoke(t, "", append(args, "--redis=:hunter2@"+redis.Addr())...).expect(exitUsage, "malformed URL")
	}
	redis.Kill()
	for _, args := range commands {
		invoke(t, "", args...).expect(exitFailure, "refused")
	}
}

func TestOperatorsMistakesAreUsageErrors(t *testing.T) {
	t.Setenv(redisURLVariable, "never dialled")
	for _, args := range [][]string{
		{"inspect"}, {"inspect", "product"}, {"inspect", "product", "1", "2"}, {"inspect", "", "1"},
		{"invalidate"}, {"invalidate", "product"}, {"invalidate", "--all"}, {"invalidate", "product", "1", "--all"},
		{"invalidate", "product", ""}, {"invalidate", "product", "--tag="}, {"invalidate", "product", "--all", "--redis="},
		{"doctor", "--prefix="}, {"doctor", "redis://:hunter2@host"},
	} {
		invoke(t, "", args...).expect(exitUsage, "--help")
	}
}

func TestDoctorPrintsFindings(t *testing.T) {
	t.Setenv(redisURLVariable, testserver.Redis(t).AddUser("app", "hunter2", "~corral:* +@all"))
	invoke(t, "", "doctor").expect(exitOK, "ok tracking", "warn eviction no maxmemory")
	var got struct {
		OK       bool
		Findings []redisstore.Finding
	}
	invoke(t, "", "doctor", "--json", "--prefix", "other").expect(exitFailure, "lacks ~other:*").decode(&got)
	if got.OK || len(got.Findings) == 0 {
		t.Errorf("got %+v", got)
	}
}
