// Package top is the operator's side of corral top. It asks a store for the reports of package
// watch, and adds them up into a picture of the fleet.
package top

import (
	"context"
	"slices"
	"time"

	"github.com/corral/corral/internal/watch"
	"github.com/corral/corral/store"
)

const (
	// PollInterval is how often Poll should be called.
	PollInterval = watch.Interval / 2
	// FirstReports is the time from the first Poll by which every node should have reported: half
	// a second for it to notice, its first interval, and some to spare.
	FirstReports = 2 * watch.Interval

	renewInterval = store.RequestLife * 2 / 5
	// silence is how long a node is shown after its last report.
	silence = 3 * watch.Interval
	// maxBytes bounds the reports that a Watcher keeps, by their stored size.
	maxBytes = 64 << 20
)

// A Watcher follows some caches. It is not safe for concurrent use.
type Watcher struct {
	source store.ReportSource
	names  []string
	window time.Duration

	renewed  time.Time
	position uint64
	reports  []received // oldest first
	bytes    int
	kept     map[reportID]bool
}

type received struct {
	watch.Report
	at   time.Time
	size int
}

type reportID struct{ node, serial uint64 }

// New returns a Watcher of the caches with these names, or of all if there are none. Its rates
// cover the last window.
func New(source store.ReportSource, names []string, window time.Duration) *Watcher {
	return &Watcher{source: source, names: names, window: window, kept: map[reportID]bool{}}
}

// Poll keeps the nodes reporting, and takes in their new reports.
func (w *Watcher) Poll(ctx context.Context) error {
	err := w.collect(ctx)
	for len(w.reports) > 0 && time.Since(w.reports[0].at) > w.window {
		w.dropOldest()
	}
	return err
}

func (w *Watcher) collect(ctx context.Context) error {
	if time.Since(w.renewed) >= renewInterval {
		if err := w.source.RequestReports(ctx, w.names); err != nil {
			return err
		}
		w.renewed = time.Now()
	}
	reports, position, err := w.source.Reports(ctx, w.position)
	if err != nil {
		w.renewed = time.Time{} // the store may come back without the request
		return err
	}
	w.position = position
	now := time.Now()
	for _, data := range reports {
		r, err := watch.Decode(data)
		if id := (reportID{r.Node, r.Serial}); err == nil && !w.kept[id] && w.follows(r.Cache) {
			w.kept[id], w.bytes = true, w.bytes+len(data)
			w.reports = append(w.reports, received{r, now, len(data)})
		}
	}
	for w.bytes > maxBytes {
		w.dropOldest()
	}
	return nil
}

func (w *Watcher) dropOldest() {
	oldest := w.reports[0]
	delete(w.kept, reportID{oldest.Node, oldest.Serial})
	w.reports[0], w.reports, w.bytes = received{}, w.reports[1:], w.bytes-oldest.size
}

// follows is needed because the store also has the reports that other watchers have asked for.
func (w *Watcher) follows(cache []byte) bool {
	return len(w.names) == 0 || slices.Contains(w.names, string(cache))
}

// Sample polls for the length of the window, and returns all that it has seen.
func (w *Watcher) Sample(ctx context.Context) (Snapshot, error) {
	end := time.Now().Add(w.window)
	for ticks := time.Tick(PollInterval); ; {
		last := !time.Now().Before(end)
		if err := w.collect(ctx); err != nil || last {
			return w.Snapshot(), err
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return Snapshot{}, ctx.Err()
		}
	}
}
