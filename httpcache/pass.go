package httpcache

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/webentry"
	"github.com/corral/corral/internal/weburl"
)

// passBy gives the origin a request that the cache has no answer for.
func (h *Handler) passBy(w http.ResponseWriter, v visit, reason webentry.Reason) {
	h.forward(w, v, cacheStatus(forwardedBypass, reason), nil)
}

// passUnsafe gives the origin a request that may change things, and invalidates
// what it changed before the client hears of it (RFC 9111, 4.4).
func (h *Handler) passUnsafe(w http.ResponseWriter, v visit) {
	r := v.asSent() // the origin may rewrite the original's host and URL
	h.forward(w, v, statusMethod, func(status int) {
		if status >= http.StatusBadRequest || len(v.key) > weburl.MaxBytes {
			return
		}
		keys := []string{v.key}
		for _, name := range []string{"Location", "Content-Location"} {
			reference := w.Header().Get(name)
			if reference == "" || len(reference) > weburl.MaxBytes {
				continue
			}
			if u, err := r.URL.Parse(reference); err == nil && (u.Host == "" || weburl.Host(u.Host) == weburl.Host(r.Host)) {
				keys = append(keys, weburl.Key(r.Host, h.rules.tracking.Strip(u.RequestURI())))
			}
		}
		// If the store is down, the cache has logged that and queued the keys.
		_ = h.cache.Invalidate(v.request.Context(), keys...)
	})
}

// pass gives the origin a request for which notice has nothing to share, and watches
// for the URL becoming cacheable.
func (h *Handler) pass(w http.ResponseWriter, v visit, key string, notice *entry) {
	reason := cmp.Or(notice.Reason, webentry.Unknown)
	if notice.FillRefused && !v.plain() {
		h.passBy(w, v, reason)
		return
	}
	h.passWatching(w, v, reason, func(visit, *entry) { h.retire(v.request.Context(), key, notice) })
}

// passWatching is passBy, and then calls cacheable if the response has shown that the URL is.
// sent is v as it arrived: the origin may change a request, as middleware that compresses does.
func (h *Handler) passWatching(w http.ResponseWriter, v visit, reason webentry.Reason, cacheable func(sent visit, shown *entry)) {
	sent := v
	sent.request = v.asSent()
	var shown *entry
	var headed time.Time
	outer := canonical(w.Header())
	size := h.forward(w, v, cacheStatus(forwardedBypass, reason), func(status int) {
		shown, _ = h.rules.foresee(sent, status, addedTo(outer, w.Header()))
		headed = time.Now()
	})
	if shown != nil && size <= h.rules.MaxBodyBytes && h.inFlight.fits(size) && time.Since(headed) < h.rules.bodyTimeout() {
		cacheable(sent, shown)
	}
}

// addedTo returns header less what middleware further out had put there, which
// a load would not see.
func addedTo(outer, header http.Header) http.Header {
	added := canonical(header)
	for name, lines := range outer {
		if rest := added[name]; len(rest) >= len(lines) && slices.Equal(rest[:len(lines)], lines) {
			added[name] = rest[len(lines):]
		}
	}
	return added
}

// retire removes an entry that the origin has proved wrong, so that the next
// request loads. Of the many requests that may find that out together, only the
// first does so: the others would remove its successor.
func (h *Handler) retire(ctx context.Context, key string, e *entry) {
	ctx = context.WithoutCancel(ctx) // the client may have left with its whole response
	if now, ok, _ := h.cache.Peek(ctx, key); ok && now.Value.Family == e.Family && now.Value.Kind == e.Kind {
		_ = h.cache.Invalidate(ctx, key) // as in passUnsafe
	}
}

// validate answers with a stored response that every request has to confirm
// with the origin. There is nothing to share, so nobody waits for anybody.
func (h *Handler) validate(w http.ResponseWriter, v visit, a answer) {
	ctx, e := v.request.Context(), a.Value
	status := cacheStatus(forwardedStale, webentry.NoCache)
	answered := h.admitPass(v, status)
	if answered == nil {
		h.refuse(w, http.StatusServiceUnavailable)
		return
	}
	c := &caller{client: w}
	x := h.call(ctx, v.clean(e), c.sendInterim, answered)
	err := x.awaitHead(ctx)
	c.leave(false)
	if err != nil {
		x.abandon()
		h.refuse(w, errorStatus(err))
		return
	}
	// Replace a changed response at most once a second, or one that changes at every request
	// would make them all wait for loads.
	changed := !isFailure(x.status) && a.Age > reloadInterval
	if x.status == http.StatusNotModified {
		x.cancel()
		header := e.freshened(x.header)
		if header == nil {
			h.passBy(w, v, webentry.NoCache)
			return
		}
		if x = h.confirmed(e, header); x == nil {
			h.passBy(w, v, webentry.Memory)
			return
		}
		changed, status = false, forwardedStale+confirmedByOrigin
	}
	if shown, _ := h.rules.foresee(v, x.status, x.header); changed || shown != nil {
		h.retire(ctx, a.key, e)
	}
	if v.conditional && isNotModified(v.request, x.status, x.header) {
		x.cancel()
		dropBodyFields(x.header)
		x = &exchange{status: http.StatusNotModified, header: x.header, stop: nothing, release: nothing}
	}
	h.relay(w, v, x, status)
}

// forward calls the origin with the client's own request and ResponseWriter, and onHead, if
// it is not nil, just before the head is sent. It returns the size of the body.
func (h *Handler) forward(w http.ResponseWriter, v visit, cacheStatus string, onHead func(status int)) (size int64) {
	if v.onlyIfCached && isSafe(v.request.Method) {
		h.refuse(w, http.StatusGatewayTimeout)
		return 0
	}
	answered := h.admitPass(v, cacheStatus)
	if answered == nil {
		h.refuse(w, http.StatusServiceUnavailable)
		return 0
	}
	defer answered()
	h.answers[corral.FromOrigin].Inc()
	headed := false
	head := func(status int) {
		if headed || isInterim(status) {
			return
		}
		headed = true
		answered()
		if onHead != nil {
			onHead(status)
		}
		w.Header().Add("Cache-Status", cacheStatus)
	}
	h.origin.ServeHTTP(httpsnoop.Wrap(w, httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) { head(status); next(status) }
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) { answered(); return next() }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { head(http.StatusOK); next() }
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(p []byte) (int, error) {
				head(http.StatusOK)
				size += int64(len(p))
				return next(p)
			}
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) {
				head(http.StatusOK)
				n, err := next(src)
				size += n
				return n, err
			}
		},
	}), v.request)
	head(http.StatusOK)
	return size
}
