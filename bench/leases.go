package main

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/corral/corral/store"
)

// A leaseCounter counts the leases that a cache holds in its store. Corral answers without waiting
// for a slow write, so only the count says when all its values are in Redis.
type leaseCounter struct {
	store.Store
	held atomic.Int64
}

// redisSession is all that a cache uses of redisstore's sessions.
type redisSession interface {
	store.Session
	store.Toucher
	store.Reporter
}

type countedSession struct {
	redisSession
	held *atomic.Int64
}

func (c *leaseCounter) Attach(name string, watcher store.Watcher) store.Session {
	return countedSession{c.Store.Attach(name, watcher).(redisSession), &c.held}
}

func (s countedSession) Do(ops []store.Op) {
	s.redisSession.Do(ops)
	for i := range ops {
		switch op := &ops[i]; {
		case op.Kind == store.Claim && op.Record.Lease.Token == op.Token:
			s.held.Add(1)
		case op.Kind == store.Fill || op.Kind == store.Fail || op.Kind == store.Release:
			s.held.Add(-1)
		}
	}
}

func (c *leaseCounter) awaitNone() error {
	for giveUp := time.Now().Add(time.Minute); c.held.Load() > 0; time.Sleep(50 * time.Microsecond) {
		if time.Now().After(giveUp) {
			return errors.New("a lease was never given back")
		}
	}
	return nil
}
