package watch

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// maxCandidates bounds a heaviest. It keeps every key with over 2/maxCandidates of the cost.
	maxCandidates = 512
	// leastWeight lets loads too quick to time be ranked by their number.
	leastWeight = time.Microsecond
)

// A heaviest finds the most costly keys of a stream in bounded memory, by the method of Misra and
// Gries. A key's Cost counts from when it was last admitted, so it never errs high.
type heaviest map[uint64]*candidate

type candidate struct {
	Key
	// weight is the key's cost, less what evictions have taken from every key.
	weight time.Duration
}

func (h heaviest) add(l Load) {
	c := h[l.ID]
	if c == nil {
		if len(h) == maxCandidates {
			h.evictLighterHalf()
		}
		c = &candidate{Key: Key{ID: l.ID, Text: Clip(l.Text), Reason: l.Reason, Life: l.Life}}
		h[l.ID] = c
	}
	c.Cost, c.Life, c.Detail = c.Plus(Cost{1, l.Took}), min(c.Life, l.Life), l.Detail
	c.weight += max(l.Took, leastWeight)
}

func (h heaviest) evictLighterHalf() {
	weights := make([]time.Duration, 0, maxCandidates)
	for _, c := range h {
		weights = append(weights, c.weight)
	}
	slices.Sort(weights)
	median := weights[len(weights)/2]
	for id, c := range h {
		if c.weight -= median; c.weight <= 0 {
			delete(h, id)
		}
	}
}

// ranked returns the candidates, most costly first.
func (h heaviest) ranked() []*candidate {
	return slices.SortedFunc(maps.Values(h), func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(b.Took, a.Took), cmp.Compare(b.Loads, a.Loads))
	})
}
