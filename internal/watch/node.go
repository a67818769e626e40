package watch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/corral/corral/store"
)

// A Node is a cache, as its reports need it.
type Node struct {
	Cache    string
	Unleased bool
	Store    store.Reporter
	Tally    *Tally
	// Stats returns the counts since the cache was made.
	Stats func() (Counts, State)
	Order func() Order
	// Watched is called when reports start and stop.
	Watched func(bool)
}

// Run reports whenever the store asks for it, until ctx ends.
func (n Node) Run(ctx context.Context) {
	report := Report{Cache: Clip(n.Cache), Node: rand.Uint64(), Unleased: n.Unleased}
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.Store.ReportsRequested():
			n.reportWhileWanted(ctx, &report)
		}
	}
}

func (n Node) reportWhileWanted(ctx context.Context, r *Report) {
	host, _ := os.Hostname() // the process ID alone will do
	r.NodeName = Clip(fmt.Sprintf("%s:%d", host, os.Getpid()))
	n.Tally.restart(true)
	n.Watched(true)
	defer n.Tally.restart(false)
	defer n.Watched(false)

	began := time.Now()
	before, _ := n.Stats()
	for ticks := time.Tick(Interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if !n.Store.ReportsWanted() {
			return
		}
		now := time.Now()
		counts, state := n.Stats()
		r.Serial++
		r.Span, r.Counts, r.State, r.Order = now.Sub(began), counts.since(before), state, n.Order()
		r.Totals, r.Keys = n.Tally.restart(true)
		n.Store.Report(r.Encode())
		began, before = now, counts
	}
}
