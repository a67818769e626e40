// Package httpcache is net/http middleware that makes a fleet of servers one
// shared HTTP cache (RFC 9111). However many clients ask however many nodes for
// a URL, the handler behind it sees one request for all of them.
//
// It holds only the rules of HTTP. Coalescing, the lease, early refresh and the
// bound on the origin are those of a corral.Cache.
//
// What is shared was marked cacheable by the origin, in answer to a request with nothing of
// one client in it. Until the origin has shown a URL to be cacheable, it gets each request
// once and as it was sent, and the answer is that client's own.
package httpcache

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"golang.org/x/time/rate"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/watch"
	"github.com/corral/corral/internal/weburl"
)

// A Handler is a shared cache in front of another handler, the origin.
//
// The origin may be called after the request that led to the call has ended, to answer other
// clients or to refresh a response. It then gets a copy made before ServeHTTP returned, whose
// context is not cancelled with the request. That context has the same values, unless the
// request was a signed-in one.
type Handler struct {
	origin   http.Handler
	rules    *rules
	cache    *corral.Cache[string, *entry]
	passes   *gate
	inFlight budget
	later    laterFills
	shown    shownURLs
	answers  [corral.FromFlight + 1]local.Counter // by source
	stale    local.Counter
	panicLog rate.Sometimes

	// These count only while corral top is watching.
	tally         watch.Tally
	watchedPasses atomic.Uint64
}

// New returns a cache in front of origin, or an error that names the field at
// fault. Close it when the server has shut down.
func New(origin http.Handler, config Config) (*Handler, error) {
	if origin == nil {
		return nil, errors.New("httpcache: the origin handler is nil")
	}
	r, err := newRules(config)
	if err != nil {
		return nil, err
	}
	h := &Handler{
		origin: origin, rules: r, passes: newGate(r.MaxPasses),
		inFlight: budget{limit: r.MaxBytes / 3}, panicLog: rate.Sometimes{Interval: time.Second},
	}
	h.cache, err = corral.New(corral.Config[string, *entry]{
		Name:     r.Name,
		Store:    h.watchedStore(),
		Origin:   r.Origin,
		Timeout:  r.Timeout,
		MaxBytes: r.MaxBytes - h.inFlight.limit,
		Observer: r.Observer,
		Logger:   r.Logger,
		// Every entry has its own lifetime: these two only set the jitter, a tenth.
		TTL:       time.Minute,
		Jitter:    time.Minute / 10,
		Context:   snapshot,
		Load:      h.load,
		Reload:    h.reload,
		Partition: weburl.Route,
		Lifetime:  func(_ string, e *entry) corral.Lifetime { return e.lifetime() },
		Tags:      func(key string, e *entry) []string { return slices.Concat(e.Tags, weburl.Tags(key)) },
		Size:      func(_ string, e *entry) int { return e.size() },
		Codec:     entryCodec{},
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// ErrBadURL is in the error of a purge that could match nothing.
var ErrBadURL = weburl.ErrBad

// Purge removes each URL from the fleet: every variant, in any spelling and with any tracking
// parameters. The scheme makes no difference, and a path without a host is purged on all
// hosts. If any URL is bad, nothing is purged.
func (h *Handler) Purge(ctx context.Context, urls ...string) error {
	return h.purge(ctx, urls, func(p *weburl.Purge, url string) error { return p.AddURL(url, h.rules.tracking) })
}

// PurgePrefixes is Purge for every URL in or below each of some directories, such as /blog/ or
// https://example.com/blog/. That includes /blog itself. It costs the same however many there are.
func (h *Handler) PurgePrefixes(ctx context.Context, prefixes ...string) error {
	return h.purge(ctx, prefixes, (*weburl.Purge).AddPrefix)
}

func (h *Handler) purge(ctx context.Context, texts []string, add func(*weburl.Purge, string) error) error {
	var p weburl.Purge
	for _, text := range texts {
		if err := add(&p, text); err != nil {
			return err
		}
	}
	return errors.Join(h.cache.Invalidate(ctx, p.Keys...), h.cache.InvalidateTags(ctx, p.Tags...))
}

// PurgeTags removes from the fleet every response whose Surrogate-Key field
// lists one of tags.
func (h *Handler) PurgeTags(ctx context.Context, tags ...string) error {
	for _, tag := range tags {
		if tag == "" || strings.ContainsFunc(tag, unicode.IsSpace) {
			return fmt.Errorf("httpcache: no response can have the tag %q, since spaces separate tags", tag)
		}
	}
	return h.cache.InvalidateTags(ctx, tags...)
}

// Stats returns the counters of the underlying cache, except that its reads are requests, by
// the source of their response. Each that was passed on counts as FromOrigin.
func (h *Handler) Stats() corral.Stats {
	s := h.cache.Stats()
	s.Errors, s.Stale = h.answers[0].Sum(), h.stale.Sum()
	s.FromCopy, s.FromStore = h.answers[corral.FromCopy].Sum(), h.answers[corral.FromStore].Sum()
	s.FromOrigin, s.FromFlight = h.answers[corral.FromOrigin].Sum(), h.answers[corral.FromFlight].Sum()
	return s
}

// Close cancels the loads in progress. Later requests that the cache would
// have answered get 503.
func (h *Handler) Close() error {
	defer h.later.close()
	return h.cache.Close()
}
