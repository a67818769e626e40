package engine

import (
	"time"

	"github.com/corral/corral/internal/freshness"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/internal/values"
)

// Mode returns the mode in force, and when it ends.
func (e *Engine[K, V]) Mode() (taglog.Mode, time.Duration) {
	if order := e.View.Order(); order != nil {
		if ends := order.Ends.Sub(e.start); e.Now() < ends {
			return order.Mode, ends
		}
	}
	return taglog.Normal, 0
}

func (e *Engine[K, V]) modeIs(wanted taglog.Mode) bool {
	mode, _ := e.Mode()
	return mode == wanted
}

// serveUntil returns the time until which cp may answer callers who did not wait for its load.
func (e *Engine[K, V]) serveUntil(cp *local.Copy[K, V]) time.Duration {
	if e.modeIs(taglog.Off) {
		return 0
	}
	return max(freshness.Add(cp.Expires, cp.Terms.StaleWhileRevalidate), e.heldUntil(cp))
}

// heldUntil returns the end of a hold that applies to cp, or 0. One does not to a value that
// was never to be kept, or that may be a lagging replica's.
func (e *Engine[K, V]) heldUntil(cp *local.Copy[K, V]) time.Duration {
	if mode, ends := e.Mode(); mode == taglog.Hold && cp.Expires > cp.Loaded && !cp.Terms.Provisional {
		return ends
	}
	return 0
}

// keepThroughHold has the store keep a new entry to the end of a hold. The command that gave
// the order sees to the older ones.
func (e *Engine[K, V]) keepThroughHold(b *values.Built[K, V]) {
	b.Entry.Keep = max(b.Entry.Keep, e.heldUntil(b.Copy)-b.Copy.Loaded)
}
