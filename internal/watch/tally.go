package watch

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
)

// maxKeys bounds the keys in a report.
const maxKeys = 24

// A Load is one request to the origin, or one key's share of a batch. Its fields are Key's.
type Load struct {
	// ID, if 0, is taken from Text.
	ID         uint64
	Text       string
	Reason     Reason
	Detail     string
	Took, Life time.Duration
}

// IDOf returns the ID of the key with this text, which is the same on every node.
func IDOf(text string) uint64 { return xxhash.Sum64String(text) }

// A Tally adds up the loads since the last report. Its zero value is ready, and is safe for
// concurrent use.
type Tally struct {
	open atomic.Bool

	mu     sync.Mutex
	totals map[Reason]Cost
	// Each reason ranks its own keys. A key that is invalidated often may be loaded only once
	// on each node, and would be lost among cold ones.
	keys map[Reason]heaviest
}

// Open reports whether anyone is watching. Otherwise Add does nothing.
func (t *Tally) Open() bool { return t.open.Load() }

// Add counts a load. It takes no lock but its own.
func (t *Tally) Add(l Load) {
	if l.ID == 0 {
		l.ID = IDOf(l.Text)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.Open() {
		return
	}
	if t.keys[l.Reason] == nil {
		t.keys[l.Reason] = heaviest{}
	}
	t.keys[l.Reason].add(l)
	t.totals[l.Reason] = t.totals[l.Reason].Plus(Cost{1, l.Took})
}

// restart empties the tally, and returns what it held. The keys of each reason take turns, most
// costly first, so that any end of the list can be cut.
func (t *Tally) restart(open bool) (totals map[Reason]Cost, keys []Key) {
	t.mu.Lock()
	totals, byReason := t.totals, t.keys
	t.totals, t.keys = map[Reason]Cost{}, map[Reason]heaviest{}
	t.open.Store(open)
	t.mu.Unlock()

	var rankings [][]*candidate
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		rankings = append(rankings, byReason[reason].ranked())
	}
	for rank := range maxKeys {
		for _, ranking := range rankings {
			if rank < len(ranking) && len(keys) < maxKeys {
				keys = append(keys, ranking[rank].Key)
			}
		}
	}
	return totals, keys
}
