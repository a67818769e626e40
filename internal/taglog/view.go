// Package taglog keeps a node's view of the store's log of tag invalidations.
//
// It orders them in two ways. An entry in the store carries the log's sequence number,
// which all nodes share. A copy in memory carries the view's version, which counts what
// this node has heard from the store or from its own callers. So a caller's invalidation
// reaches this node's copies at once, even with the store down or with none.
package taglog

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/store"
)

// All is the tag that every value carries. Invalidating it clears the cache.
// No other tag shares its bucket.
const All uint64 = 0

// Hash returns the name of tag in the log. A collision invalidates more than
// was asked, never less.
func Hash(tag string) uint64 { return xxhash.Sum64String(tag) | 1<<63 }

// A mark is the sequence number, the version and the time of a tag's latest invalidation.
type mark struct {
	seq, version uint64
	at           moment
}

func (m mark) merge(other mark) mark {
	return mark{max(m.seq, other.seq), max(m.version, other.version), max(m.at, other.at)}
}

// A View is safe for concurrent use.
type View struct {
	changed func()
	start   time.Time
	order   atomic.Pointer[Order]
	ordered chan struct{}

	mu         sync.RWMutex
	version    uint64
	head       store.Stamp
	marks      map[uint64]mark
	gapVersion atomic.Uint64 // the version at the last call of Gap; read without the lock
	// anyTag is the last invalidation of any tag.
	anyTag mark
	// clearedAt is when the node last heard of a Clear.
	clearedAt time.Time
	orderSeq  uint64
}

// NewView returns an empty view that calls changed after each change.
func NewView(changed func()) *View {
	return &View{changed: changed, start: time.Now(), ordered: make(chan struct{}, 1), marks: map[uint64]mark{}}
}

// Position returns the view's version, and how far it has read the store's log.
func (v *View) Position() (version uint64, head store.Stamp) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.version, v.head
}

// Cleared returns the position of the last Clear that the store has logged.
func (v *View) Cleared() store.Stamp {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return store.Stamp{Epoch: v.head.Epoch, Seq: v.marks[All].seq}
}

// ClearedAt returns when the node last heard of a Clear, or the zero Time.
func (v *View) ClearedAt() time.Time {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.clearedAt
}

// Valid reports whether a copy with these terms that was current at version has not been
// invalidated since. With no terms, only Clear counts.
func (v *View) Valid(version uint64, terms *payload.Terms) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.latest(terms).version <= version
}

// GapSince reports whether an invalidation may have gone unreported since version.
func (v *View) GapSince(version uint64) bool { return v.gapVersion.Load() > version }

// Admits reports whether an entry with this stamp and these terms is valid.
func (v *View) Admits(stamp store.Stamp, terms *payload.Terms) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return stamp.Epoch == v.head.Epoch && v.latest(terms).seq <= stamp.Seq
}

// latest returns the last invalidation of a value with these terms, or with nil the last Clear.
func (v *View) latest(terms *payload.Terms) mark {
	latest := v.marks[All]
	if terms == nil {
		return latest
	}
	// An absent key has no value to take tags from, and the one that it is about to get could have any.
	if terms.Absent {
		return latest.merge(v.anyTag)
	}
	for _, tag := range terms.Tags {
		hash := Hash(tag)
		latest = latest.merge(v.marks[hash]).merge(v.marks[store.Bucket(hash)])
	}
	return latest
}

// Invalidate invalidates this node's copies and loads that carry any of tags.
func (v *View) Invalidate(tags []uint64) {
	v.update(func() {
		for _, tag := range tags {
			v.add(tag, mark{version: v.version, at: v.ago(0)})
		}
	})
}

// Gap records that changes in the store may have gone unreported until now.
func (v *View) Gap() { v.update(func() { v.gapVersion.Store(v.version) }) }

// Apply takes in what the store's log has gained. Calls must not overlap.
func (v *View) Apply(log store.Log) {
	if _, head := v.Position(); head == log.Head {
		return
	}
	v.update(func() {
		if log.Head.Epoch != v.head.Epoch {
			// Any invalidation may have been lost with the old log.
			lost := mark{version: v.version}
			if v.head.Epoch != 0 {
				lost.at = v.ago(0)
			}
			v.marks, v.anyTag.seq, v.orderSeq = map[uint64]mark{All: lost}, 0, 0
		}
		v.head = log.Head
		for _, m := range log.Marks {
			if isOrder(m.Tag) {
				v.obey(m)
			} else {
				v.add(m.Tag, mark{m.Seq, v.version, v.ago(m.Age)})
			}
		}
	})
}

func (v *View) update(change func()) {
	v.mu.Lock()
	v.version++
	change()
	if len(v.marks) > 2*store.MaxTags {
		v.fold()
	}
	v.mu.Unlock()
	v.changed()
}

func (v *View) add(tag uint64, m mark) {
	v.anyTag = v.anyTag.merge(m)
	v.marks[tag] = v.marks[tag].merge(m)
	if tag == All && m.version == v.version {
		v.clearedAt = time.Now()
	}
}

// fold bounds memory by merging old tags into buckets, which invalidate all their tags.
func (v *View) fold() {
	versions := make([]uint64, 0, len(v.marks))
	for _, m := range v.marks {
		versions = append(versions, m.version)
	}
	slices.Sort(versions)
	newest := versions[len(versions)-store.MaxTags]
	old := v.marks
	v.marks = make(map[uint64]mark, 2*store.MaxTags)
	for tag, m := range old {
		if isBucket := store.Bucket(tag) == 0; m.version <= newest && !isBucket {
			tag = store.Bucket(tag)
		}
		v.add(tag, m)
	}
}
