// Package engine runs a cache's writes, and the reads that are not hits. It feeds events to
// the flights of package flight, and carries out their effects.
//
//	read.go      a copy answers, or the caller waits; then the last resorts
//	call.go      one caller's wait
//	shard.go     the flights by key, and the one place where they are stepped
//	driver.go    the loop that does what they ask for: exchange.go and load.go
//
// docs/architecture.md has the order of the locks.
package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/codec"
	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/guard"
	"github.com/corral/corral/internal/link"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/logs"
	"github.com/corral/corral/internal/replay"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/internal/tally"
	"github.com/corral/corral/internal/values"
	"github.com/corral/corral/store"
)

// ErrClosed is corral.ErrClosed.
var ErrClosed = errors.New("corral: cache closed")

// Config is corral.Config, validated and with its defaults applied.
type Config[K comparable, V any] struct {
	Name      string
	Load      func(context.Context, K) (V, error)
	LoadMany  func(context.Context, []K) (map[K]V, error)
	Reload    func(context.Context, K, V) (V, error)
	Fallback  func(context.Context, K, error) (V, error)
	Partition func(K) string
	Context   func(context.Context) context.Context
	Observer  Observer
	Log       *logs.Logger

	Timeout, SoftTimeout, Lag time.Duration
	Beta                      float64
	MaxBatch                  int
	// LogKeep is how long the tag log must outlive the node.
	LogKeep time.Duration

	Flights flight.Config
	Keys    codec.Keys[K]
	Values  *values.Builder[K, V]
	Copies  *local.Table[K, V]
	Guard   *guard.Guard
	Store   store.Store   // or nil
	Loads   *LoadCounters // the audit's engine shares the cache's
}

// An Observer is a corral.Observer.
type Observer interface {
	StartLoad(ctx context.Context, cache string, keys int, background bool) (context.Context, func(error))
	StartWait(ctx context.Context, cache string, keys int) func(error)
}

// Counters are the counts of corral.Stats. Reads are by source, but for those from copies.
type Counters struct {
	Hits                                      local.Counter
	Reads                                     [flight.FromFallback + 1]atomic.Uint64
	Stale, NotFound, Shed, Fenced, Unstorable atomic.Uint64
	Waits                                     tally.Durations
}

// LoadCounters count the calls of a loader.
type LoadCounters struct {
	tally.Durations
	Refreshes, Errors atomic.Uint64
}

// A KeyLoad is one key's part in a call of a loader.
type KeyLoad[K comparable, V any] struct {
	Text string
	// Took is the call's time, divided among its keys.
	Took   time.Duration
	Result *flight.Result
	// Replaced is the key's last value, valid or not, if the node still had it.
	Replaced *local.Copy[K, V]
}

// An Engine is safe for concurrent use.
type Engine[K comparable, V any] struct {
	start time.Time
	// Link is nil without a store.
	Link *link.Link
	Config[K, V]
	Counters Counters
	// Watcher, if set, is told of each key whose loader was called. A shard is locked meanwhile.
	Watcher atomic.Pointer[func(KeyLoad[K, V])]

	View       *taglog.View
	Partitions *guard.Partitions[K, *handover]
	// Life ends when Close begins, and Close then waits for Background.
	Life       context.Context
	Background sync.WaitGroup

	script    replay.Script
	shards    [shardCount]shard[K, V]
	refreshes refreshQueue[K, V]
	exchanges sync.Pool
	stop      context.CancelFunc
	closed    atomic.Bool
	flights   sync.WaitGroup
}

// New starts an Engine. It does not wait for the store.
func New[K comparable, V any](config Config[K, V]) *Engine[K, V] {
	e := &Engine[K, V]{Config: config, start: time.Now(), script: replay.Of(config.Observer)}
	e.View = taglog.NewView(e.Copies.Tick)
	e.Partitions = guard.NewPartitions(e.Guard, e.Partition, e.callWitness)
	e.Life, e.stop = context.WithCancel(context.Background())
	if e.Store == nil {
		return e
	}
	e.Link = link.Open(link.Config{
		Store: e.Store, Name: e.Name, Type: e.Values.Type, View: e.View, LogKeep: e.LogKeep, Lag: e.Lag,
		AwaitTurn: e.script.AwaitTurn, KeyChanged: e.pushed, Overflowed: e.Log.Overflowed,
		LinkChanged: func(status store.Link) {
			e.stepAll(flight.Changed{By: flight.Unknown, Failover: status.Failover})
			e.Log.Link(status)
		},
	})
	return e
}

// Close is corral.Cache.Close. It must be called once.
func (e *Engine[K, V]) Close() error {
	e.closed.Store(true)
	e.stop()
	e.stepAll(flight.Closed{Err: ErrClosed})
	e.flights.Wait()
	e.Background.Wait()
	e.Copies.Clear()
	if e.Link != nil {
		if n := e.Link.Close(); n > 0 {
			return fmt.Errorf("corral: closed with %d invalidations that the store has not taken", n)
		}
	}
	return nil
}

// Now reads the monotonic clock. No value's age depends on a wall clock.
func (e *Engine[K, V]) Now() time.Duration { return time.Since(e.start) }

// AwaitTurn does nothing unless a test is replaying a run. The keys tell apart goroutines that are
// about to do the same thing.
func (e *Engine[K, V]) AwaitTurn(action string, keys ...K) {
	if e.script.AwaitTurn != nil {
		e.script.AwaitTurn(fmt.Sprint(action, keys))
	}
}

// A name is a key, its text in the store, and its hash and partition on this node.
type name[K comparable] struct {
	key       K
	text      string
	id        uint64
	partition *guard.Partition[K, *handover]
}

// nameOf copies key, which may point into a buffer that the caller will reuse.
func (e *Engine[K, V]) nameOf(key K) (n name[K], err error) {
	n.key = e.Keys.Own(key)
	n.partition = e.Partitions.Of(n.key)
	n.text, n.id, err = e.Keys.Name(n.key)
	return n, err
}
