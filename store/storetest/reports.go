package storetest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/corral/corral/store"
)

// reportTests pass for a store that carries no reports.
var reportTests = map[string]func(*testing.T, *fleet){
	"RequestsReachTheNamedCache": withReports(func(t *testing.T, f *fleet, source store.ReportSource) {
		other := f.attach(1, f.name+" too")
		if err := source.RequestReports(t.Context(), []string{f.name}); err != nil {
			t.Fatal(err)
		}
		awaitRequest(t, f.b, "a request must reach the sessions of its cache")
		awaitRequest(t, f.attach(1, f.name), "a request must reach a session that attaches later")
		if other.Session.(store.Reporter).ReportsWanted() {
			t.Error("a request must not reach a cache that it does not name")
		}
	}),
	"ReportsAreReadInOrder": withReports(func(t *testing.T, f *fleet, source store.ReportSource) {
		var position uint64
		for round := range 2 {
			var sent [][]byte
			for i, n := range []*node{f.a, f.b} {
				sent = append(sent, fmt.Appendf(nil, "%s \x00\xff %d %d", f.name, round, 9-i))
				n.Session.(store.Reporter).Report(sent[i])
			}
			got, last, err := source.Reports(t.Context(), position)
			got = slices.DeleteFunc(got, func(report []byte) bool { return !bytes.HasPrefix(report, []byte(f.name)) })
			if err != nil || !slices.EqualFunc(got, sent, bytes.Equal) {
				t.Fatalf("Reports must return those after the position, oldest first: got %q, error %v", got, err)
			}
			position = last
		}
	}),
}

func withReports(test func(*testing.T, *fleet, store.ReportSource)) func(*testing.T, *fleet) {
	return func(t *testing.T, f *fleet) {
		source, isSource := f.stores[0].(store.ReportSource)
		if _, isReporter := f.a.Session.(store.Reporter); isReporter != isSource {
			t.Fatal("a store must be a ReportSource if, and only if, its sessions are Reporters")
		}
		if isSource {
			test(t, f, source)
		}
	}
}

func awaitRequest(t *testing.T, n *node, rule string) {
	t.Helper()
	reporter := n.Session.(store.Reporter)
	for timeout := time.After(patience); ; {
		select {
		case <-reporter.ReportsRequested():
			if reporter.ReportsWanted() {
				return
			}
		case <-timeout:
			t.Fatal(rule)
		}
	}
}
