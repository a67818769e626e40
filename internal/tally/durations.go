// Package tally counts what happens on many goroutines at once, without a lock.
package tally

import (
	"slices"
	"sync/atomic"
	"time"
)

// Bounds are the buckets' inclusive upper bounds, from a nearby store's reply to a load that
// times out.
var Bounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
	10 * time.Second, 30 * time.Second, time.Minute,
}

// Buckets has the number of durations that were at most each of Bounds, and then the number of all.
type Buckets [len(Bounds) + 1]uint64

// Durations is a histogram. The zero value is ready for use.
type Durations struct {
	counts [len(Buckets{})]atomic.Uint64
	sum    atomic.Int64
}

// Add counts d.
func (h *Durations) Add(d time.Duration) {
	bucket, _ := slices.BinarySearch(Bounds[:], d)
	h.counts[bucket].Add(1)
	h.sum.Add(int64(d))
}

// Read returns the durations so far.
func (h *Durations) Read() (count uint64, sum time.Duration, buckets Buckets) {
	for i := range h.counts {
		count += h.counts[i].Load()
		buckets[i] = count
	}
	return count, time.Duration(h.sum.Load()), buckets
}
