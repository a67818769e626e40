package values

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/store"
)

func builder(t *testing.T, c Config[int, string]) *Builder[int, string] {
	t.Helper()
	c.TTL, c.Stored = time.Hour, true
	b, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func tagged(tags ...string) func(int, string) []string {
	return func(int, string) []string { return tags }
}

func TestAReaderAppliesItsOwnConfiguration(t *testing.T) {
	writer := builder(t, Config[int, string]{NotFoundTTL: time.Hour, Tags: tagged("old"), Standard: payload.Terms{StaleIfError: time.Hour}})
	reader := builder(t, Config[int, string]{NotFoundTTL: time.Second, Tags: tagged("new")})
	value, absence := writer.Build(1, "v", Birth{}), writer.BuildAbsence(1, writer.Absences.Of(nil), Birth{})
	if terms := reader.Decode(1, &value.Entry, 0, nil).Terms; terms.StaleIfError != 0 || !slices.Equal(terms.Tags, []string{"old", "new"}) {
		t.Errorf("got %+v, want both releases' tags and the reader's windows", terms)
	}
	if cp := reader.Decode(1, &absence.Entry, 0, nil); cp.Expires != time.Second {
		t.Errorf("an absence is fresh for %v, want the reader's NotFoundTTL", cp.Expires)
	}
	choking := builder(t, Config[int, string]{Tags: func(int, string) []string { panic("choke") }})
	if cp := choking.Decode(1, &value.Entry, 0, nil); cp != nil {
		t.Errorf("got %+v from an entry on which Tags panicked", cp)
	}
}

func TestALifetimeCanMakeValuesEndless(t *testing.T) {
	if builder(t, Config[int, string]{}).MayBeEndless() {
		t.Error("values may be endless with no Lifetime")
	}
	b := builder(t, Config[int, string]{Lifetime: func(key int, _ string) (time.Duration, payload.Terms) {
		return time.Hour, payload.Terms{StaleIfError: time.Duration(key) * store.Forever}
	}})
	for key, want := range []bool{false, true} {
		if b.Build(key, "v", Birth{}); b.Endless() != want || !b.MayBeEndless() {
			t.Errorf("after key %d: endless is %v, and may be %v", key, b.Endless(), b.MayBeEndless())
		}
	}
}

func TestSharedTermsAreNotCounted(t *testing.T) {
	b := builder(t, Config[int, string]{})
	if value, absence := b.Build(1, "", Birth{}), b.BuildAbsence(1, b.Absences.Of(nil), Birth{}); value.Copy.Size > 32 || absence.Copy.Size > 32 {
		t.Errorf("an empty value counts %d bytes, and an absence %d", value.Copy.Size, absence.Copy.Size)
	}
}

func TestAnUnstorableErrorNamesItsCause(t *testing.T) {
	for cause, want := range map[error]string{nil: ": too large", errors.New("boom"): ": too large: boom"} {
		if got := (&UnstorableError{"too large", cause}).Error(); !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want it to end in %q", got, want)
		}
	}
}
