package cli

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral"
	"github.com/corral/corral/internal/testserver"
	"github.com/corral/corral/store"
)

func TestModeSteersARunningCache(t *testing.T) {
	redis := testserver.Redis(t)
	s := startService(t, redis.URL())
	if _, err := s.Get(t.Context(), "kettle"); err != nil {
		t.Fatal(err)
	}
	short := newCache(t, corral.Config[string, int]{Store: s.store})
	if err := short.Set(t.Context(), "toaster", 1); err != nil {
		t.Fatal(err)
	}
	for _, args := range []string{"product", "product pause --for 1m", "product hold", "product off --for 25h", "product normal --max-loads 2", "product hold --for 1m --max-loads 0"} {
		invoke(t, "", strings.Fields("mode "+args)...).expect(exitUsage)
	}
	invoke(t, "", "mode", "typo", "hold", "--for", "1m").expect(exitFailure, "no mode was set")

	invoke(t, "", "mode", "product", "hold", "--for", "20h", "--max-loads", "3").expect(exitOK, "hold, with at most 3 loads at once, for 20h")
	testserver.Await(t, "the hold", func() bool { return s.Stats().Mode == "hold" && s.Stats().MaxLoads <= 3 })
	if left, _ := strconv.Atoi(redis.Do("TTL", "corral:product:toaster")); left < 19*60*60 {
		t.Errorf("Redis keeps a held value for %d s", left)
	}

	// A node that starts later hears of it, however many tags have been invalidated since.
	tags := make([]string, store.MaxTags+1)
	for i := range tags {
		tags[i] = strconv.Itoa(i)
	}
	if err := short.InvalidateTags(t.Context(), tags...); err != nil {
		t.Fatal(err)
	}
	later := startService(t, redis.URL())
	testserver.Await(t, "a later node's hold", func() bool { return later.Stats().Mode == "hold" })

	invoke(t, "", "mode", "product", "normal", "--json").expect(exitOK, `"mode": "normal"`)
	testserver.Await(t, "the hold's end", func() bool { return s.Stats().Mode == "normal" })
}

func TestAHoldScansUntilEveryNodeHasHeardOfIt(t *testing.T) {
	for _, scene := range []struct {
		hold, scanTakes time.Duration
		want            string
	}{
		{time.Minute, 0, "[1m0s 59.75s 59.5s 59.25s 59s]"},
		{time.Minute, 10 * time.Second, "[1m0s 49.75s]"},
		{400 * time.Millisecond, 0, "[400ms 150ms]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var lefts []time.Duration
			err := prolong(t.Context(), scene.hold, func(left time.Duration) error {
				lefts = append(lefts, left)
				<-time.After(scene.scanTakes)
				return nil
			})
			if got := fmt.Sprint(lefts); got != scene.want || err != nil {
				t.Errorf("scans with %s left, and error %v; want %s", got, err, scene.want)
			}
		})
	}
}
