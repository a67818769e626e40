package freshness

import (
	"testing"
	"time"
)

func TestNoWindowEndsEarlyAndFewAreKept(t *testing.T) {
	const count = 3 * maxWindows
	// At the longest step, fewer than half of maxWindows are open at once.
	for _, step := range []time.Duration{0, time.Millisecond / 2, time.Millisecond, 2 * time.Millisecond} {
		var w Windows
		for id := range uint64(count) {
			if w.Open(id, time.Duration(id)*step, time.Second); id < maxWindows && w.End(count) != 0 {
				t.Fatalf("step %v: %d keys already share a window", step, id+1)
			}
		}
		for id := range uint64(count) {
			if end := time.Duration(id)*step + time.Second; end > count*step && w.End(id) < end {
				t.Fatalf("step %v: window %d ends at %v, want %v or later", step, id, w.End(id), end)
			}
		}
		if len(w.ends) > maxWindows {
			t.Errorf("step %v: %d windows are kept", step, len(w.ends))
		}
		if shared := w.End(count) != 0; shared != (step < 2*time.Millisecond) {
			t.Errorf("step %v: a key that was never written has a window: %v", step, shared)
		}
	}
}
