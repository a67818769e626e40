package watch

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/corral/corral/store"
)

func TestAFloodOfKeysHidesNoHotOne(t *testing.T) {
	const flood, hot = 100_000, 1000
	for _, took := range []time.Duration{0, time.Millisecond} {
		var tally Tally
		tally.restart(true)
		random := rand.New(rand.NewPCG(1, 2))
		for i := range flood {
			tally.Add(Load{Text: strconv.Itoa(i), Reason: Cold, Took: took + time.Duration(random.Int64N(int64(took)+1))})
			// It turns hot only once the flood has filled the tally.
			if i >= flood/2 && i%(flood/2/hot) == 0 {
				tally.Add(Load{Text: "hot", Reason: Cold, Took: took})
			}
			if n := len(tally.keys[Cold]); n > maxCandidates {
				t.Fatalf("the tally holds %d keys", n)
			}
		}
		tally.Add(Load{Text: "rare", Reason: Invalidated})
		totals, keys := tally.restart(true)
		if first := keys[0]; string(first.Text) != "hot" || first.Loads > hot || first.Loads < hot*9/10 {
			t.Errorf("the first key is %s, with %d loads", first.Text, first.Loads)
		}
		if string(keys[1].Text) != "rare" || totals[Cold].Loads != flood+hot {
			t.Errorf("the second key is %s, and the totals are %v", keys[1].Text, totals)
		}
	}
}

func TestTheLargestReportFitsAndKeepsEachReason(t *testing.T) {
	var tally Tally
	tally.restart(true)
	long := strings.Repeat("\xff", 64<<10)
	reasons := []Reason{Cold, Expiring, Invalidated, Failing, Absent, NotStorable}
	for i := range 120 {
		tally.Add(Load{Text: long + strconv.Itoa(i), Reason: reasons[i%len(reasons)], Took: time.Hour, Life: time.Hour})
	}
	r := Report{Cache: Clip(long), NodeName: Clip(long), Span: Interval}
	r.Totals, r.Keys = tally.restart(false)
	data := r.Encode()
	got, err := Decode(data)
	if err != nil || len(data) > store.MaxReportBytes || len(got.Keys) < len(reasons) {
		t.Fatalf("%d bytes hold %d keys, error %v", len(data), len(got.Keys), err)
	}
	seen := map[Reason]bool{}
	for _, k := range got.Keys {
		seen[k.Reason] = true
	}
	if len(seen) != len(reasons) {
		t.Errorf("it has keys only for %v", seen)
	}
}

func TestClipKeepsCharactersWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringN(100, 400, -1).Draw(t, "text")
		if got := Clip(text); len(got) > maxText || !utf8.Valid(got) || len(text) <= maxText && string(got) != text {
			t.Fatalf("got %d bytes: %q", len(got), got)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(Report{Cache: []byte("c"), Span: Interval, Keys: []Key{{Text: []byte("\x1b"), Reason: Cold}}, Totals: map[Reason]Cost{Cold: {1, 1}}}.Encode())
	f.Add([]byte(`{"cache":"Yw==","span":1,"mode":"\u001b[2J"}`))
	f.Add([]byte(`{"cache":"Yw==","span":1,"keys":[{"detail":"\n"}]}`))
	f.Add([]byte(`{"cache":"Yw==","span":1,"totals":{"\u009b":{}}}`))
	f.Add([]byte(`{"cache":"Yw==","span":0}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Decode(data)
		if err != nil {
			return
		}
		shown := []string{r.Mode, r.Breaker}
		for reason := range r.Totals {
			shown = append(shown, string(reason))
		}
		for _, k := range r.Keys {
			shown = append(shown, string(k.Reason), k.Detail)
		}
		if r.Span <= 0 || strings.ContainsFunc(strings.Join(shown, ""), unicode.IsControl) {
			t.Errorf("it accepted %+v", r)
		}
	})
}
