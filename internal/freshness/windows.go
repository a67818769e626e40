package freshness

import (
	"maps"
	"time"
)

// maxWindows bounds a Windows. Past it, all of its keys share one window.
const maxWindows = 1024

// Windows holds when the latest window of each key ends, by the key's hash. It never reports an
// end too early. The zero value is empty.
type Windows struct {
	ends map[uint64]time.Duration
	all  time.Duration
}

// Open starts a window of id's at now. Every window must be of the same length.
func (w *Windows) Open(id uint64, now, length time.Duration) {
	if len(w.ends) == maxWindows {
		maps.DeleteFunc(w.ends, func(_ uint64, end time.Duration) bool { return end <= now })
		if len(w.ends) > maxWindows/2 {
			w.ends, w.all = nil, now+length
		}
	}
	if w.ends == nil {
		w.ends = map[uint64]time.Duration{}
	}
	w.ends[id] = now + length
}

// End returns the end of id's window. That may be 0 once it has passed.
func (w *Windows) End(id uint64) time.Duration { return max(w.ends[id], w.all) }
