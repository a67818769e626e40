package guard

import (
	"maps"
	"sync"
	"time"
)

const (
	// maxPartitions is small because each may run one load past the limit in force.
	maxPartitions = 16
	// partitionLife is how long an unused partition keeps its place from a new one.
	partitionLife = 10 * time.Second
)

// A Partition is those of a cache's keys that the Guard treats as one Client. T is as in Witnesses.
type Partition[K comparable, T any] struct {
	*Client
	Witnesses Witnesses[K, T]
	used      time.Duration // guarded by Partitions.mu
}

// Partitions divides the keys of one cache. It is safe for concurrent use.
type Partitions[K comparable, T any] struct {
	guard  *Guard
	nameOf func(K) string
	call   func(p *Partition[K, T], key K, with T) bool
	// rest has all keys if there is no nameOf, and else those that found no room.
	rest *Partition[K, T]

	mu    sync.Mutex
	named map[string]*Partition[K, T]
}

// NewPartitions divides keys by nameOf, or not at all if that is nil. call is given a partition's
// witness to load, on the terms of NewClient, and reports whether it will.
func NewPartitions[K comparable, T any](g *Guard, nameOf func(K) string, call func(*Partition[K, T], K, T) bool) *Partitions[K, T] {
	all := &Partitions[K, T]{guard: g, nameOf: nameOf, call: call, named: map[string]*Partition[K, T]{}}
	all.rest = all.add()
	return all
}

func (all *Partitions[K, T]) add() *Partition[K, T] {
	p, newClient := new(Partition[K, T]), all.guard.NewClient
	if all.nameOf != nil {
		newClient = all.guard.newPartitionClient
	}
	p.Client = newClient(func() bool {
		key, with, ok := p.Witnesses.Next(all.guard.now())
		return ok && all.call(p, key, with)
	})
	return p
}

// newPartitionClient returns a Client for keys that may fail or hang while the rest are well. It
// has a breaker of its own, and leaves a quarter of the ceiling to others.
func (g *Guard) newPartitionClient(witness func() bool) *Client {
	c := g.NewClient(witness)
	c.breaker = new(breaker)
	return c
}

// Of returns key's partition. It runs the user's function, so no lock may be held.
func (all *Partitions[K, T]) Of(key K) *Partition[K, T] {
	if all.nameOf == nil {
		return all.rest
	}
	name, now := all.nameOf(key), all.guard.now()
	all.mu.Lock()
	defer all.mu.Unlock()
	p := all.named[name]
	if p == nil && len(all.named) == maxPartitions {
		maps.DeleteFunc(all.named, func(_ string, p *Partition[K, T]) bool { return now-p.used > partitionLife })
		if len(all.named) == maxPartitions {
			return all.rest
		}
	}
	if p == nil {
		p = all.add()
		all.named[name] = p
	}
	p.used = now
	return p
}
