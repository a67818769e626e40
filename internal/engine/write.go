package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/freshness"
	"github.com/corral/corral/internal/link"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/values"
	"github.com/corral/corral/store"
)

// writesAtOnce keeps one large call from filling the queue of undelivered writes while the
// store is well.
const writesAtOnce = 1024

// Write invalidates or expires keys.
//
// It queues the write for the store first. A concurrent flight then either hears of the
// change to the copies, or has its next request held by the link until the write is delivered.
func (e *Engine[K, V]) Write(ctx context.Context, kind store.Kind, keys []K) (failure error) {
	if e.closed.Load() {
		return ErrClosed
	}
	for chunk := range slices.Chunk(keys, writesAtOnce) {
		texts, ids := make([]string, 0, len(chunk)), make([]uint64, 0, len(chunk))
		for _, key := range chunk {
			n, err := e.nameOf(key)
			failure = cmp.Or(failure, err)
			if err == nil {
				texts, ids = append(texts, n.text), append(ids, n.id)
			}
		}
		var pass *link.Pass
		if e.Link != nil {
			pass = e.Link.Write(kind, texts)
		}
		for _, id := range ids {
			e.replace(id, kind, nil)
		}
		if pass != nil {
			failure = cmp.Or(failure, delivered(ctx, pass, texts...))
		}
	}
	return failure
}

// Set invalidates key and stores value.
func (e *Engine[K, V]) Set(ctx context.Context, key K, value V) error {
	n, err := e.nameOf(key)
	if err != nil {
		return err
	}
	version, _ := e.View.Position()
	b := e.Values.Build(n.key, value, values.Birth{Life: freshness.Life{Loaded: e.Now()}, Draw: e.script.Draw()})
	e.keepThroughHold(&b)
	b.Entry.ID = e.script.Random() | 1
	switch {
	case b.Unstorable != nil: // the origin has changed all the same
		return errors.Join(b.Unstorable, e.Write(ctx, store.Invalidate, []K{n.key}))
	case e.closed.Load():
		return ErrClosed
	case e.Link == nil:
		b.Copy.ID, b.Copy.Version = b.Entry.ID, version
		e.replace(n.id, store.Set, b.Copy)
		return nil
	}
	pass := e.Link.Set(n.text, b.Entry)
	// The next read takes its copy from the store, which orders concurrent Sets.
	e.replace(n.id, store.Set, nil)
	return delivered(ctx, pass, n.text)
}

// replace makes cp, which may be nil, a key's copy, or for Expire makes the old one stale.
// It also fences the key's flight.
func (e *Engine[K, V]) replace(id uint64, kind store.Kind, cp *local.Copy[K, V]) {
	s := e.shardOf(id)
	s.Lock()
	defer s.Unlock()
	if e.closed.Load() {
		return
	}
	now, trustUntil := e.Now(), freshness.Never
	if old := e.Copies.Find(id); kind == store.Expire && old != nil {
		cp = old.Clone()
		e.Values.SetFresh(cp, min(cp.Expires, now)-cp.Loaded)
		if !e.verified(old, now) {
			trustUntil = flight.Doubted
		} else if e.Link != nil {
			trustUntil = now + flight.TrustTime
		}
	}
	if e.Lag > 0 {
		s.written.Open(id, now, e.Lag)
	}
	e.keepLocked(id, cp, trustUntil, now)
	e.changedLocked(id, flight.ThisNode)
}

// WriteTags invalidates the tags with these hashes.
func (e *Engine[K, V]) WriteTags(ctx context.Context, tags []uint64) (failure error) {
	for chunk := range slices.Chunk(tags, writesAtOnce) {
		if e.closed.Load() {
			return ErrClosed
		}
		var err error
		if e.Link != nil {
			err = delivered(ctx, e.Link.WriteTags(chunk))
		}
		if e.Link == nil || err != nil { // otherwise the view has heard of it from the store
			e.View.Invalidate(chunk)
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

// delivered waits for the first attempt to write keys, or tags, to the store.
func delivered(ctx context.Context, pass *link.Pass, keys ...string) (err error) {
	select {
	case <-pass.Done:
		err = pass.Err(keys...)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("corral: applied on this node, and queued for the store: %w", err)
	}
	return nil
}
