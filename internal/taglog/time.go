package taglog

import (
	"time"

	"github.com/corral/corral/internal/payload"
)

// A moment is a time on the monotonic clock, counted from longAgo before the view began. So the
// zero moment is before any that matters.
type moment time.Duration

const longAgo = 100 * 365 * 24 * time.Hour

func (v *View) ago(age time.Duration) moment {
	return moment(longAgo + time.Since(v.start) - min(age, longAgo))
}

// InvalidatedAt returns a time no earlier than the last invalidation of a value with these terms.
func (v *View) InvalidatedAt(terms *payload.Terms) time.Time {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.start.Add(time.Duration(v.latest(terms).at) - longAgo)
}
