package corral

import (
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/payload"
)

// Errors to match with errors.Is.
var (
	// ErrNotFound means that the origin has no such key. Loaders return it,
	// and so do reads, on every node. It also matches sql.ErrNoRows.
	ErrNotFound = payload.ErrNotFound
	// ErrOverloaded means that the Origin refused a load to protect itself.
	ErrOverloaded = payload.ErrOverloaded
	// ErrClosed means that the cache has been closed.
	ErrClosed = engine.ErrClosed
)

// A Result is a value and how it was come by.
type Result[V any] struct {
	// Value is shared with other callers: do not modify it.
	Value  V
	Source Source
	// Age is the time since the value's load ended.
	Age time.Duration
	// Stale is set when a stale window let the value be served.
	Stale bool
}

// Source says where a read's answer came from.
type Source uint8

// The sources. The zero Source belongs to a read that failed.
const (
	FromCopy     = Source(flight.FromCopy)     // this node's memory
	FromStore    = Source(flight.FromStore)    // the store
	FromOrigin   = Source(flight.FromOrigin)   // a load made for this call; at most one call per key and load
	FromFlight   = Source(flight.FromFlight)   // a load made for another call, on any node
	FromFallback = Source(flight.FromFallback) // Config.Fallback
)

// String returns "copy", "store", "origin", "flight", "fallback" or "none".
func (s Source) String() string {
	return [...]string{"none", "copy", "store", "origin", "flight", "fallback"}[s]
}
