// Package values turns what loaders return into copies and entries, and entries back into
// copies. It calls the user's Codec, Lifetime, Tags and Size, so no lock may be held.
package values

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/corral/corral/internal/codec"
	"github.com/corral/corral/internal/freshness"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/store"
)

// The limits on one stored value.
const (
	MaxBytes = 64 << 20
	maxTags  = 1024
)

// Config has the fields of corral.Config that concern values, with their defaults applied.
type Config[K comparable, V any] struct {
	TTL, NotFoundTTL, Jitter time.Duration
	Beta                     float64
	// Standard is the windows of a value, unless Lifetime gives it others.
	Standard payload.Terms
	Lifetime func(K, V) (ttl time.Duration, windows payload.Terms)
	Tags     func(K, V) []string
	Size     func(K, V) int
	NotFound []error
	Version  string
	// Stored means that values go to a store. Codec may then be nil, for the default.
	Stored bool
	Codec  Codec[V]
}

// A Codec is a corral.Codec.
type Codec[V any] interface {
	Encode(V) ([]byte, error)
	Decode([]byte) (V, error)
}

// A Builder makes the values of one cache. It is safe for concurrent use.
type Builder[K comparable, V any] struct {
	// Type is the fingerprint under which the store files the values.
	Type uint64
	// Codec is nil without a store.
	Codec    Codec[V]
	Absences payload.Absences

	config  Config[K, V]
	endless atomic.Bool
}

// New returns a Builder, or an error if the default codec cannot carry V.
func New[K comparable, V any](config Config[K, V]) (_ *Builder[K, V], err error) {
	v := &Builder[K, V]{config: config, Absences: payload.NewAbsences(config.NotFound)}
	v.endless.Store(config.Standard.Keep() == store.Forever)
	if !config.Stored {
		return v, nil
	}
	v.Codec, v.Type = config.Codec, codec.Versioned(codec.Fingerprint[V](config.Codec), config.Version)
	if v.Codec == nil {
		if v.Codec, err = codec.New[V](MaxBytes); err != nil {
			return nil, fmt.Errorf("corral: Config.Codec is required, since the default cannot carry the whole value: %w", err)
		}
	}
	return v, nil
}

// Endless reports whether any value is known to be kept forever.
func (v *Builder[K, V]) Endless() bool { return v.endless.Load() }

// MayBeEndless reports whether any value could be.
func (v *Builder[K, V]) MayBeEndless() bool { return v.Endless() || v.config.Lifetime != nil }

// A Built is a value or an absence, as the node and the store keep it.
type Built[K comparable, V any] struct {
	Copy *local.Copy[K, V]
	// Entry lacks its ID, Stamp and Loaded.
	Entry store.Entry
	// Unstorable says why Entry is only a placeholder.
	Unstorable *UnstorableError
}

// A Birth is when and how a value was loaded.
type Birth struct {
	freshness.Life
	// Draw is random in [0, 1), and sets the jitter.
	Draw float64
	// Stale means that its loader used a stale or made-up answer.
	Stale bool
	// Until, if set, returns the time past which a value with these terms must not be kept, or
	// freshness.Never.
	Until func(*payload.Terms) time.Duration
}

// Build gives a value its lifetime, and encodes it.
func (v *Builder[K, V]) Build(key K, value V, birth Birth) Built[K, V] {
	b := Built[K, V]{Copy: &local.Copy[K, V]{Key: key, Value: value}}
	var ttl time.Duration
	var encoded []byte
	ttl, b.Copy.Terms = v.terms(key, value)
	if v.Codec != nil {
		encoded, b.Unstorable = v.encode(b.Copy)
	}
	return v.complete(b, birth, ttl, encoded)
}

