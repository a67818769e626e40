package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/corral/corral/internal/freshness"
	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/store"
)

// For Config.Lag after an invalidation, a loader may read a replica that has yet to see the
// write. What a load begun in that window returns is provisional: it is kept only to the
// window's end. A key's window is in its record, and a tag's is in the tag log. For when there is
// no record to go by, the shards also keep the windows of this node's writes, and of pushes.

// readWindows takes the window of each key from the record in its reply. A full store refuses
// claims but serves reads, so the records of refused claims are read in a second round trip.
func (x *exchange[K, V]) readWindows() {
	e := x.driver.engine
	note := func(a *ask[K, V], op *store.Op) {
		if a.sawRecord = op.Err == nil && op.Kind.Reads(); a.sawRecord && op.Record.Written > 0 {
			a.window = e.Now() + op.Record.Written + e.Lag - op.Record.Now
		}
	}
	var reads []store.Op
	var refused []*ask[K, V]
	for i := range x.ops {
		op, a := &x.ops[i], &x.asks[i]
		note(a, op)
		if op.Kind == store.Claim && errors.Is(op.Err, store.ErrRefused) {
			reads = append(reads, store.Op{Kind: store.Read, Key: op.Key, Type: op.Type, Omit: op.Omit})
			refused = append(refused, a)
		}
	}
	if len(reads) > 0 {
		e.Link.Do(reads)
	}
	for i, a := range refused {
		note(a, &reads[i])
	}
}

// tagWindow returns when the window of a value with these terms ends, as far as the tag log knows.
func (e *Engine[K, V]) tagWindow(t *payload.Terms) time.Duration {
	return e.View.InvalidatedAt(t).Sub(e.start) + e.Lag
}

// windowLocked returns when the window of f's key ends, as far as is known before it is loaded.
func (e *Engine[K, V]) windowLocked(f *keyFlight[K, V], bypass bool) time.Duration {
	var terms *payload.Terms
	if old := cmp.Or(e.copyOf(f.key, f.id), f.held); old != nil {
		terms = old.Terms
	}
	end := max(f.window, f.shard.written.End(f.id), e.tagWindow(terms))
	// Most pushes are for claims and fills. But with the store slow or down, the record cannot
	// say which this one was, so it counts as a write.
	if bypass || !f.sawRecord {
		end = max(end, f.shard.pushed.End(f.id))
	}
	return end
}

// keepUntil returns a function that ends k's value with its window, or with the first provisional
// value that its loader read. It returns nil if there can be neither. The function sets l.inWindow.
func (l *load[K, V]) keepUntil(k loadKey[K, V], inputsEnd time.Time) func(*payload.Terms) time.Duration {
	e := l.driver.engine
	if e.Lag == 0 && inputsEnd.IsZero() {
		return nil
	}
	return func(terms *payload.Terms) time.Duration {
		until := freshness.Never
		if window := max(k.window, e.tagWindow(terms)); e.Lag > 0 && l.began < window {
			until, l.inWindow = window, true
		}
		if !inputsEnd.IsZero() {
			until = min(until, inputsEnd.Sub(e.start))
		}
		return until
	}
}
