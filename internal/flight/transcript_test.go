package flight

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/freshness"
	"github.com/corral/corral/store"
)

var rewrite = flag.Bool("rewrite", false, "replace the effects in testdata with the actual ones")

// A transcript is a line for each event, followed by an indented line with the state that
// it led to and its effects. "new" starts a flight. To add one, write the events, run the
// test with -rewrite, and check what it has filled in.
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no transcripts")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var p player
		var got []string
		want := strings.Split(string(text), "\n")
		for _, line := range want {
			if strings.HasPrefix(line, "\t") {
				continue
			}
			if got = append(got, line); line == "" || line[0] == '#' {
				continue
			}
			if event := p.event(strings.Fields(line)); event != nil {
				got = append(got, "\t"+p.step(event))
			}
		}
		if *rewrite {
			if err := os.WriteFile(path, []byte(strings.Join(got, "\n")), 0o644); err != nil {
				t.Fatal(err)
			}
			continue
		}
		for i := range got {
			if i >= len(want) || got[i] != want[i] {
				t.Errorf("%s:%d: after %q, got\n%s", path, i+1, got[i-1], got[i])
				break
			}
		}
	}
}

// storeClock is how far the store's clock is ahead of the node's.
const storeClock = time.Hour

// A player stands in for the engine. Its flight's tokens are 101, 103 and so on.
type player struct {
	flight  *Flight
	node    Node
	waiters map[string]*Waiter
	request store.Op
	token   uint64
}

// words are an event's arguments: flags, and name=value pairs.
type words []string

func (w words) has(flag string) bool { return slices.Contains(w, flag) }

func (w words) text(name string) string {
	for _, word := range w {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			return value
		}
	}
	return ""
}

func (w words) number(name string) uint64 {
	n, _ := strconv.ParseUint(w.text(name), 10, 64)
	return n
}

func (w words) duration(name, standard string) time.Duration {
	d, err := time.ParseDuration(cmp.Or(w.text(name), standard))
	if err != nil {
		panic(err)
	}
	return d
}

// choice returns the index of the first of flags that is given, or 0.
func (w words) choice(flags ...string) int { return max(slices.IndexFunc(flags, w.has), 0) }

func (p *player) value(id uint64, w words) Value {
	if id == 0 {
		return Value{}
	}
	loaded := p.node.Now - w.duration("age", "0s")
	expires := loaded + w.duration("ttl", "1m")
	return Value{Copy: id, ID: id, Loaded: loaded, Expires: expires, ServeUntil: expires + w.duration("swr", "0s")}
}

// event returns the event that a line describes, or nil if the line only sets the scene.
func (p *player) event(w words) Event {
	switch w[0] {
	case "new":
		*p = player{flight: new(Flight), node: Node{Now: time.Second, Pushing: !w.has("polling")}, waiters: map[string]*Waiter{}}
		p.flight.Init(&Config{
			HasStore: !w.has("no-store"), KeepsCopies: !w.has("no-copies"), HasLoader: !w.has("no-loader"),
			MayRevalidate: w.has("may-revalidate"), Lease: 1500 * time.Millisecond, SharedLease: w.has("shared"),
		}, 100)
	case "after":
		p.node.Now += words{}.duration("", w[1])
	case "copy":
		p.node.Copy, p.node.Doubted, p.node.LinkLost = p.value(w.number("id"), w), w.has("doubted"), w.has("unheard")
	case "backoff":
		p.node.Backoff = Backoff{errors.New("earlier failure"), int(w.number("failures")), p.node.Now + w.duration("for", "0s"), 0, w.has("missed")}
	case "invalidate-tag":
		p.node.ResultInvalid = true
	case "join":
		d := &Demand{
			Purpose: Purpose(w.choice("read", "peek", "warm", "refresh")), Strict: w.has("strict"),
			CanLoad: !w.has("no-loader") && !w.has("peek"), Oldest: p.node.Now - w.duration("max-age", "24h"), Arrived: p.node.Now,
		}
		p.waiters[w[1]] = &Waiter{Demand: d, Call: w[1]}
		return Joined{Waiter: p.waiters[w[1]]}
	case "leave":
		return Left{p.waiters[w[1]], Answer{Err: errors.New("gave up")}, w.has("still-wanted")}
	case "hurry":
		return Hurried{p.waiters[w[1]], 25 * time.Millisecond, !w.has("too-late"), w.has("blocked")}
	case "refresh":
		return RefreshDue{w.number("entry")}
	case "witness":
		return WitnessWanted{}
	case "reconnect", "push", "write":
		return Changed{By: Writer(w.choice("reconnect", "push", "write"))}
	case "close":
		p.node.Closed = true
		return Closed{errors.New("closed")}
	case "failover":
		return Changed{Failover: true}
	case "poll":
		return Polled{}
	case "reply":
		return p.reply(w)
	case "began":
		return LoadBegan{w.has("bypass")}
	case "ended":
		return LoadEnded{w.has("bypass"), p.result(w)}
	default:
		panic("unknown event " + w[0])
	}
	return nil
}