// BuildAbsence is Build for a key that the origin lacks. absence is one of v.Absences.
func (v *Builder[K, V]) BuildAbsence(key K, absence *payload.Terms, birth Birth) Built[K, V] {
	return v.complete(Built[K, V]{Copy: &local.Copy[K, V]{Key: key, Terms: absence}}, birth, v.config.NotFoundTTL, v.Absences.Name(absence))
}

func (v *Builder[K, V]) complete(b Built[K, V], birth Birth, ttl time.Duration, encoded []byte) Built[K, V] {
	cp, fresh := b.Copy, freshness.Jitter(ttl, float64(v.config.Jitter)/float64(v.config.TTL), birth.Draw)
	if birth.Until != nil {
		if until := birth.Until(cp.Terms); until != freshness.Never {
			cp.Terms, fresh = cp.Terms.Provisionally(), min(fresh, max(until-birth.Loaded, 0))
		}
	}
	cp.Life, cp.Size = birth.Life, v.size(cp, len(encoded))
	v.SetFresh(cp, fresh)
	b.Entry.Fresh, b.Entry.Keep = fresh, freshness.Add(fresh, cp.Terms.Keep())
	if fresh == 0 {
		b.Entry.Keep = max(b.Entry.Keep, store.NoteLife) // for the other nodes' waiters to collect
	}
	if b.Unstorable != nil {
		b.Entry.Data = payload.Placeholder
	} else if v.Codec != nil {
		b.Entry.Data = (&payload.Payload{Terms: *cp.Terms, Delta: cp.Delta, Value: encoded, Stale: birth.Stale}).Encode()
	}
	return b
}

func (v *Builder[K, V]) terms(key K, value V) (ttl time.Duration, _ *payload.Terms) {
	if v.config.Lifetime == nil && v.config.Tags == nil {
		return v.config.TTL, &v.config.Standard // most copies share it
	}
	ttl, terms := v.config.TTL, v.config.Standard
	if v.config.Lifetime != nil {
		if ttl, terms = v.config.Lifetime(key, value); terms.Keep() == store.Forever {
			v.endless.Store(true)
		}
	}
	if v.config.Tags != nil {
		terms.Tags = slices.Clone(v.config.Tags(key, value))
	}
	return ttl, &terms
}

// An UnstorableError says why a value cannot go to the store. Only Reason is logged,
// since a codec's error may quote the value.
type UnstorableError struct {
	Reason string
	cause  error
}

func (e *UnstorableError) Error() string {
	if e.cause == nil {
		return "corral: cannot store the value: " + e.Reason
	}
	return fmt.Sprintf("corral: cannot store the value: %s: %v", e.Reason, e.cause)
}

func (e *UnstorableError) Unwrap() error { return e.cause }

func (v *Builder[K, V]) encode(cp *local.Copy[K, V]) (encoded []byte, failure *UnstorableError) {
	if n := len(cp.Terms.Tags); n > maxTags {
		return nil, &UnstorableError{Reason: fmt.Sprintf("it has %d tags, and the most allowed is %d", n, maxTags)}
	}
	defer func() {
		if value := recover(); value != nil {
			encoded, failure = nil, &UnstorableError{"Codec panicked", fmt.Errorf("%v", value)}
		}
	}()
	switch encoded, err := v.Codec.Encode(cp.Value); {
	case err != nil && v.config.Codec == nil: // the default names only types and limits
		return nil, &UnstorableError{Reason: err.Error()}
	case err != nil:
		return nil, &UnstorableError{"Codec failed", err}
	case len(encoded) > MaxBytes:
		return nil, &UnstorableError{Reason: fmt.Sprintf("it is larger than %d bytes", MaxBytes)}
	default:
		return encoded, nil
	}
}

