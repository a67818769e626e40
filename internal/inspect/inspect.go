// Package inspect describes a store's records without changing them.
package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/internal/webentry"
	"github.com/corral/corral/internal/weburl"
	"github.com/corral/corral/store"
)

// A Store can show a tag log without touching it, and look for keys.
type Store interface {
	store.Store
	TagLog(ctx context.Context, name string) (store.Log, error)
	KeysEndingIn(ctx context.Context, name, end string, each func(key string)) error
}

// A State says what a read would make of a key or a value.
type State string

// The states. A key whose values are all Invalidated or Damaged is Absent.
const (
	Fresh       State = "fresh"
	Stale       State = "stale"
	NotFound    State = "not found"
	Absent      State = "absent"
	Invalidated State = "invalidated"
	Damaged     State = "damaged"
)

// A Report describes a key.
type Report struct {
	Cache      string `json:"cache"`
	KnownCache bool   `json:"known_cache"`
	Key        string `json:"key"`
	// State is that of the youngest value that can be used.
	State State `json:"state"`
	// Values has one entry per value type, youngest first.
	Values  []Value  `json:"values"`
	Lease   *Lease   `json:"lease"`
	Backoff *Backoff `json:"backoff"`
}

// A Value describes what one release of a program has stored.
type Value struct {
	Type           string   `json:"type"`
	State          State    `json:"state"`
	Age            Span     `json:"age_seconds"`
	FreshLeft      Span     `json:"fresh_seconds_left"`
	RevalidateLeft Span     `json:"revalidate_seconds_left"`
	IfErrorLeft    Span     `json:"if_error_seconds_left"`
	Load           Span     `json:"load_seconds"`
	Bytes          int      `json:"bytes"`
	Tags           []string `json:"tags"`

	encoded []byte
}

// A Lease describes the load that is running.
type Lease struct {
	Holder string `json:"holder"`
	Left   Span   `json:"seconds_left"`
	Fenced bool   `json:"fenced"`
}

// A Backoff describes recent failures.
type Backoff struct {
	Failures int    `json:"failures"`
	Left     Span   `json:"seconds_left"`
	Error    string `json:"error,omitempty"`
}

// Key reads key of the cache called name.
func Key(ctx context.Context, s Store, name, key string) (Report, error) {
	session := s.Attach(name, Deaf{})
	defer session.Close()
	read := func(valueType uint64) (store.Record, error) {
		ops := []store.Op{{Kind: store.Read, Key: key, Type: valueType}}
		session.Do(ops)
		return ops[0].Record, ops[0].Err
	}
	record, err := read(0) // no value has this type, so the record lists them all
	if err != nil {
		return Report{}, err
	}
	log, err := s.TagLog(ctx, name)
	if err != nil {
		return Report{}, err
	}
	view := taglog.NewView(func() {})
	view.Apply(log)

	report := Report{Cache: name, KnownCache: log.Head.Epoch != 0, Key: key, State: Absent, Values: []Value{}}
	for _, valueType := range record.OtherTypes {
		typed, err := read(valueType)
		if err != nil {
			return Report{}, err
		}
		if typed.Entry.ID != 0 {
			report.Values = append(report.Values, describe(valueType, typed, view))
		}
	}
	slices.SortFunc(report.Values, func(a, b Value) int { return cmp.Compare(a.Age, b.Age) })
	if i := slices.IndexFunc(report.Values, func(v Value) bool { return v.State != Invalidated && v.State != Damaged }); i >= 0 {
		report.State = report.Values[i].State
	}
	if lease := record.Lease; lease.Token != 0 {
		report.Lease = &Lease{fmt.Sprintf("%016x", lease.Token), Span(lease.Ends - record.Now), lease.Marked}
	}
	if record.Failures > 0 {
		report.Backoff = &Backoff{Failures: record.Failures, Left: Span(max(record.RetryAt-record.Now, 0))}
		if record.Note.Failed {
			report.Backoff.Error = string(record.Note.Data)
		}
	}
	return report, nil
}

// Uncached returns those of keys for which the store is known to have no value.
func Uncached(s store.Store, name string, keys []string) (uncached []string) {
	session := s.Attach(name, Deaf{})
	defer session.Close()
	var ops []store.Op
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		ops = append(ops, store.Op{Kind: store.Read, Key: key})
	}
	for batch := range slices.Chunk(ops, 256) {
		session.Do(batch)
	}
	for _, op := range ops {
		if op.Err == nil && len(op.Record.OtherTypes) == 0 {
			uncached = append(uncached, op.Key)
		}
	}
	return uncached
}

func describe(valueType uint64, record store.Record, view *taglog.View) Value {
	entry := record.Entry
	age := record.Now - entry.Loaded
	v := Value{Type: fmt.Sprintf("%016x", valueType), State: Damaged, Age: Span(age), Tags: []string{}}
	p, err := payload.Decode(entry.Data)
	if err != nil {
		return v
	}
	v.Load, v.Bytes, v.Tags = Span(p.Delta), len(p.Value), append(v.Tags, p.Tags...)
	v.encoded = p.Value
	if valueType == uint64(webentry.Type) {
		v.Tags = slices.DeleteFunc(v.Tags, weburl.IsTag)
	}
	switch {
	case !view.Admits(entry.Stamp, &p.Terms):
		v.State = Invalidated
		return v
	case p.Absent:
		v.State = NotFound
	case age < entry.Fresh:
		v.State = Fresh
	default:
		v.State = Stale
	}
	left := func(window time.Duration) Span {
		if window > store.Forever-entry.Fresh {
			return Span(store.Forever)
		}
		return Span(max(entry.Fresh+window-age, 0))
	}
	v.FreshLeft, v.RevalidateLeft, v.IfErrorLeft = left(0), left(p.StaleWhileRevalidate), left(p.StaleIfError)
	return v
}

// A Span is a duration that may be endless. In JSON it is seconds, or null.
type Span time.Duration

func (s Span) String() string {
	switch d := time.Duration(s); {
	case d == store.Forever:
		return "forever"
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Millisecond:
		return d.Round(time.Millisecond).String()
	default:
		return d.Round(time.Microsecond).String()
	}
}

// MarshalJSON implements json.Marshaler.
func (s Span) MarshalJSON() ([]byte, error) {
	if time.Duration(s) == store.Forever {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, time.Duration(s).Seconds(), 'f', 6, 64), nil
}

// Deaf is the store.Watcher of a tool that keeps nothing.
type Deaf struct{}

// KeyChanged does nothing.
func (Deaf) KeyChanged(string) {}

// LogChanged does nothing.
func (Deaf) LogChanged() {}

// LinkChanged does nothing.
func (Deaf) LinkChanged(store.Link) {}
