package redisstore

import (
	"slices"
	"strings"
	"sync"

	"github.com/corral/corral/store"
)

// watchers passes news from Redis to the sessions that it concerns.
type watchers struct {
	prefix   string
	requests requests

	mu       sync.RWMutex
	sessions map[string][]*session // by session.space
	link     store.Link
}

func (w *watchers) add(s *session) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sessions[s.space] = append(w.sessions[s.space], s)
	s.watcher.LinkChanged(w.link)
	s.signalRequest()
}

func (w *watchers) remove(s *session) {
	w.mu.Lock()
	defer w.mu.Unlock()
	rest := slices.DeleteFunc(w.sessions[s.space], func(other *session) bool { return other == s })
	w.sessions[s.space] = rest
	if len(rest) == 0 {
		delete(w.sessions, s.space)
	}
}

func (w *watchers) hasSiblings(s *session) bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return len(w.sessions[s.space]) > 1
}

// logKeys returns the keys of the sessions' tag logs, in order.
func (w *watchers) logKeys() []string {
	w.mu.RLock()
	defer w.mu.RUnlock()
	keys := make([]string, 0, len(w.sessions))
	for space := range w.sessions {
		keys = append(keys, space+logSuffix)
	}
	slices.Sort(keys)
	return keys
}

func (w *watchers) status() store.Link {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.link
}

func (w *watchers) linkChanged(link store.Link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, sessions := range w.sessions {
		for _, s := range sessions {
			s.watcher.LinkChanged(link)
		}
	}
	w.link, w.link.Failover = link, false
	w.requests.doubted.Store(true)
}

// keyChanged reports a change to a Redis key to all but its author.
func (w *watchers) keyChanged(key string, author *session) {
	name, ok := strings.CutPrefix(key, w.prefix)
	end := strings.IndexAny(name, ":#")
	if !ok || end < 0 {
		return
	}
	if name == requestsKey {
		w.requests.doubted.Store(true)
		return
	}
	space, rest := key[:len(w.prefix)+end], name[end:]
	w.mu.RLock()
	defer w.mu.RUnlock()
	for _, s := range w.sessions[space] {
		switch {
		case s == author:
		case rest[0] == ':':
			s.watcher.KeyChanged(rest[1:])
		case rest == logSuffix:
			s.watcher.LogChanged()
		}
	}
}
