// Package replay lets a test take the place of chance in a cache, so that a run can be repeated exactly.
package replay

import "math/rand/v2"

// A Script makes a cache's choices.
type Script struct {
	// Random is the source of all draws. It must be safe for concurrent use.
	Random func() uint64
	// AwaitTurn, if set, returns when the calling goroutine, which holds no lock, may do what it
	// names. It replaces the Go scheduler's choice among goroutines that one event has woken.
	AwaitTurn func(what string)
}

// Of returns the Script that a test's Observer brings, or else one that leaves all to chance.
// Only this module can name the type, so no user's Observer has one.
func Of(observer any) Script {
	if o, ok := observer.(interface{ Script() Script }); ok {
		return o.Script()
	}
	return Script{Random: rand.Uint64}
}

// Draw returns a number in [0, 1).
func (s Script) Draw() float64 { return float64(s.Random()>>11) / (1 << 53) }
