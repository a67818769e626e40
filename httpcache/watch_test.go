package httpcache_test

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/httpcache"
	"github.com/corral/corral/internal/top"
	"github.com/corral/corral/store"
)

// watched returns what corral top shows of some traffic.
func watched(t *testing.T, origin http.HandlerFunc, span time.Duration, traffic func(*site)) (snapshot top.Snapshot) {
	var source store.ReportSource
	onSite(t, origin, func(s *site) {
		done := make(chan error)
		go func() {
			var err error
			snapshot, err = top.New(source, nil, span+top.PollInterval).Sample(s.t.Context())
			done <- err
		}()
		synctest.Wait()
		traffic(s)
		if err := <-done; err != nil {
			t.Error(err)
		}
	}, func(c *httpcache.Config) { source = c.Store.(store.ReportSource) })
	return snapshot
}

func TestTopSaysWhyAURLReachesTheOrigin(t *testing.T) {
	const requests, secretURL = 10, "/reset/hunter2hunter2hunter2?token=hunter2"
	for name, c := range map[string]struct {
		origin http.HandlerFunc
		line   string
		fields []string
		want   string
		loads  float64
	}{
		"cacheable":                {ok("Cache-Control: max-age=60"), "GET /a?id=7&sig=hunter2", nil, "example.com/a?id=7&sig=* cold", 1},
		"missing":                  {answering(404, "Cache-Control: max-age=60"), "GET /a", nil, "example.com/a absent", 1},
		"cookie":                   {ok("Cache-Control: max-age=60", "Set-Cookie: s=hunter2"), "GET " + secretURL, nil, "example.com/reset/*?token=* uncacheable set-cookie", requests},
		"no-cache":                 {ok("Cache-Control: no-cache", `Etag: "1"`), "GET /a", nil, "example.com/a uncacheable no-cache", requests},
		"signed in":                {ok(), "GET /a", []string{"Authorization: hunter2"}, "example.com/a uncacheable credentials", requests},
		"POST":                     {ok(), "POST " + secretURL, nil, "example.com/reset/*?token=* uncacheable method", requests},
		"failing, with a lifetime": {answering(503, "Cache-Control: max-age=60"), "GET " + secretURL, nil, "example.com/reset/*?token=* failing 503", 1},
		"failing":                  {answering(502), "GET " + secretURL, nil, "example.com/reset/*?token=* failing 502", requests},
	} {
		t.Run(name, func(t *testing.T) {
			const span = 5 * time.Second
			s := watched(t, c.origin, span, func(s *site) {
				for range requests {
					s.do(c.line, c.fields...)
				}
			})
			if len(s.Keys) != 1 {
				t.Fatalf("the keys are %+v", s.Keys)
			}
			k, cache := s.Keys[0], s.Caches[0]
			if got := strings.TrimSpace(fmt.Sprint(k.Key, " ", k.Reason, " ", k.Detail)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if reads := cache.Reads * span.Seconds(); math.Round(reads) != requests {
				t.Errorf("the reads come to %.1f", reads)
			}
			for what, got := range map[string]float64{"key's loads": k.Loads, "cache's loads": cache.Loads, "misses": cache.Reads - cache.Hits, "time": k.Busy / originTime.Seconds()} {
				if got *= span.Seconds(); math.Round(got) != c.loads {
					t.Errorf("the %s come to %.1f, want %v", what, got, c.loads)
				}
			}
		})
	}
}

func TestTopTakesNeitherVariantsNorMaskedURLsForOneKey(t *testing.T) {
	s := watched(t, ok("Cache-Control: max-age=60", "Vary: Accept-Language"), 5*time.Second, func(s *site) {
		for _, value := range []string{"de", "en", "fr", "it"} {
			s.do("GET /?q=a", "Accept-Language: "+value)
			s.do("GET /?q=" + value)
		}
	})
	if len(s.Keys) != 8 || slices.ContainsFunc(s.Keys, func(k top.Key) bool { return k.Key != "example.com/?q=*" || k.Reason != "cold" }) {
		t.Errorf("the keys are %+v", s.Keys)
	}
}

func TestTopNamesAPurgedURL(t *testing.T) {
	s := watched(t, ok("Cache-Control: max-age=60"), 5*time.Second, func(s *site) {
		for range 10 {
			s.get()
			s.nodes[0].Purge(s.t.Context(), "http://example.com/")
		}
	})
	if len(s.Keys) != 1 || s.Keys[0].Reason != top.InvalidatedOften {
		t.Errorf("the keys are %+v", s.Keys)
	}
}

func TestTopDoesNotCountTheRenewalOfANotice(t *testing.T) {
	const span = 4 * time.Minute
	var asked int64
	s := watched(t, ok("Cache-Control: private"), span, func(s *site) {
		for range 10 {
			s.get()
			<-time.After(20 * time.Second)
		}
		asked = s.requests.Load()
	})
	if got := s.Keys[0].Loads * span.Seconds(); math.Round(got) != float64(asked) {
		t.Errorf("top counts %.1f requests, and the origin %d", got, asked)
	}
}