func (p *player) reply(w words) Event {
	op, now := p.request, p.node.Now+storeClock
	op.Err = []error{nil, errors.New("store is down"), store.ErrRefused}[w.choice("ok", "down", "refused")]
	e := Replied{
		Op: &op, Entry: p.value(w.number("entry"), w), InvalidatedSince: w.has("revoked"), StaleNote: w.has("stale"),
		ClearedAt: p.node.Now - w.duration("cleared", "24h"),
	}
	e.TagsValid = e.Entry.exists() && !w.has("invalid")
	op.Record = store.Record{
		Now: now, Failures: int(w.number("failures")), RetryAt: now + w.duration("backoff", "0s"),
		Entry: store.Entry{ID: e.Entry.ID, Fresh: e.Entry.Expires - e.Entry.Loaded},
		Lease: store.Lease{Token: w.number("lease"), Ends: now + w.duration("ends", "1s"), Marked: w.has("marked")},
		Note:  store.Note{ID: w.number("note"), Failed: w.has("failed"), OtherType: w.has("other-type"), Data: []byte("boom")},
	}
	if !w.has("failed") && !w.has("garbled") {
		e.Note = p.value(w.number("note"), w)
	}
	return e
}

func (p *player) result(w words) *Result {
	outcomes := []string{"loaded", "failed", "batch-failed", "divided", "refused", "withdrawn"}
	r := &Result{
		Outcome: Outcome(w.choice(outcomes...)), Fitness: Fitness(w.choice("fit", "fit-for-node", "unfit", "stale")),
		Initiator: p.waiters[w.text("for")], Background: w.has("background"), Entry: store.Entry{ID: p.token},
	}
	if r.Outcome != Loaded {
		r.Err = errors.New(outcomes[r.Outcome])
		return r
	}
	r.Value = p.value(cmp.Or(w.number("value"), p.token), w)
	r.Entry.Fresh = r.Value.Expires - r.Value.Loaded
	return r
}

// step applies an event, and describes what came of it.
func (p *player) step(event Event) string {
	var out Effects
	p.flight.Step(&p.node, event, &out)
	parts := []string{[...]string{"Looking", "Waiting", "Ready", "Loading", "Storing", "Done"}[p.flight.State()]}
	note := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	for _, w := range out.Answered {
		note(true, "%v gets %s", w.Call, describeAnswer(w.Answer))
	}
	note(out.DoubtCopy && !out.ReplaceCopy, "doubt the copy")
	if out.ReplaceCopy {
		p.node.Copy, p.node.Doubted, p.node.LinkLost = out.Value, out.TrustUntil == Doubted, false
		note(!out.Value.exists(), "no copy")
		note(out.Value.exists(), "keep %d %s", out.Value.ID, p.describeTrust(out.TrustUntil))
	}
	if b := out.Backoff; out.SetBackoff {
		note(b.Failures > 0, "failure %d, pause %v", b.Failures, b.RetryAt-p.node.Now)
		note(b.MissedBackfill, "remember the backfill")
		note(b == Backoff{} && p.node.Backoff != Backoff{}, "forget failures")
		p.node.Backoff = b
	}
	note(out.Fenced, "fenced")
	if out.Ask {
		p.request = out.Request
		note(true, "%s", p.describeOp(&out.Request))
	}
	if out.Load {
		p.token = out.Token
		note(true, "load %d%s", out.Token, flags(out.IsRefresh, "as a refresh", out.Alone, "alone"))
	}
	note(out.Bypass, "bypass%s", flags(out.Witness, "as a witness", out.Alone, "alone"))
	note(out.WakeAt == 0, "poll now")
	note(out.WakeAt != 0 && out.WakeAt != freshness.Never, "poll in %v", (out.WakeAt - p.node.Now).Round(time.Microsecond))
	return strings.Join(parts, "; ")
}

// flags takes pairs of a condition and a word, and returns the words whose condition holds.
func flags(pairs ...any) (text string) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[0] == true {
			text += fmt.Sprint(" ", pair[1])
		}
	}
	return text
}

func describeAnswer(a Answer) string {
	switch {
	case a.Err != nil:
		return fmt.Sprintf("%q%s", a.Err, flags(a.Shed, "shed"))
	case a.Copy == nil:
		return "nothing"
	}
	source := [...]string{FromCopy: "copy", FromStore: "store", FromOrigin: "origin", FromFlight: "flight"}[a.Source]
	return fmt.Sprintf("%v from %s%s", a.Copy, source, flags(a.Stale, "stale", a.Fenced, "fenced"))
}

func (p *player) describeTrust(until time.Duration) string {
	switch until {
	case Doubted:
		return "in doubt"
	case freshness.Never:
		return "until pushed"
	}
	return fmt.Sprint("for ", until-p.node.Now)
}

func (p *player) describeOp(op *store.Op) string {
	return [...]string{"Read", "Claim", "Renew", "Fill", "Fail", "Release"}[op.Kind] + flags(
		op.Token != 0, op.Token, op.Shared, "shared", op.Retry, "retry", op.Fenced, "fenced",
		op.Reject != 0, fmt.Sprint("reject=", op.Reject), op.Backoff != 0, fmt.Sprint("backoff=", op.Backoff),
		op.Kind == store.Fill, fmt.Sprint("age=", p.node.Now+storeClock-op.Entry.Loaded),
		op.Kind.ReadsData() && !op.Omit.AnyNote, "with notes", op.Omit.Note != 0, fmt.Sprint("but not ", op.Omit.Note),
	)
}
