package top

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/corral/corral/internal/watch"
)

// A Snapshot is the fleet of late. Its texts come from the nodes, and may hold any bytes.
type Snapshot struct {
	// Caches is in order of name, and Keys has the most costly first.
	Caches []Cache `json:"caches"`
	Keys   []Key   `json:"keys"`
}

// Figures describe a cache on one node, or are the sums for all its nodes.
type Figures struct {
	Reads float64 `json:"reads_per_second"`
	// Hits are the reads that a copy or the store answered.
	Hits       float64 `json:"hits_per_second"`
	Errors     float64 `json:"errors_per_second"`
	Loads      float64 `json:"loads_per_second"`
	Shed       float64 `json:"shed_per_second"`
	Limit      int     `json:"limit"`
	Queued     int     `json:"queued"`
	Mismatches uint64  `json:"mismatches"`
	// Busy is the seconds that loads took in each second.
	Busy float64 `json:"busy"`
}

func (f Figures) plus(g Figures) Figures {
	return Figures{
		f.Reads + g.Reads, f.Hits + g.Hits, f.Errors + g.Errors, f.Loads + g.Loads, f.Shed + g.Shed,
		f.Limit + g.Limit, f.Queued + g.Queued, f.Mismatches + g.Mismatches, f.Busy + g.Busy,
	}
}

// A Mode is what corral mode has set.
type Mode struct {
	Mode     string  `json:"mode"`
	MaxLoads int     `json:"max_loads,omitempty"`
	Left     float64 `json:"mode_seconds_left,omitempty"`
}

var normal = Mode{Mode: "normal"}

// A Cache is the nodes that use one name.
type Cache struct {
	Name string `json:"name"`
	Figures
	// Mode is the one with most time left on any node, and NodesInMode is how many have it.
	Mode
	NodesInMode int `json:"nodes_in_mode"`
	// Reasons covers all loads, those of keys that are not listed too.
	Reasons map[watch.Reason]Rate `json:"reasons"`
	// Nodes has the busiest first.
	Nodes []Node `json:"nodes"`
}

// A Node is a cache in one process.
type Node struct {
	Name string `json:"name"`
	Figures
	Mode
	Breaker string `json:"breaker"`
}

// A Rate is a cost for each second.
type Rate struct {
	Loads float64 `json:"loads_per_second"`
	Busy  float64 `json:"busy"`
}

func rateOf(c watch.Cost, span time.Duration) Rate {
	return Rate{float64(c.Loads) / span.Seconds(), c.Took.Seconds() / span.Seconds()}
}

func (r Rate) plus(other Rate) Rate { return Rate{r.Loads + other.Loads, r.Busy + other.Busy} }

func (r Rate) minus(other Rate) Rate {
	return Rate{max(r.Loads-other.Loads, 0), max(r.Busy-other.Busy, 0)}
}

// Compare puts the more costly first.
func (r Rate) Compare(other Rate) int {
	return cmp.Or(cmp.Compare(other.Busy, r.Busy), cmp.Compare(other.Loads, r.Loads))
}

// A history is one node's reports, oldest first.
type history []received

func (h history) latest() received { return h[len(h)-1] }

func (h history) span() (span time.Duration) {
	for _, r := range h {
		span += r.Span
	}
	return span
}

// Snapshot adds up the reports in the window. A cache that was asked for by name is listed even
// if it has no nodes.
func (w *Watcher) Snapshot() Snapshot {
	byNode := map[uint64]history{}
	for _, r := range w.reports {
		byNode[r.Node] = append(byNode[r.Node], r)
	}
	byCache := map[string][]history{}
	for _, name := range w.names {
		byCache[name] = nil
	}
	for _, id := range slices.Sorted(maps.Keys(byNode)) {
		if last := byNode[id].latest(); time.Since(last.at) <= silence {
			byCache[string(last.Cache)] = append(byCache[string(last.Cache)], byNode[id])
		}
	}
	s := Snapshot{Caches: []Cache{}, Keys: []Key{}}
	for _, name := range slices.Sorted(maps.Keys(byCache)) {
		cache := sumCache(name, byCache[name])
		s.Keys = append(s.Keys, sumKeys(&cache, byCache[name])...)
		s.Caches = append(s.Caches, cache)
	}
	slices.SortFunc(s.Keys, func(a, b Key) int {
		return cmp.Or(a.Compare(b.Rate), cmp.Compare(a.Cache, b.Cache), cmp.Compare(a.Key, b.Key))
	})
	return s
}

func sumCache(name string, nodes []history) Cache {
	c := Cache{Name: name, Mode: normal, Reasons: map[watch.Reason]Rate{}, Nodes: []Node{}}
	for _, h := range nodes {
		n := sumNode(h, c.Reasons)
		c.Figures, c.Nodes = c.plus(n.Figures), append(c.Nodes, n)
		if n.Left > c.Left {
			c.Mode = n.Mode
		}
	}
	for _, n := range c.Nodes {
		if n.Mode.Mode == c.Mode.Mode && n.MaxLoads == c.MaxLoads {
			c.NodesInMode++
		}
	}
	slices.SortFunc(c.Nodes, func(a, b Node) int { return cmp.Or(cmp.Compare(b.Busy, a.Busy), cmp.Compare(a.Name, b.Name)) })
	return c
}

// sumNode also adds the node's loads to reasons.
func sumNode(h history, reasons map[watch.Reason]Rate) Node {
	last, span := h.latest(), h.span()
	n := Node{Name: string(last.NodeName), Mode: normal, Breaker: last.Breaker}
	n.Limit, n.Queued, n.Mismatches = last.Limit, last.Queued, last.Mismatches
	if left := last.ModeLeft - time.Since(last.at); left > 0 {
		n.Mode = Mode{last.Mode, last.MaxLoads, left.Seconds()}
	}
	perSecond := func(count uint64) float64 { return float64(count) / span.Seconds() }
	for _, r := range h {
		n.Figures = n.plus(Figures{
			Reads: perSecond(r.Reads), Hits: perSecond(r.Hits), Errors: perSecond(r.Errors), Loads: perSecond(r.Loads), Shed: perSecond(r.Shed),
		})
		for reason, cost := range r.Totals {
			rate := rateOf(cost, span)
			n.Busy, reasons[reason] = n.Busy+rate.Busy, reasons[reason].plus(rate)
		}
	}
	return n
}
