package cli

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"github.com/corral/corral/internal/testserver"
	"github.com/corral/corral/internal/top"
	"github.com/corral/corral/internal/watch"
)

// snapshotOf has one cache, in which each key is loaded on a node of its own.
func snapshotOf(cache, node string, keys ...string) top.Snapshot {
	figures, rate := top.Figures{Reads: 250_000, Hits: 249_999, Loads: 20, Limit: 12, Queued: 3, Shed: 0.5, Mismatches: 1}, top.Rate{Loads: 20, Busy: 0.25}
	c := top.Cache{
		Name: cache, Figures: figures, Mode: top.Mode{Mode: "hold", Left: 589.2}, NodesInMode: len(keys),
		Reasons: map[watch.Reason]top.Rate{top.InvalidatedOften: rate},
	}
	var s top.Snapshot
	for _, key := range keys {
		c.Nodes = append(c.Nodes, top.Node{Name: node, Figures: figures, Breaker: "closed"})
		s.Keys = append(s.Keys, top.Key{Cache: cache, Key: key, Reason: top.InvalidatedOften, Rate: rate, Nodes: []top.Share{{Name: node}, {}}})
	}
	s.Caches = []top.Cache{c}
	return printableSnapshot(s, len(keys))
}

// screen returns what the live view shows after some messages.
func screen(width, height int, messages ...tea.Msg) string {
	view, _ := liveView{address: "redis:6379"}.Update(tea.WindowSizeMsg{Width: width, Height: height})
	for _, msg := range messages {
		view, _ = view.Update(msg)
	}
	return view.View().Content
}

func TestTopNamesKeyNodeAndReasonOnASmallScreen(t *testing.T) {
	keys := strings.Fields(strings.Repeat("shop.example/product/42 ", 30))
	got := strings.Join(strings.Fields(ansi.Strip(screen(80, 24, snapshotOf("product", "checkout-7d9f8b6c5d-x2x9q:1", keys...)))), " ")
	for _, want := range []string{
		"product 30 250k 99.9% 20 12 3 0.5 1 hold 9m50s",
		"0.250 20 invalidated often checkout-7d…d-x2x9q:1 +1 shop.example/product/42",
		"… and 21 more", "BREAKER",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the screen lacks %q: %s", want, got)
		}
	}
}

func TestNoTextDisturbsTopsScreen(t *testing.T) {
	pieces := []string{"a", " ", "漢", "\x1b[2J", "\x1b]0;x\a", "\u009b", "\n", "\r", "\t", "\u202e", "\u2028", "\xff", "e\u0301", "👨\u200d👩", strings.Repeat("x", 100)}
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8), func(parts []string) string { return strings.Join(parts, "") })
	ownStyles := strings.NewReplacer("\x1b[1m", "", "\x1b[7m", "", "\x1b[m", "")
	rapid.Check(t, func(t *rapid.T) {
		width, height := rapid.IntRange(1, 200).Draw(t, "width"), rapid.IntRange(1, 50).Draw(t, "height")
		s := snapshotOf(text.Draw(t, "cache"), text.Draw(t, "node"), rapid.SliceOfN(text, 0, 20).Draw(t, "keys")...)
		lines := strings.Split(ownStyles.Replace(screen(width, height, s, errors.New(text.Draw(t, "error")))), "\n")
		if len(lines) > height {
			t.Fatalf("it has %d lines", len(lines))
		}
		for _, line := range lines {
			if ansi.StringWidth(line) > width || !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !strconv.IsPrint(r) }) {
				t.Fatalf("it has the line %q", line)
			}
		}
	})
}

func TestTopKeepsItsPictureWhenPausedOrCutOff(t *testing.T) {
	first, second := snapshotOf("c", "n", "first"), snapshotOf("c", "n", "second")
	pause, outage := tea.KeyPressMsg{Code: 'p', Text: "p"}, errors.New("Redis is unavailable")
	for _, c := range []struct {
		messages  []tea.Msg
		want, not string
	}{
		{[]tea.Msg{first, pause, second}, "first", "second"},
		{[]tea.Msg{first, pause, pause, second}, "second", "PAUSED"},
		{[]tea.Msg{first, outage}, "NOT LIVE, retrying: Redis is unavailable", "No node"},
		{[]tea.Msg{first, outage}, "first", "No node"},
		{[]tea.Msg{first, outage, top.Snapshot{}}, "Waiting", "NOT LIVE"},
		{[]tea.Msg{top.Snapshot{}}, "No node is reporting", "Waiting"},
	} {
		if got := screen(100, 24, c.messages...); !strings.Contains(got, c.want) || strings.Contains(got, c.not) {
			t.Errorf("want %q and not %q in:\n%s", c.want, c.not, got)
		}
	}
}

func TestTopCommand(t *testing.T) {
	redis := testserver.Redis(t)
	t.Setenv(redisURLVariable, redis.URL())
	invoke(t, "", "top", "").expect(exitUsage, "empty")
	invoke(t, "", "top", "redis://:hunter2@127.0.0.1").expect(exitUsage, "--redis")
	invoke(t, "", "top", "--for", "1s").expect(exitUsage, "from 2s to 1m")
	invoke(t, "", "top", "--keys", "-1").expect(exitUsage, "--keys")

	// A report that never lapses stands in for a node.
	report := watch.Report{Cache: []byte("product"), NodeName: []byte("web\x1b[2J"), Span: watch.Interval, Keys: []watch.Key{
		{ID: 1, Text: []byte("a\xff\u202e"), Reason: watch.Failing, Cost: watch.Cost{Loads: 5, Took: 1}},
	}}
	redis.Do("ZADD", "corral:#reports", "1", "damaged", "2", string(report.Encode()))
	var shown invocation
	testserver.Await(t, "a run that ends before the node counts as silent", func() bool {
		shown = invoke(t, "", "top", "product", "typo")
		return shown.status == exitOK
	})
	shown.expect(exitOK, `0.000 5 failing product "web\x1b[2J" "a\xff\u202e"`, "no node reported for typo")
	invoke(t, "", "top", "typo", "--json").expect(exitFailure, "no node reported", "--prefix")
	redis.Kill()
	invoke(t, "", "top").expect(exitFailure, "Redis is unavailable")
}
