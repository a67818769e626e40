// Package link is a cache's connection to its store. It retries writes until they are
// delivered, and keeps the view of the tag log current. A read waits for both, since it
// could otherwise return a value that has been invalidated.
package link

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/store"
)

// Config is what a Link needs of its cache. The callbacks must not block.
type Config struct {
	Store store.Store
	Name  string
	Type  uint64
	View  *taglog.View
	// LogKeep is how long the tag log must outlive the node.
	LogKeep time.Duration
	// Lag is this node's. Its writes are remembered for the longest Lag of any node.
	Lag time.Duration
	// KeyChanged passes on store.Watcher's call.
	KeyChanged func(key string)
	// LinkChanged is called after the Link has acted on a change.
	LinkChanged func(store.Link)
	// Overflowed is called when undelivered writes are replaced by a Clear.
	Overflowed func()
	// AwaitTurn, which may be nil and may block, is replay.Script's.
	AwaitTurn func(what string)
}

// A Link is safe for concurrent use.
type Link struct {
	config  Config
	session store.Session
	status  atomic.Pointer[store.Link]
	errors  atomic.Uint64

	// Reports that the tag log may have changed, and how many of them the view reflects.
	logChanges, logChangesRead atomic.Uint64
	// logChangesAtFailover is logChanges as of the last failover.
	logChangesAtFailover atomic.Uint64
	// pendingCount is pending.len(), for reading without the lock.
	pendingCount atomic.Int64

	// When the tag log was last read, and the Lag that it had. Both are owned by run.
	syncedAt time.Time
	fleetLag time.Duration

	wake    chan struct{}
	closing chan struct{}
	closed  chan struct{}

	mu             sync.Mutex
	pending        backlog // writes that the store has not acknowledged
	recent         history // writes that it has, but that a failover could lose
	unansweredSets unansweredSets
	next           *Pass // the pass that will start next
}

// Open attaches to the store and starts the Link's goroutine.
func Open(config Config) *Link {
	l := &Link{
		config:         config,
		wake:           make(chan struct{}, 1),
		closing:        make(chan struct{}),
		closed:         make(chan struct{}),
		next:           newPass(),
		unansweredSets: unansweredSets{},
	}
	l.session = config.Store.Attach(config.Name, watcher{l})
	go l.run()
	return l
}

// Close makes a last attempt at the pending writes, and returns how many remain.
func (l *Link) Close() (undelivered int) {
	close(l.closing)
	<-l.closed
	l.session.Close()
	return l.Pending()
}

// Session returns the store's session, for work that no write has to precede.
func (l *Link) Session() store.Session { return l.session }

// State returns the state that the store last reported.
func (l *Link) State() store.State { return l.status.Load().State }

// Pending returns the number of undelivered writes.
func (l *Link) Pending() int { return int(l.pendingCount.Load()) }

// Errors returns the number of operations that have failed.
func (l *Link) Errors() uint64 { return l.errors.Load() }

// Do applies ops after this node's pending writes of their keys or of any tag, and after
// reading any reported change to the tag log. It returns the view's version at sending.
func (l *Link) Do(ops []store.Op) (version uint64) {
	defer l.count(ops)
	version, _ = l.config.View.Position()
	if !l.logBehind() && !l.hasPending(ops) {
		l.send(ops)
		return version
	}
	pass := l.catchUp()
	// If a tag is still pending, the store may return a value that it invalidates. Keep
	// the older version then, so that the view rejects the copy made of that value.
	if caughtUp, _ := l.config.View.Position(); !l.hasPending(nil) {
		version = caughtUp
	}
	var unblocked []store.Op
	for i := range ops {
		if ops[i].Err = pass.Err(ops[i].Key); ops[i].Err == nil {
			unblocked = append(unblocked, ops[i])
		}
	}
	if len(unblocked) > 0 {
		l.send(unblocked)
	}
	for i := range ops {
		if ops[i].Err == nil {
			ops[i], unblocked = unblocked[0], unblocked[1:]
		}
	}
	return version
}

// ReadLog reads the tag log although no change to it has been reported.
func (l *Link) ReadLog() error {
	l.logChanges.Add(1)
	return l.catchUp().Err()
}

// catchUp returns a pass that has begun and ended since the call.
func (l *Link) catchUp() *Pass {
	if err := l.downError(); err != nil {
		return &Pass{logErr: err}
	}
	pass := l.schedule(func() {})
	<-pass.Done
	return pass
}

// hasPending reports whether a write is pending for any tag, or for the key of any of ops.
func (l *Link) hasPending(ops []store.Op) bool {
	if l.pendingCount.Load() == 0 {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range ops {
		if _, ok := l.pending.keys[ops[i].Key]; ok {
			return true
		}
	}
	return len(l.pending.tags) > 0
}

func (l *Link) logBehind() bool { return l.logChangesRead.Load() < l.logChanges.Load() }

var errDown = errors.New("store is down")

func (l *Link) downError() error {
	status := l.status.Load()
	switch {
	case status.State != store.Down:
		return nil
	case status.Cause != nil:
		return status.Cause
	}
	return errDown
}

func (l *Link) count(ops []store.Op) {
	for i := range ops {
		if ops[i].Err != nil {
			l.errors.Add(1)
		}
	}
}

type watcher struct{ *Link }

func (w watcher) KeyChanged(key string) { w.config.KeyChanged(key) }

func (w watcher) LogChanged() { w.schedule(func() { w.logChanges.Add(1) }) }

func (w watcher) LinkChanged(status store.Link) {
	// Queue the repeats before publishing the status, or a read could get ahead of them.
	w.schedule(func() {
		w.logChanges.Add(1)
		if status.Failover {
			w.logChangesAtFailover.Store(w.logChanges.Load())
			w.pending.renumber() // the old server may yet acknowledge a write that it has lost
			w.recent.moveTo(&w.pending)
		}
		w.status.Store(&status)
	})
	w.config.View.Gap()
	w.config.LinkChanged(status)
}
