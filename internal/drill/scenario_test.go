package drill

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const many = math.MaxInt32

// A claim bounds one measure of one strategy's row.
type claim struct {
	strategy    *Strategy
	measure     *Measure
	least, most float64
}

// claims is what each scenario exists to show, with 4 nodes and 50 clients. On
// fake time nothing but the queries and the polling takes any.
var claims = map[string][]claim{
	"breakdown": {
		{none, Loads, 50, 50}, {none, Peak, 50, 50}, {none, Slowest, 100, 100},
		{pollingLock, Loads, 1, 1}, {pollingLock, Slowest, 100, 150},
		{singleflight, Loads, 4, 4},
		{defaults, Loads, 1, 1}, {defaults, Slowest, 100, 100},
	},
	"expiry": {
		{none, Loads, 120, 150},
		{pollingLock, Loads, 3, 3}, {pollingLock, SlowReads, 90, many},
		{singleflight, Loads, 12, 12}, {singleflight, SlowReads, 90, many},
		{xfetch, SlowReads, 0, 0}, {swr, SlowReads, 0, 0},
		{defaults, SlowReads, 0, 0}, {defaults, Peak, 1, 1},
	},
	"avalanche": {
		{none, Peak, 48, 50}, {singleflight, Peak, 44, 50}, {pollingLock, Loads, 60, 60}, {pollingLock, Peak, 30, 50},
		{jitter, Peak, 1, 42}, {defaults, Peak, 1, 29},
	},
	"penetration": {
		{none, Loads, 600, many}, {pollingLock, Loads, 200, many}, {singleflight, Loads, 400, many},
		{defaults, Loads, 20, 20},
	},
	"cold-start": {
		{none, Loads, 151, many}, {defaults, Loads, 150, 150},
		{withLimit, Peak, 16, 16}, {withWarm, Loads, 150, 150}, {withWarm, SlowReads, 0, 0},
	},
	"slow-origin": {
		{none, Loads, 50, 50}, {pollingLock, Loads, 2, 2}, {longLock, Loads, 1, 1},
		{singleflight, Loads, 4, 4}, {defaults, Loads, 1, 1},
	},
	"holder-crash": {
		{pollingLock, Slowest, 1400, 1600}, {longLock, Slowest, 4900, 5100},
		{singleflight, Loads, 4, 4}, {singleflight, Slowest, 100, 100},
		{defaults, Loads, 2, 2}, {defaults, Slowest, 1400, 1700},
	},
	"redis-outage": {
		{none, Loads, 600, 750}, {pollingLock, Loads, 600, 750}, {singleflight, Loads, 500, 750},
		{defaults, Loads, 0, 20},
	},
	"slow-redis": {
		{none, InTime, 60, 70}, {none, Slowest, 200, 200}, {pollingLock, InTime, 60, 70},
		{asyncSet, Errors, 0, 0}, {asyncSet, Slowest, 140, 140},
		{defaults, Errors, 0, 0}, {defaults, Loads, 996, 1500},
	},
	// While reads arrive the origin can answer 50% of them, or 32% with 16 queries at
	// once. It has up to a second more for the last ones.
	"overload": {
		{none, InTime, 10, 20}, {none, Peak, 500, many}, {pollingLock, InTime, 10, 20}, {fixedLimit, InTime, 10, 25},
		{defaults, InTime, 0.85 * 50, 60}, {defaults, Peak, 25, 2 * connections},
		{withLimit, Peak, 16, 16}, {withLimit, InTime, 0.85 * 32, 38},
	},
	"origin-outage": {
		{none, Loads, 600, many}, {none, Errors, 550, 650}, {pollingLock, Peak, 1, 2},
		{defaults, Loads, 3, 20}, {defaults, Errors, 550, many},
		{withStale, Loads, 3, 20}, {withStale, Errors, 0, 0},
	},
	"stale-write": {
		{none, StaleReads, 900, many}, {pollingLock, StaleReads, 900, many},
		{defaults, StaleReads, 0, 0}, {defaults, Loads, 2, 2},
	},
	"missed-invalidation": {
		{none, StaleReads, 900, many}, {defaults, StaleReads, 900, many},
		{withOutbox, StaleReads, 0, 50}, {withOutbox, Loads, 1, 1},
	},
	"replica-lag": {
		{none, StaleReads, 800, many}, {defaults, StaleReads, 800, many},
		{withLag, StaleReads, 0, 0}, {withLag, Loads, 2, 2},
	},
}

