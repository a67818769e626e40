// Package memstore is a store inside one process. It is the reference for the
// contract, and lets tests run a fleet of caches with no server, on fake time
// if they like. It owns no goroutine and needs no closing.
package memstore

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/corral/corral/store"
	"github.com/corral/corral/store/internal/rules"
)

// maxRecords bounds each cache's records. Past it, random ones are evicted.
const maxRecords = 1 << 20

// A Store is safe for concurrent use.
type Store struct {
	start time.Time

	mu      sync.Mutex
	spaces  map[string]*space
	groups  map[string]map[uint64]time.Duration // when each member's beat ends
	reports reports
}

// A space is one cache name's part of the store.
type space struct {
	records  map[recordKey]rules.State
	log      tagLog
	sessions []*session // replaced, never modified
	// wantedUntil is the end of the request for this cache's reports.
	wantedUntil time.Time
}

type recordKey struct {
	key  string
	meta bool
}

// New returns an empty store.
func New() *Store {
	return &Store{
		start:  time.Now().Add(-time.Hour), // so that no reading is 0
		spaces: map[string]*space{},
		groups: map[string]map[uint64]time.Duration{},
	}
}

// Attach implements store.Store.
func (s *Store) Attach(name string, w store.Watcher) store.Session {
	s.mu.Lock()
	ses := &session{store: s, space: s.spaceLocked(name), watcher: w, requested: make(chan struct{}, 1)}
	ses.signalRequestLocked()
	ses.space.sessions = append(slices.Clip(ses.space.sessions), ses)
	s.mu.Unlock()
	w.LinkChanged(store.Link{State: store.Pushing, WatchesLog: true})
	return ses
}

func (s *Store) spaceLocked(name string) *space {
	if s.spaces[name] == nil {
		s.spaces[name] = &space{records: map[recordKey]rules.State{}}
	}
	return s.spaces[name]
}

type session struct {
	store     *Store
	space     *space
	watcher   store.Watcher
	requested chan struct{} // see store.Reporter
}

// transact runs change under the store's lock, and then tells the space's
// other sessions about the keys that it returns.
func (s *session) transact(change func(now time.Duration) (keys []string, logChanged bool)) {
	s.store.mu.Lock()
	keys, logChanged := change(time.Since(s.store.start))
	sessions := s.space.sessions
	s.store.mu.Unlock()
	for _, other := range sessions {
		if other == s {
			continue
		}
		for _, key := range keys {
			other.watcher.KeyChanged(key)
		}
		if logChanged {
			other.watcher.LogChanged()
		}
	}
}

func (s *session) Do(ops []store.Op) {
	var evicted []string
	s.transact(func(now time.Duration) (changed []string, _ bool) {
		for i := range ops {
			op := &ops[i]
			key := recordKey{op.Key, op.Meta}
			if _, found := s.space.records[key]; !found {
				evicted = s.space.makeRoom(now, evicted)
			}
			sent := *op // with data of its own, as if it had crossed a network
			sent.Entry.Data = bytes.Clone(op.Entry.Data)
			state, wrote := s.space.apply(key, &sent, now)
			if wrote && !op.Meta {
				changed = append(changed, op.Key)
			}
			op.Err = nil
			if op.Kind.Reads() {
				op.Record = omit(state.View(op.Type, now), op.Omit)
			}
		}
		return append(changed, evicted...), false
	})
	for _, key := range evicted {
		s.watcher.KeyChanged(key)
	}
}

// apply runs op on the record of key, and keeps what is left of it.
func (s *space) apply(key recordKey, op *store.Op, now time.Duration) (state rules.State, changed bool) {
	if state, changed = rules.Apply(s.records[key], op, now); state.Empty(now) {
		delete(s.records, key)
	} else {
		s.records[key] = state
	}
	return state, changed
}

// omit saves nothing within one process. It lets tests on this store catch a
// caller that relies on data that Redis would not have sent.
func omit(r store.Record, o store.Omit) store.Record {
	entry, note := o.Needs(&r)
	if !entry {
		r.Entry.Data = nil
	}
	if !note {
		r.Note.Data = nil
	}
	return r
}

// makeRoom looks at a few random records for each one added, which keeps the
// lapsed ones to a fraction of the whole. It appends the keys that it evicts.
func (s *space) makeRoom(now time.Duration, evicted []string) []string {
	samples := 3
	for key, r := range s.records {
		if r.Empty(now) {
			delete(s.records, key)
		} else if len(s.records) >= maxRecords {
			delete(s.records, key)
			evicted = append(evicted, key.key)
		}
		samples--
		if samples == 0 {
			break
		}
	}
	return evicted
}

func (s *session) Sync(req store.SyncRequest) (log store.Log, err error) {
	s.transact(func(time.Duration) (_ []string, changed bool) {
		head, lag := s.space.log.head, s.space.log.lag
		log = s.space.log.sync(req)
		return nil, log.Head != head || log.Lag != lag
	})
	return log, nil
}

func (s *session) Sweep(ctx context.Context, cleared store.Stamp) error {
	sweep := store.Op{Kind: rules.Sweep, Entry: store.Entry{Stamp: cleared}}
	s.transact(func(now time.Duration) (changed []string, _ bool) {
		for key := range s.space.records {
			if _, swept := s.space.apply(key, &sweep, now); swept {
				changed = append(changed, key.key)
			}
		}
		return changed, false
	})
	return ctx.Err()
}

func (s *session) Beat(group string, member uint64, ttl time.Duration) (rank, alive int, err error) {
	s.transact(func(now time.Duration) ([]string, bool) {
		if s.store.groups[group] == nil {
			s.store.groups[group] = map[uint64]time.Duration{}
		}
		members := s.store.groups[group]
		maps.DeleteFunc(members, func(_ uint64, ends time.Duration) bool { return ends <= now })
		members[member] = now + ttl
		rank, alive = slices.Index(slices.Sorted(maps.Keys(members)), member), len(members)
		return nil, false
	})
	return rank, alive, nil
}

func (s *session) Close() {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.space.sessions = slices.DeleteFunc(slices.Clone(s.space.sessions), func(other *session) bool { return other == s })
}
