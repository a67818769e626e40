// Package watch is a node's side of corral top. While an operator asks for them, it sends the
// store one report a second: the cache's counts, and the keys that cost the origin most.
// Package top reads them.
package watch

import (
	"encoding/json"
	"errors"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/corral/corral/store"
)

const (
	// Interval is the time between a node's reports.
	Interval = time.Second
	// maxText bounds a key or a name in a report. A cache's name always fits.
	maxText = 200
)

// A Reason is why the origin was asked.
type Reason string

// The reasons that a node can tell by itself.
const (
	Cold        Reason = "cold"
	Expiring    Reason = "expiring"
	Invalidated Reason = "invalidated"
	Failing     Reason = "failing"
	Absent      Reason = "absent"
	NotStorable Reason = "not storable"
	Uncacheable Reason = "uncacheable"
	ModeOff     Reason = "mode off"
)

// A Report tells of one cache on one node, over one span of time. It is stored as JSON, and a
// reader ignores the fields that it does not know. Texts are bytes, since they need not be UTF-8.
type Report struct {
	Cache []byte `json:"cache"`
	// Node is drawn when the cache is made, and Serial counts its reports.
	Node     uint64        `json:"node"`
	Serial   uint64        `json:"serial"`
	NodeName []byte        `json:"name"`
	Span     time.Duration `json:"span"`

	Counts
	State
	Order
	// Unleased means that the cache takes no leases, so all nodes may load a key at once.
	Unleased bool `json:"unleased,omitempty"`

	// Totals covers every key, and Keys only the most costly.
	Totals map[Reason]Cost `json:"totals,omitempty"`
	Keys   []Key           `json:"keys,omitempty"`
}

// Counts are of events. In a Report they cover its Span.
type Counts struct {
	Reads  uint64 `json:"reads,omitempty"`
	Hits   uint64 `json:"hits,omitempty"`
	Errors uint64 `json:"errors,omitempty"`
	Loads  uint64 `json:"loads,omitempty"`
	Shed   uint64 `json:"shed,omitempty"`
}

func (c Counts) since(old Counts) Counts {
	return Counts{c.Reads - old.Reads, c.Hits - old.Hits, c.Errors - old.Errors, c.Loads - old.Loads, c.Shed - old.Shed}
}

// State has the fields of corral.Stats that are reported as they stand.
type State struct {
	Limit      int    `json:"limit,omitempty"`
	Queued     int    `json:"queued,omitempty"`
	Mismatches uint64 `json:"mismatches,omitempty"`
	Breaker    string `json:"breaker,omitempty"`
}

// An Order is what corral mode has set. The zero Order is none.
type Order struct {
	Mode     string        `json:"mode,omitempty"`
	MaxLoads int           `json:"max_loads,omitempty"`
	ModeLeft time.Duration `json:"mode_left,omitempty"`
}

// A Cost is a number of loads, and the origin's time that they took.
type Cost struct {
	Loads uint64        `json:"n"`
	Took  time.Duration `json:"took"`
}

// Plus returns the sum of two costs.
func (c Cost) Plus(other Cost) Cost { return Cost{c.Loads + other.Loads, c.Took + other.Took} }

// A Key is the cost of one key, for one reason.
type Key struct {
	// ID tells apart keys whose Text has been clipped or masked.
	ID     uint64 `json:"id"`
	Text   []byte `json:"text"`
	Reason Reason `json:"why"`
	Detail string `json:"detail,omitempty"`
	Cost
	// Life is the least time for which one of its values was to need no refresh.
	Life time.Duration `json:"life,omitempty"`
}

// Encode drops keys from the end until the report fits in a store.
func (r Report) Encode() []byte {
	for {
		data, _ := json.Marshal(r) // it has no field that can fail
		if len(data) <= store.MaxReportBytes || len(r.Keys) == 0 {
			return data
		}
		r.Keys = r.Keys[:len(r.Keys)*store.MaxReportBytes/len(data)]
	}
}

var words = regexp.MustCompile(`^[ -~]*$`)

// Decode undoes Encode. It refuses a report whose times would spoil the sums of others, or whose
// words are not fit to print.
func Decode(data []byte) (r Report, err error) {
	if len(data) > store.MaxReportBytes {
		return Report{}, errors.New("the report is too long")
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return Report{}, err
	}
	sound := len(r.Cache) > 0 && r.Span > 0 && r.Span <= time.Hour && words.MatchString(r.Mode+r.Breaker)
	for reason, cost := range r.Totals {
		sound = sound && cost.Took >= 0 && words.MatchString(string(reason))
	}
	for _, k := range r.Keys {
		sound = sound && k.Took >= 0 && k.Life >= 0 && words.MatchString(string(k.Reason)+k.Detail)
	}
	if !sound {
		return Report{}, errors.New("the report is malformed")
	}
	return r, nil
}

// Clip returns a copy of text that fits in a report. A long one loses its middle, since keys
// often differ only at one end.
func Clip(text string) []byte {
	if len(text) <= maxText {
		return []byte(text)
	}
	const gap = "…"
	head, tail := maxText*2/3, len(text)-maxText/3+len(gap)
	for range utf8.UTFMax - 1 {
		if !utf8.RuneStart(text[head]) {
			head--
		}
		if !utf8.RuneStart(text[tail]) {
			tail++
		}
	}
	return []byte(text[:head] + gap + text[tail:])
}
