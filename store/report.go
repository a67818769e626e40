package store

import (
	"context"
	"time"
)

// The bounds on reports, and on requests for them.
const (
	// RequestLife is how long a request for reports stands.
	RequestLife = 5 * time.Second
	// ReportLife is how long a store keeps a report.
	ReportLife = 2 * time.Second
	// MaxReports is how many reports a store keeps, of all caches. Past it, the oldest go.
	MaxReports = 4096
	// MaxReportBytes is the most that a cache puts in one report.
	MaxReportBytes = 4 << 10
)

// A Reporter is a Session of a store that carries reports from nodes to operators. Neither
// reports nor requests for them touch a record or the tag log, so no Watcher hears of them.
type Reporter interface {
	// ReportsWanted reports whether a request stands for this session's cache. It does no
	// I/O, and may be a few seconds late in turning false.
	ReportsWanted() bool
	// ReportsRequested gets a value when ReportsWanted may have turned true. That includes
	// a request made before the session was attached.
	ReportsRequested() <-chan struct{}
	// Report adds a report, if it can. data is opaque, and differs from any other report's.
	Report(data []byte)
}

// A ReportSource is the operator's side of a store whose sessions are Reporters.
type ReportSource interface {
	// RequestReports asks the caches with these names, or all if there are none, to report for
	// RequestLife. It leaves other requests standing.
	RequestReports(ctx context.Context, names []string) error
	// Reports returns the reports that follow a position, oldest first, and the position of the
	// last. 0 is before all. With no reports it returns 0, since positions may restart.
	Reports(ctx context.Context, after uint64) (reports [][]byte, last uint64, err error)
}
