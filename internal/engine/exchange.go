package engine

import (
	"bytes"
	"time"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/store"
)

// An exchange is one round trip to the store, for some of a driver's flights.
type exchange[K comparable, V any] struct {
	driver *driver[K, V]
	ops    []store.Op
	asks   []ask[K, V]
}

// An ask is one flight's part in an exchange.
type ask[K comparable, V any] struct {
	flight      *keyFlight[K, V]
	held        *local.Copy[K, V]
	placeholder *placeholder
	reply       flight.Replied
	// These are for the keyFlight's fields of the same names.
	window    time.Duration
	sawRecord bool
}

// A placeholder is the entry of a value that cannot be stored, and when it expires on
// this node's clock.
type placeholder struct {
	store.Entry
	expires time.Duration
}

func (e *Engine[K, V]) newExchange(d *driver[K, V]) *exchange[K, V] {
	x, _ := e.exchanges.Get().(*exchange[K, V])
	if x == nil {
		x = new(exchange[K, V])
	}
	x.driver = d
	return x
}

func (x *exchange[K, V]) addLocked(f *keyFlight[K, V], op *store.Op) {
	e := x.driver.engine
	op.Key, op.Type = f.text, e.Values.Type
	// The flight keeps its own pointer to the value that the store is told to leave out,
	// since the copy may be evicted before the reply comes.
	if cp := e.copyOf(f.key, f.id); cp != nil {
		f.held = cp
	}
	if f.held != nil && op.Kind.ReadsData() {
		op.Omit.Entry = f.held.ID
	}
	x.ops, x.asks = append(x.ops, *op), append(x.asks, ask[K, V]{flight: f, held: f.held})
}

func (x *exchange[K, V]) perform() {
	d, e := x.driver, x.driver.engine
	sent := e.Now()
	version := e.Link.Do(x.ops)
	if e.Lag > 0 {
		x.readWindows()
	}
	// An entry of another epoch is invalid, unless it is this node's view that is behind.
	_, head := e.View.Position()
	for i := range x.ops {
		if entry := &x.ops[i].Record.Entry; entry.ID != 0 && entry.Stamp.Epoch != head.Epoch {
			_ = e.Link.ReadLog() // if it fails, the entry is not used
			break
		}
	}
	for i := range x.ops {
		x.asks[i].reply = flight.Replied{Op: &x.ops[i], Version: version}
		e.decode(&x.asks[i], sent)
	}

	d.mu.Lock()
	now := e.Now()
	for i := range x.asks {
		a, f := &x.asks[i], x.asks[i].flight
		f.shard.Lock()
		if entry := e.copyIn(a.reply.Entry.Copy); entry != nil {
			f.held, a.reply.InvalidatedSince = entry, e.ifValid(entry) == nil
			if f.trigger != nil {
				f.partition.Witnesses.Add(f.key, f.trigger)
			}
		}
		f.window, f.sawRecord = max(f.window, a.window), a.sawRecord
		if f.State() == flight.Looking {
			f.placeholder = a.placeholder
		}
		e.stepLocked(f, a.reply, now)
		f.shard.Unlock()
	}
	d.mu.Unlock()

	clear(x.ops)
	clear(x.asks)
	x.driver, x.ops, x.asks = nil, x.ops[:0], x.asks[:0]
	e.exchanges.Put(x)
}

// decode completes a's reply. It runs the user's Decode, Tags and Size.
func (e *Engine[K, V]) decode(a *ask[K, V], sent time.Duration) {
	op, key := a.reply.Op, a.flight.key
	e.Log.StoreError(op.Err)
	if op.Err != nil || !op.Kind.ReadsData() {
		return
	}
	r := &op.Record
	if r.Now < r.RetryAt {
		a.reply.ClearedAt = e.View.ClearedAt().Sub(e.start)
	}
	if entry := &r.Entry; entry.ID != 0 {
		// Counting the entry's age from when the request left errs towards older.
		loaded := sent - max(r.Now-entry.Loaded, 0)
		if cp := e.Values.Decode(key, entry, loaded, a.held); cp != nil {
			cp.Version = a.reply.Version
			a.reply.Entry, a.reply.TagsValid = e.valueOf(cp), e.View.Admits(entry.Stamp, cp.Terms)
		} else if bytes.Equal(entry.Data, payload.Placeholder) {
			a.placeholder = &placeholder{*entry, loaded + entry.Fresh}
		}
	}
	if _, wanted := op.Omit.Needs(r); wanted {
		if cp := e.Values.Decode(key, &store.Entry{ID: r.Note.ID, Data: r.Note.Data}, sent, nil); cp != nil {
			a.reply.Note, a.reply.StaleNote = e.valueOf(cp), payload.IsStale(r.Note.Data)
		}
	}
}
