package drill

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const pollInterval = 50 * time.Millisecond

// A plainStore is the few Redis commands that a hand-written cache uses.
type plainStore interface {
	get(ctx context.Context, key string) (value string, found bool, err error)
	set(ctx context.Context, key, value string, ttl time.Duration) error
	setIfAbsent(ctx context.Context, key, value string, ttl time.Duration) (bool, error)
	delete(ctx context.Context, key string) error
	deleteIfEqual(ctx context.Context, key, value string) error
}

// A naiveCache is cache-aside as the textbooks give it, with a polling lock if
// it has a lockTTL. When its store fails, it asks the origin.
type naiveCache struct {
	store        plainStore
	load         loadFunc
	ttl, lockTTL time.Duration
	asyncSet     bool
	// writing counts the writes that no read waits for.
	writing sync.WaitGroup
}

// inTurn runs at most slots loads at once, in order of arrival.
func inTurn(slots int, load loadFunc) loadFunc {
	turns := semaphore.NewWeighted(int64(slots))
	return func(ctx context.Context, id int) (int, error) {
		if err := turns.Acquire(ctx, 1); err != nil {
			return 0, err
		}
		defer turns.Release(1)
		return load(ctx, id)
	}
}

func valueKey(id int) string { return "product:" + strconv.Itoa(id) }

func (c *naiveCache) Get(ctx context.Context, id int) (int, error) {
	if c.lockTTL == 0 {
		return c.getOrLoad(ctx, id)
	}
	lock, token := "lock:"+valueKey(id), rand.Text()
	for {
		value, found, err := c.store.get(ctx, valueKey(id))
		if found {
			return strconv.Atoi(value)
		}
		locked := false
		if err == nil {
			locked, err = c.store.setIfAbsent(ctx, lock, token, c.lockTTL)
		}
		if err != nil {
			return c.load(ctx, id)
		}
		if locked {
			// Read again: the last holder may have finished since the miss.
			price, err := c.getOrLoad(ctx, id)
			// Free the lock even after the deadline, or others would wait for it to expire.
			_ = c.store.deleteIfEqual(context.WithoutCancel(ctx), lock, token)
			return price, err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return 0, err
		}
	}
}

func (c *naiveCache) getOrLoad(ctx context.Context, id int) (int, error) {
	if value, found, _ := c.store.get(ctx, valueKey(id)); found {
		return strconv.Atoi(value)
	}
	price, err := c.load(ctx, id)
	if err != nil {
		return 0, err
	}
	set := func(ctx context.Context) {
		_ = c.store.set(ctx, valueKey(id), strconv.Itoa(price), c.ttl) // the read is answered anyway
	}
	if c.asyncSet {
		c.writing.Go(func() { set(context.WithoutCancel(ctx)) })
	} else {
		set(ctx)
	}
	return price, nil
}

func (c *naiveCache) Invalidate(ctx context.Context, ids ...int) error {
	for _, id := range ids {
		if err := c.store.delete(ctx, valueKey(id)); err != nil {
			return err
		}
	}
	return nil
}

func (c *naiveCache) Close() error {
	c.writing.Wait()
	return nil
}
