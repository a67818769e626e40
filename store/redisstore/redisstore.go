// Package redisstore keeps a fleet's values and leases in Redis or Valkey:
// standalone, behind Sentinel, or as a Cluster.
//
// Key 42 of the cache "product" is the hash corral:product:42. Deleting it from
// any client invalidates the key on every node.
package redisstore

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/corral/corral/store"
)

// A Store is a node's connection to Redis, to be shared by its caches.
type Store struct {
	link     link
	watchers watchers
	queue    queue
	budget   *semaphore.Weighted // the bytes that plain reads may have in flight
	hints    hints
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

// Open connects to the Redis at rawURL, which takes these forms:
//
//	redis://user:password@host:6379/0
//	rediss://host:6379                                     TLS
//	redis://host1:6379?addr=host2:6379                     Cluster
//	redis://sentinel1:26379?addr=sentinel2:26379&master_set=name
//	unix:///path/to/redis.sock
//
// A malformed URL, an unknown option in its query, wrong credentials or an
// untrusted certificate is an error.
// A Redis that is down is not: the store joins it when it is back. ctx bounds
// only the first attempt to connect.
func Open(ctx context.Context, rawURL string, options ...Option) (*Store, error) {
	config, err := newConfig(rawURL, options)
	if err != nil {
		return nil, err
	}
	s := &Store{budget: semaphore.NewWeighted(budgetBytes)}
	s.watchers = watchers{
		prefix:   config.prefix + ":",
		sessions: map[string][]*session{},
		link:     store.Link{Cause: errors.New("redisstore: not connected yet")},
	}
	s.link = link{config: config, watchers: &s.watchers, hints: &s.hints, alarm: make(chan struct{}, 1)}
	s.link.echoes.heard = map[string]bool{}
	s.link.roster = roster{latest: map[string]answer{}, unasked: map[string]time.Time{}}
	s.queue.filled.L = &s.queue.mu
	for range lanes {
		s.workers.Go(s.runLane)
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stop = stop
	first := make(chan error, 1)
	s.workers.Go(func() { s.link.run(life, first) })
	s.workers.Go(func() { s.link.runSurveys(life) })
	s.workers.Go(func() { s.link.watchLogs(life) })
	s.workers.Go(func() { s.link.followRequests(life) })

	select {
	case err := <-first:
		if err != nil && misconfigured(err) {
			return nil, errors.Join(fmt.Errorf("redisstore: cannot use Redis: %s", config.redact(err)), s.Close())
		}
	case <-ctx.Done():
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			go s.Close() // it waits for a dial that cannot be interrupted
			return nil, ctx.Err()
		}
	}
	return s, nil
}

// Attach implements store.Store.
func (s *Store) Attach(name string, w store.Watcher) store.Session {
	ses := &session{store: s, space: s.spaceOf(name), watcher: w, requested: make(chan struct{}, 1)}
	s.watchers.add(ses)
	return ses
}

// Close disconnects and stops the store's goroutines. Close its caches first.
func (s *Store) Close() error {
	s.stop()
	s.queue.close()
	s.workers.Wait()
	return nil
}

// spaceOf returns what the keys of the cache called name begin with. The name is
// escaped, so that one cache's keys cannot pass for another's.
func (s *Store) spaceOf(name string) string { return s.watchers.prefix + url.QueryEscape(name) }