// Decode returns an entry as a copy, or nil if it is unreadable. known, which
// may be nil, saves the work if it is a copy of the same entry.
func (v *Builder[K, V]) Decode(key K, e *store.Entry, loadedAt time.Duration, known *local.Copy[K, V]) (cp *local.Copy[K, V]) {
	if known != nil && known.ID == e.ID && known.Key == key {
		cp = known.Clone()
	} else if cp = v.parse(key, e.Data); cp == nil {
		return nil
	}
	cp.ID, cp.Loaded = e.ID, loadedAt
	// The writer may have been configured to allow more than this node is.
	fresh := e.Fresh
	if cp.Terms.Absent {
		fresh = min(fresh, v.config.NotFoundTTL)
	} else if v.config.Lifetime == nil {
		fresh = min(fresh, v.config.TTL)
	}
	v.SetFresh(cp, fresh)
	return cp
}

func (v *Builder[K, V]) parse(key K, data []byte) (cp *local.Copy[K, V]) {
	defer func() {
		if recover() != nil { // a user's function that chokes on an entry
			cp = nil
		}
	}()
	p, err := payload.Decode(data)
	if err != nil {
		return nil
	}
	cp = &local.Copy[K, V]{Key: key}
	cp.Delta = p.Delta
	if p.Absent {
		cp.Terms = v.Absences.Named(p.Value)
	} else {
		if cp.Value, err = v.Codec.Decode(p.Value); err != nil {
			return nil
		}
		cp.Terms = v.storedTerms(cp, p.Terms)
	}
	if p.Provisional {
		cp.Terms = cp.Terms.Provisionally()
	}
	cp.Size = v.size(cp, len(p.Value))
	return cp
}

// storedTerms reconciles the terms that another node gave a value with this
// node's configuration, which may be a later release's.
func (v *Builder[K, V]) storedTerms(cp *local.Copy[K, V], stored payload.Terms) *payload.Terms {
	tags := stored.Tags
	if v.config.Tags != nil {
		if ours := v.config.Tags(cp.Key, cp.Value); !slices.Equal(ours, tags) {
			tags = slices.Concat(tags, ours)
		}
	}
	if v.config.Lifetime == nil {
		if len(tags) == 0 {
			return &v.config.Standard
		}
		stored = v.config.Standard
	}
	return &payload.Terms{StaleWhileRevalidate: stored.StaleWhileRevalidate, StaleIfError: stored.StaleIfError, Reload: stored.Reload, Tags: tags}
}

// SetFresh makes cp fresh for so long from the end of its load.
func (v *Builder[K, V]) SetFresh(cp *local.Copy[K, V], fresh time.Duration) {
	cp.Expires = freshness.Add(cp.Loaded, fresh)
	cp.Calm = cp.Life.Calm(v.config.Beta)
	// The hit path can neither return an error, nor tell a loader that its input is provisional.
	if cp.Terms.Absent || cp.Terms.Provisional {
		cp.Calm = math.MinInt64
	}
}

// size estimates the heap that cp holds. encoded is the length of its value in
// the store.
func (v *Builder[K, V]) size(cp *local.Copy[K, V], encoded int) int {
	size := codec.Size(&cp.Key)
	if cp.Terms != &v.config.Standard && !cp.Terms.Absent { // those are shared
		size += codec.Size(&cp.Terms)
	}
	inline := int(unsafe.Sizeof(cp.Value))
	switch {
	case cp.Terms.Absent:
		return size + inline
	case v.config.Size != nil:
		return size + max(inline, v.config.Size(cp.Key, cp.Value))
	case encoded == 0: // no codec has been through the value
		return size + inline + codec.Size(&cp.Value)
	}
	// A decoded value may point into the store's reply, and so keep all of it.
	reply := encoded
	for _, tag := range cp.Terms.Tags {
		reply += len(tag)
	}
	if v.config.Codec == nil {
		return size + max(inline+codec.SizeOfCarried(&cp.Value), reply)
	}
	// The user's codec may keep the reply beside what it builds, or not. Three
	// quarters of their sum is within a factor of 1.5 either way.
	built := inline + codec.Size(&cp.Value)
	return size + max(built, reply, (built+reply)/4*3)
}
