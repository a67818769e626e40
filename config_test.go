package corral_test

import (
	"context"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/store/memstore"
)

func wantFault(t *testing.T, err error, field string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), field) {
		t.Errorf("got error %v, want one that names %s", err, field)
	}
}

func TestNewNamesTheFieldAtFault(t *testing.T) {
	const ttl = time.Second
	fleet, _ := corral.NewOrigin(corral.OriginConfig{Name: "db", FleetLoads: 1})
	load := func(context.Context, int) (string, error) { return "", nil }
	hot := func(keys int, load func(context.Context, int) (string, error), noCopies bool) config {
		return config{Name: "n", TTL: ttl, Store: memstore.New(), HotKeys: keys, Load: load, NoCopies: noCopies}
	}
	_, err := corral.New(config{})
	wantFault(t, err, "Config.TTL is required")
	for field, configs := range map[string][]config{
		"TTL":                  {{}, {TTL: -ttl}, {TTL: 300}, {TTL: corral.Off}, {TTL: corral.Forever}},
		"Name":                 {{TTL: ttl, Store: memstore.New()}, {TTL: ttl, Name: strings.Repeat("n", 201)}},
		"Jitter":               {{TTL: ttl, Jitter: ttl + 1}, {TTL: ttl, Jitter: -1}},
		"Beta":                 {{TTL: ttl, Beta: -1}, {TTL: ttl, Beta: math.NaN()}, {TTL: ttl, Beta: math.Inf(1)}},
		"StaleWhileRevalidate": {{TTL: ttl, StaleWhileRevalidate: -1}},
		"StaleIfError":         {{TTL: ttl, StaleIfError: corral.Off}},
		"NotFoundTTL":          {{TTL: ttl, NotFoundTTL: -1}},
		"Timeout":              {{TTL: ttl, Timeout: corral.Off}},
		"SoftTimeout":          {{TTL: ttl, SoftTimeout: time.Hour}},
		"Lease":                {{TTL: ttl, Lease: 5}},
		"Lag":                  {{TTL: ttl, Lag: -1}, {TTL: ttl, Lag: 25 * time.Hour}},
		"Audit":                {{TTL: ttl, Audit: -1, Load: load}, {TTL: ttl, Audit: 1}, {Name: "n", TTL: ttl, Audit: 1, Load: load, Store: memstore.New(), NoCopies: true}},
		"MaxEntries":           {{TTL: ttl, MaxEntries: -1}},
		"MaxBytes":             {{TTL: ttl, MaxBytes: -1}},
		"MaxBatch":             {{TTL: ttl, MaxBatch: -1}},
		"NoCopies":             {{TTL: ttl, NoCopies: true}},
		"HotKeys":              {{TTL: ttl, HotKeys: 10, Load: load}, hot(10, nil, false), hot(10, load, true), hot(-1, load, false), hot(1_000_001, load, false)},
		"Origin":               {{TTL: ttl, Origin: new(corral.Origin)}, {TTL: ttl, Origin: fleet}},
		"Reload":               {{TTL: ttl, Reload: func(context.Context, int, string) (string, error) { return "", nil }}},
	} {
		for _, c := range configs {
			_, err := corral.New(c)
			wantFault(t, err, "Config."+field+" ")
		}
	}
	for field, c := range map[string]corral.OriginConfig{
		"MaxLoads": {MaxLoads: -1}, "MaxQueue": {MaxQueue: -1}, "MaxWait": {MaxWait: -1}, "Rate": {Rate: math.NaN()},
		"BreakerFailures": {BreakerFailures: 1}, "BreakerCooldown": {BreakerCooldown: -1},
		"FleetLoads": {FleetLoads: -1}, "Name": {FleetLoads: 1},
	} {
		_, err := corral.NewOrigin(c)
		wantFault(t, err, "OriginConfig."+field+" ")
	}
}

func TestTypesThatAStoreCannotCarry(t *testing.T) {
	type pair struct{ A, B any }
	type account struct{ Owner struct{ secret string } }
	_, err := corral.New(corral.Config[pair, int]{Name: "n", TTL: time.Second, Store: memstore.New()})
	wantFault(t, err, "Config.Key")
	_, err = corral.New(corral.Config[int, account]{Name: "n", TTL: time.Second, Store: memstore.New()})
	wantFault(t, err, "account.Owner.secret")

	alone := open(t, corral.Config[pair, account]{TTL: time.Hour})
	var want account
	want.Owner.secret = "kept"
	alone.Set(t.Context(), pair{1, 2}, want)
	got, _ := alone.Get(t.Context(), pair{1, 2})
	equal(t, "with no store", got, want)
}

func TestKeysOfEveryKindReachOtherNodes(t *testing.T) {
	type id int8
	type pair struct{ A, B string }
	shareKeys(t, nil, "", "a:b", "\x00\xff\r\n", strings.Repeat("k", 64<<10))
	shareKeys[id](t, nil, -128, 0, 127)
	shareKeys[uint64](t, nil, 0, math.MaxUint64)
	shareKeys(t, nil, netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1"))
	shareKeys(t, func(p pair) string { return p.A + "/" + p.B }, pair{"a", "b"}, pair{"ab", ""})

	node := open(t, corral.Config[string, int]{TTL: time.Hour, Store: memstore.New()})
	wantFault(t, node.Set(t.Context(), strings.Repeat("k", 64<<10+1), 0), "longer than")
	wantFault(t, node.Invalidate(t.Context(), "short", strings.Repeat("k", 64<<10+1)), "longer than")
}

func shareKeys[K comparable](t *testing.T, text func(K) string, keys ...K) {
	t.Helper()
	c := corral.Config[K, int]{TTL: time.Hour, Store: memstore.New(), Key: text}
	writer, reader := open(t, c), open(t, c)
	for round := range 2 {
		for i, key := range keys {
			writer.Set(t.Context(), key, 10*i+round)
		}
		for i, key := range keys {
			got, _ := reader.Get(t.Context(), key)
			equal(t, "value", got, 10*i+round)
		}
	}
}

type (
	// A pageKey has the MarshalText of its address, which leaves out the path.
	pageKey struct {
		netip.Addr
		Path string
	}
	hostKey   struct{ netip.Addr }
	nestedKey struct{ pageKey }
)

func TestAKeyIsNotNamedByOneOfItsFields(t *testing.T) {
	host := netip.MustParseAddr("192.0.2.1")
	shareKeys(t, nil, pageKey{host, "/a"}, pageKey{host, "/b"})
	shareKeys(t, nil, nestedKey{pageKey{host, "/a"}}, nestedKey{pageKey{host, "/b"}})
	shareKeys(t, nil, hostKey{host}, hostKey{})
}

func TestUnequalKeysWithOneTextDoNotWaitOutTheLease(t *testing.T) {
	withStore(t, func(w *world) {
		node := open(w, corral.Config[time.Time, string]{TTL: time.Minute, Store: w.store,
			Load: func(ctx context.Context, _ time.Time) (string, error) { return w.load(ctx, 1) }})
		w.takes(loadTime, loadTime, func() {
			together(2, func(int) {
				_, err := node.Get(w.Context(), time.Unix(0, 0).In(time.FixedZone("east", 3600)))
				w.is(err, nil)
			})
		})
		w.wantCalls(1)
	})
}

func TestKeysHaveATextOnlyWithAStore(t *testing.T) {
	either(t, func(w *world) {
		text, err := w.node(config{}).KeyText(42)
		if w.store == nil {
			w.mentions(err, "without a Store")
		} else {
			equal(w, "text", text, "42")
		}
	})
}