func open(t *testing.T, options Options) *Drill {
	t.Helper()
	d, err := Open(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func closeDrill(t *testing.T, d *Drill) {
	t.Helper()
	if err := d.Close(); err != nil {
		t.Error(err)
	}
}

// scenario returns the scenario called name, with only the strategies given.
func scenario(name string, only ...*Strategy) *Scenario {
	s := *Scenarios[slices.IndexFunc(Scenarios, func(s *Scenario) bool { return s.Name == name })]
	if len(only) > 0 {
		s.Strategies = only
	}
	return &s
}

func verify(t *testing.T, d *Drill, s *Scenario, claims ...claim) []Row {
	t.Helper()
	rows, err := d.Run(t.Context(), s, func() {})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range claims {
		if got := c.measure.Of(rows[slices.Index(s.Strategies, c.strategy)]); got < c.least || got > c.most {
			t.Errorf("%s with %s: %s is %v, want %v to %v", s.Name, c.strategy.Name, c.measure.Name, got, c.least, c.most)
		}
	}
	for _, row := range rows {
		if row.Deadline > 0 && row.Reads != len(s.traffic.arrivals(d.options.Clients)) {
			t.Errorf("%s with %s: %d reads, which is not one for each arrival", s.Name, row.Strategy, row.Reads)
		}
		if row.Reads == 0 || row.Errors > 0 && s.Clients != Errors {
			t.Errorf("%s with %s: %d of %d reads failed", s.Name, row.Strategy, row.Errors, row.Reads)
		}
	}
	return rows
}

// verifyNoWorseThanNone checks that Corral's defaults fail no more reads than no
// protection. They may take half a second to notice that the origin is back, so
// the reads that arrive in that time are allowed for, and no later one may fail.
func verifyNoWorseThanNone(t *testing.T, s *Scenario, rows []Row, clients int) {
	t.Helper()
	unprotected, protected := rows[slices.Index(s.Strategies, none)], rows[slices.Index(s.Strategies, defaults)]
	allowed := unprotected.Errors
	if s.Name == "origin-outage" {
		back, noticed := protected.Outage.To, protected.Outage.To+500*time.Millisecond
		for _, a := range s.traffic.arrivals(clients) {
			if back <= a.due && a.due < noticed {
				allowed++
			}
		}
		if last := slices.Max(protected.Failures); last >= noticed {
			t.Errorf("%s: Corral failed a read %v after the origin's return", s.Name, last-back)
		}
	}
	if protected.Errors > allowed {
		t.Errorf("%s: Corral failed %d reads and none %d; %d are allowed", s.Name, protected.Errors, unprotected.Errors, allowed)
	}
}

func TestEachScenarioShowsWhatItClaims(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := open(t, Options{Nodes: 4, Clients: 50})
		defer closeDrill(t, d)
		began := time.Now()
		for _, s := range Scenarios {
			if len(claims[s.Name]) == 0 {
				t.Errorf("%s claims nothing", s.Name)
			}
			verifyNoWorseThanNone(t, s, verify(t, d, s, claims[s.Name]...), d.options.Clients)
		}
		if took := time.Since(began); took > 52*time.Second {
			t.Errorf("the scripts last %v, which leaves a real drill too little of its minute", took)
		}
	})
}

func TestOneNodeAndOneClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := open(t, Options{Nodes: 1, Clients: 1})
		defer closeDrill(t, d)
		for _, s := range Scenarios {
			if !s.killsNode {
				verify(t, d, s)
			} else if _, err := d.Run(t.Context(), s, nil); err == nil {
				t.Errorf("%s ran with one node", s.Name)
			}
		}
	})
}

func TestQueriesBeyondTheConnectionsQueueAndAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients = 2*connections + 1
		d := open(t, Options{Nodes: 2, Clients: clients})
		defer closeDrill(t, d)
		rows := verify(t, d, scenario("breakdown", none), claim{none, Peak, clients, clients}, claim{none, Slowest, 300, 300})
		if rows[0].Reads != 100*clients {
			t.Errorf("%d reads, want %d", rows[0].Reads, 100*clients)
		}
	})
}

func TestCancellationEndsEveryScenarioAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := open(t, Options{Nodes: 2, Clients: 5})
		defer closeDrill(t, d)
		for _, s := range Scenarios {
			for _, after := range []time.Duration{0, 50 * time.Millisecond, 350 * time.Millisecond} {
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(after, cancel) // not a deadline, which Corral would see coming
				began := time.Now()
				_, err := d.Run(ctx, s, func() {})
				if took := time.Since(began); took > after || !errors.Is(err, context.Canceled) {
					t.Errorf("%s, cancelled after %v, ended after %v with %v", s.Name, after, took, err)
				}
				cancel()
			}
		}
	})
}

func TestPercentile(t *testing.T) {
	var sorted []time.Duration
	for ms := range 150 {
		sorted = append(sorted, time.Duration(ms+1)*time.Millisecond)
	}
	for percent, want := range map[int]float64{50: 75, 99: 149, 100: 150} {
		if got := percentile(sorted, percent); got != want {
			t.Errorf("p%d is %v, want %v", percent, got, want)
		}
	}
}
