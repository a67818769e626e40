package engine

import (
	"slices"
	"testing"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/taglog"
)

func TestAShardRemembersBoundedFailures(t *testing.T) {
	var s shard[int, int]
	for id := range uint64(2 * backoffsPerShard) {
		s.setBackoffLocked(id, flight.Backoff{Failures: 1})
	}
	if len(s.backoffs) != backoffsPerShard {
		t.Errorf("it remembers %d keys, want %d", len(s.backoffs), backoffsPerShard)
	}
	if s.setBackoffLocked(2*backoffsPerShard-1, flight.Backoff{}); len(s.backoffs) != backoffsPerShard-1 {
		t.Error("a key that has loaded is still remembered")
	}
}

func TestKeysWithOneIDLeaveInAnyOrder(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 2, 0}} {
		var e Engine[int, int]
		e.script.Random = func() uint64 { return 0 }
		s, d := e.shardOf(7), e.newDriver()
		for key := range order {
			e.flightLocked(name[int]{key: key, id: 7}, nil, d)
		}
		for i, leaving := range order {
			s.removeLocked(d.flights[leaving])
			for key := range order {
				if found := s.findLocked(key, 7) != nil; found == slices.Contains(order[:i+1], key) {
					t.Errorf("after removing %v, finding %d gives %v", order[:i+1], key, found)
				}
			}
		}
		if len(s.flights) > 0 {
			t.Error("an empty chain is left")
		}
	}
}

func TestAShardForgetsAbandonedLoadsOnceTheyReturn(t *testing.T) {
	var s shard[int, int]
	l := load[int, int]{keys: []loadKey[int, int]{{flight: &keyFlight[int, int]{shard: &s}}}}
	for i, change := range []int{+1, +1, -1, -1} {
		if l.countAbandoned(change); len(s.abandoned) > 0 != (i < 3) {
			t.Errorf("after change %d it remembers %v", i, s.abandoned)
		}
	}
}

func TestAShardKeepsNoRoomForAHerdThatHasGone(t *testing.T) {
	const herd = 100
	var e Engine[int, int]
	e.View = taglog.NewView(func() {})
	e.script.Random = func() uint64 { return 0 }
	f := e.flightLocked(name[int]{}, nil, e.newDriver())
	for range herd {
		e.addLocked(f, &e.newCall(t.Context(), &Request[int]{}, 0).waiters[0], 0)
	}
	if e.stepLocked(f, flight.Closed{Err: ErrClosed}, 0); len(f.Waiters()) > 0 {
		t.Fatal("the herd is still waiting")
	}
	if room := cap(f.shard.effects.Answered); room >= herd {
		t.Errorf("it keeps room for %d waiters", room)
	}
}

func TestTellingAKeyWithTheSameIDLeavesAStepsEffects(t *testing.T) {
	var e Engine[int, int]
	e.View = taglog.NewView(func() {})
	e.script.Random = func() uint64 { return 0 }
	f := e.flightLocked(name[int]{key: 1}, nil, e.newDriver())
	twin := e.flightLocked(name[int]{key: 2}, nil, e.newDriver())
	e.addLocked(twin, &e.newCall(t.Context(), &Request[int]{}, 2).waiters[0], 0)
	if !e.stepLocked(f, flight.LoadEnded{Result: &flight.Result{Outcome: flight.Withdrawn}}, 0).Done {
		t.Error("the flight has ended, but its effects do not say so")
	}
}
