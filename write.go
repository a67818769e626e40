package corral

import (
	"context"
	"errors"

	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/store"
)

// Invalidate drops keys from every tier, and fences their loads in flight. Call
// it after the commit. Once it returns nil, no later read on this node sees an
// older value, and other nodes follow within one push.
//
// It takes effect even if ctx has ended, which bounds only the wait. If the
// store does not take it, the error says so, this node's copies are gone, and
// it is sent again before this node trusts the store for those keys.
func (c *Cache[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	return c.engine.Write(ctx, store.Invalidate, keys)
}

// Expire is Invalidate, except that the old values count as just expired, so
// that the stale windows still apply.
func (c *Cache[K, V]) Expire(ctx context.Context, keys ...K) error {
	return c.engine.Write(ctx, store.Expire, keys)
}

// Set is Invalidate, with value in place of a load. Of concurrent Sets the last
// to arrive wins, and that need not be the last to commit: after a write to the
// origin, Invalidate is the safer call. It takes two round trips, and if it fails
// it is queued as an Invalidate.
func (c *Cache[K, V]) Set(ctx context.Context, key K, value V) error {
	return c.engine.Set(ctx, key, value)
}

// InvalidateTags is Invalidate for every value that Config.Tags gave any of
// tags, and for every absence, since a key's first value may have any tag. It costs
// the same however many there are.
func (c *Cache[K, V]) InvalidateTags(ctx context.Context, tags ...string) error {
	hashes := make([]uint64, len(tags))
	for i, tag := range tags {
		hashes[i] = taglog.Hash(tag)
	}
	return c.engine.WriteTags(ctx, hashes)
}

// Clear is Invalidate for every key. It costs the same however many there are.
func (c *Cache[K, V]) Clear(ctx context.Context) error {
	return c.engine.WriteTags(ctx, []uint64{taglog.All})
}

// Name returns Config.Name.
func (c *Cache[K, V]) Name() string { return c.engine.Name }

// KeyText returns the text by which the Store, the outbox and the corral command
// know key. It is an error if the cache has no Store.
func (c *Cache[K, V]) KeyText(key K) (string, error) {
	if c.engine.Store == nil {
		return "", errors.New("corral: keys have no text in a cache without a Store")
	}
	text, _, err := c.engine.Keys.Name(key)
	return text, err
}
