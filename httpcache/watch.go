package httpcache

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/watch"
	"github.com/corral/corral/internal/webentry"
	"github.com/corral/corral/internal/weburl"
	"github.com/corral/corral/store"
)

// watchedStore returns the store for the cache, so that corral top shows requests and URLs
// rather than reads and keys.
func (h *Handler) watchedStore() store.Store {
	if h.rules.Store == nil {
		return nil
	}
	return watch.Front[*entry]{Store: h.rules.Store, Tally: &h.tally, Recount: h.recount, Describe: describeLoad}
}

func (h *Handler) recount(c watch.Counts) watch.Counts {
	c.Errors, c.Hits = h.answers[0].Sum(), h.answers[corral.FromCopy].Sum()+h.answers[corral.FromStore].Sum()
	c.Reads = c.Errors + c.Hits + h.answers[corral.FromOrigin].Sum() + h.answers[corral.FromFlight].Sum()
	c.Loads += h.watchedPasses.Load()
	return c
}

func describeLoad(l watch.Load, loaded, replaced *entry) (watch.Load, bool) {
	key := l.Text
	switch {
	case loaded == nil: // the load failed
	case loaded.Kind == webentry.Shared && !isFailure(loaded.Status):
		// Its key is in the store for all to see, and each variant is loaded on its own.
		l.ID, l.Text = watch.IDOf(key), weburl.MaskQuery(key)
		if l.Reason != watch.ModeOff && (loaded.Status == http.StatusNotFound || loaded.Status == http.StatusGone) {
			l.Reason = watch.Absent
		}
		return l, true
	case loaded == replaced, loaded.Kind == webentry.Retry && loaded.Status == 0:
		// A notice was renewed, or the answer said nothing of the URL. Later requests will show its cost.
		return l, false
	case loaded.Kind == webentry.Retry, loaded.Kind == webentry.Shared:
		l.Reason, l.Detail = watch.Failing, strconv.Itoa(loaded.Status)
	case loaded.Kind == webentry.Validated:
		l.Reason, l.Detail = watch.Uncacheable, string(webentry.NoCache)
	default:
		l.Reason, l.Detail = watch.Uncacheable, string(loaded.Reason)
	}
	l.Text = weburl.Mask(key)
	return l, true
}

// admitPass is gate.enter for a request that goes to the origin outside any load. If anyone is
// watching, it tallies the time until answered is first called. cacheStatus ends in the reason.
func (h *Handler) admitPass(v visit, cacheStatus string) (answered func()) {
	leave := h.passes.enter(v.request.Context())
	if leave == nil || !h.tally.Open() {
		return leave
	}
	began, key := time.Now(), v.key
	return sync.OnceFunc(func() {
		leave()
		h.watchedPasses.Add(1)
		why := cacheStatus[strings.LastIndexByte(cacheStatus, '=')+1:]
		h.tally.Add(watch.Load{Text: weburl.Mask(key), Reason: watch.Uncacheable, Detail: why, Took: time.Since(began)})
	})
}
