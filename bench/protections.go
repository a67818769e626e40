package main

import (
	"context"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"golang.org/x/sync/semaphore"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/testserver"
)

// A reader returns the value of a key.
type reader func(ctx context.Context, k int64) (int64, error)

// A protection stands between the callers and an origin.
type protection struct {
	name string
	wrap func(s *scope, origin reader) reader
}

var protections = []protection{
	{"no protection", func(_ *scope, origin reader) reader { return origin }},
	{"fixed limit of 32", behindFixedLimit},
	{"failsafe-go", behindAdaptiveLimiter},
	{string(corralCache), behindCorral},
}

func behindFixedLimit(_ *scope, origin reader) reader {
	slots := semaphore.NewWeighted(32)
	return func(ctx context.Context, k int64) (int64, error) {
		if err := slots.Acquire(ctx, 1); err != nil {
			return 0, err
		}
		defer slots.Release(1)
		return origin(ctx, k)
	}
}

// behindAdaptiveLimiter turns queueing on with the factors that the library
// itself defaults to where it queues unasked, in BuildPrioritized.
func behindAdaptiveLimiter(_ *scope, origin reader) reader {
	executor := failsafe.With(adaptivelimiter.NewBuilder[int64]().WithQueueing(2, 3).Build())
	return func(ctx context.Context, k int64) (int64, error) {
		return executor.WithContext(ctx).Get(func() (int64, error) { return origin(ctx, k) })
	}
}

func behindCorral(s *scope, origin reader) reader {
	return newCorral(s, corral.Config[int64, int64]{Name: "bench", TTL: ttl, Load: origin, Store: openStore(s, testserver.Redis(s).URL())}).Get
}
