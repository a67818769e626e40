package top

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/corral/corral/internal/watch"
)

// InvalidatedOften is the reason that only the whole fleet's reports can show.
const InvalidatedOften watch.Reason = "invalidated often"

// often is how many loads in a window, beyond those that expiry explains, make a key InvalidatedOften.
const often = 2

// A Key is what one key costs the origin, at the least.
type Key struct {
	Cache string `json:"cache"`
	Key   string `json:"key"`
	// Reason is the one behind most of the cost.
	Reason watch.Reason `json:"reason"`
	Detail string       `json:"detail,omitempty"`
	Rate
	// Nodes are those that loaded it, most costly first.
	Nodes []Share `json:"nodes"`
}

// A Share is one node's part of a key's cost.
type Share struct {
	Name string `json:"name"`
	Rate
}

// evidence is what the reports say of one key.
type evidence struct {
	text    string
	reasons map[watch.Reason]Rate
	details map[watch.Reason]string
	shares  map[int]Rate // by index of node

	// These cover the loads that gave a value to keep.
	fills map[int]uint64 // by index of node
	life  time.Duration
}

// sumKeys also corrects cache.Reasons, where the fleet's reports show more than a node could tell.
func sumKeys(cache *Cache, nodes []history) (keys []Key) {
	all := map[uint64]*evidence{}
	var window time.Duration
	unleased := false
	for i, h := range nodes {
		span := h.span()
		// Nodes do not report in step, so together their reports reach back up to an interval more.
		window, unleased = max(window, span+watch.Interval), unleased || h.latest().Unleased
		for _, r := range h {
			for _, k := range r.Keys {
				if all[k.ID] == nil {
					all[k.ID] = newEvidence(string(k.Text))
				}
				all[k.ID].add(k, i, span)
			}
		}
	}
	for _, e := range all {
		if reason := e.whyRefilled(window, unleased); reason != "" {
			e.reassignFills(reason, cache.Reasons)
		}
		keys = append(keys, e.sum(cache.Name, nodes))
	}
	maps.DeleteFunc(cache.Reasons, func(_ watch.Reason, r Rate) bool { return r.Loads < 1e-6 }) // but for rounding, all were reassigned
	return keys
}

func newEvidence(text string) *evidence {
	return &evidence{
		text: text, reasons: map[watch.Reason]Rate{}, details: map[watch.Reason]string{},
		shares: map[int]Rate{}, fills: map[int]uint64{}, life: math.MaxInt64,
	}
}

// fillReasons are those of loads that gave a value to keep. A node that lacks the key's last
// value cannot tell them apart.
var fillReasons = []watch.Reason{watch.Cold, watch.Expiring, watch.Invalidated}

func (e *evidence) add(k watch.Key, node int, span time.Duration) {
	rate := rateOf(k.Cost, span)
	e.reasons[k.Reason], e.details[k.Reason], e.shares[node] = e.reasons[k.Reason].plus(rate), k.Detail, e.shares[node].plus(rate)
	if slices.Contains(fillReasons, k.Reason) {
		e.fills[node], e.life = e.fills[node]+k.Loads, min(e.life, k.Life)
	}
}

// whyRefilled returns why the key was filled more than once within window, or "" to leave the
// nodes' own reasons. Expiry explains one load in each life. Any more came of invalidations.
func (e *evidence) whyRefilled(window time.Duration, unleased bool) watch.Reason {
	var fills uint64
	for _, n := range e.fills {
		if unleased { // every node may have loaded it for the same miss
			fills = max(fills, n)
		} else {
			fills += n
		}
	}
	_, invalidated := e.reasons[watch.Invalidated]
	switch {
	case fills < 2:
		return ""
	case e.life > 0 && fills >= 1+uint64(window/e.life)+often:
		return InvalidatedOften
	case e.life > window:
		return watch.Invalidated
	case invalidated:
		return ""
	}
	return watch.Expiring
}

func (e *evidence) reassignFills(to watch.Reason, totals map[watch.Reason]Rate) {
	var moved Rate
	for _, from := range fillReasons {
		moved, totals[from] = moved.plus(e.reasons[from]), totals[from].minus(e.reasons[from])
		delete(e.reasons, from)
	}
	e.reasons[to], totals[to] = moved, totals[to].plus(moved)
}

func (e *evidence) sum(cache string, nodes []history) Key {
	k := Key{Cache: cache, Key: e.text, Reason: Ranked(e.reasons)[0]}
	k.Detail = e.details[k.Reason]
	for _, i := range slices.Sorted(maps.Keys(e.shares)) {
		k.Rate, k.Nodes = k.plus(e.shares[i]), append(k.Nodes, Share{string(nodes[i].latest().NodeName), e.shares[i]})
	}
	slices.SortStableFunc(k.Nodes, func(a, b Share) int { return a.Compare(b.Rate) })
	return k
}

// Ranked returns the reasons, most costly first.
func Ranked(reasons map[watch.Reason]Rate) []watch.Reason {
	return slices.SortedFunc(maps.Keys(reasons), func(a, b watch.Reason) int {
		return cmp.Or(reasons[a].Compare(reasons[b]), cmp.Compare(a, b))
	})
}
