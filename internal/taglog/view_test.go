package taglog_test

import (
	"strconv"
	"testing"

	"github.com/corral/corral/internal/payload"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/store"
)

// A node is a View, with the log of a store that it has read to the end.
type node struct {
	*testing.T
	*taglog.View
	head    store.Stamp
	changes int
}

func newNode(t *testing.T) *node {
	n := &node{T: t}
	n.View = taglog.NewView(func() {
		n.Position() // would deadlock if the view were still locked
		n.changes++
	})
	n.newEpoch()
	return n
}

func (n *node) newEpoch() {
	n.head = store.Stamp{Epoch: n.head.Epoch + 1}
	n.Apply(store.Log{Head: n.head})
}

// hear has the store log an invalidation of tags, and the node read it.
func (n *node) hear(tags ...uint64) {
	n.head.Seq++
	log := store.Log{Head: n.head}
	for _, tag := range tags {
		log.Marks = append(log.Marks, store.Mark{Tag: tag, Seq: n.head.Seq})
	}
	n.Apply(log)
}

// A value is held both as a copy, which has a version, and as an entry, which has a stamp.
type value struct {
	version uint64
	stamp   store.Stamp
	tags    []string
	absent  bool
}

func (n *node) load(tags ...string) value {
	version, stamp := n.Position()
	return value{version: version, stamp: stamp, tags: tags}
}

func (n *node) loadAbsence() value {
	v := n.load()
	v.absent = true
	return v
}

// A verdict is all that a view says of a value.
type verdict struct{ copyValid, entryValid, heard bool }

var (
	valid       = verdict{true, true, true}
	invalid     = verdict{false, false, true}
	invalidHere = verdict{false, true, true}
)

func (n *node) judge(v value) (got verdict) {
	terms := &payload.Terms{Absent: v.absent, Tags: v.tags}
	got.copyValid, got.heard = n.Valid(v.version, terms), !n.GapSince(v.version)
	got.entryValid = n.Admits(v.stamp, terms)
	return got
}

func (n *node) want(want verdict, values ...value) {
	n.Helper()
	for _, v := range values {
		if got := n.judge(v); got != want {
			n.Fatalf("%+v: got %+v, want %+v", v, got, want)
		}
	}
}

func hashes(tags ...string) (hashed []uint64) {
	for _, tag := range tags {
		hashed = append(hashed, taglog.Hash(tag))
	}
	return hashed
}

func numberedTags(prefix string, n int) (tags []string) {
	for i := range n {
		tags = append(tags, prefix+strconv.Itoa(i))
	}
	return tags
}

func TestATagInvalidatesCopiesAtOnceAndEntriesOnceItIsLogged(t *testing.T) {
	n := newNode(t)
	tagged, absence, other, untagged := n.load("b", "a"), n.loadAbsence(), n.load("b"), n.load()
	n.Invalidate(hashes("a"))
	n.want(invalidHere, tagged, absence)
	between := n.load("a")
	n.want(valid, between, n.loadAbsence())

	n.hear(hashes("a")...)
	n.want(invalid, tagged, absence, between)
	n.want(valid, other, untagged, n.load("a"), n.loadAbsence())
}

func TestAClearAndANewEpochInvalidateEverything(t *testing.T) {
	for name, change := range map[string]func(*node){"Clear": func(n *node) { n.hear(taglog.All) }, "epoch": (*node).newEpoch} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.hear(hashes("a")...)
			before := []value{n.load("a"), n.load(), n.loadAbsence()}
			change(n)
			n.want(invalid, before...)
			n.want(valid, n.load("a"), n.load(), n.loadAbsence())
		})
	}
}

func TestAnEntryFromANodeThatHasReadFurtherIsAdmitted(t *testing.T) {
	n := newNode(t)
	n.hear(hashes("a")...)
	entry, absence := n.load("a"), n.loadAbsence()
	entry.stamp.Seq++
	absence.stamp.Seq++
	n.want(valid, entry, absence)
}

func TestAGapCastsDoubtOnCopiesWithoutInvalidatingThem(t *testing.T) {
	n := newNode(t)
	before := []value{n.load("a"), n.loadAbsence()}
	n.Gap()
	n.want(verdict{copyValid: true, entryValid: true}, before...)
	n.want(valid, n.load("a"), n.loadAbsence())
}

func TestClearedIsTheLastClearInThisEpochsLog(t *testing.T) {
	n := newNode(t)
	want := func(want store.Stamp) {
		t.Helper()
		if got := n.Cleared(); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	n.hear(taglog.All)
	n.hear(hashes("a")...)
	n.Invalidate([]uint64{taglog.All})
	want(store.Stamp{Epoch: 1, Seq: 1})
	n.newEpoch()
	want(store.Stamp{Epoch: 2})
}

func TestOnlyChangesAreAnnounced(t *testing.T) {
	n := newNode(t)
	n.changes = 0
	n.Invalidate(hashes("a", "b"))
	n.hear(hashes("a", "b")...)
	n.Gap()
	n.Apply(store.Log{Head: n.head})
	if n.changes != 3 {
		t.Errorf("%d announcements of 3 changes and a log with nothing new", n.changes)
	}
}

func TestNoTagIsMistakenForABucketOrForAll(t *testing.T) {
	for _, tag := range numberedTags("", 20_000) {
		if bucket := store.Bucket(taglog.Hash(tag)); bucket == taglog.All || store.Bucket(bucket) != 0 {
			t.Fatalf("tag %q is in bucket %d", tag, bucket)
		}
	}
}

// neighbour returns another tag in the bucket of tag.
func neighbour(tag string) string {
	for i := 0; ; i++ {
		if other := tag + "/" + strconv.Itoa(i); store.Bucket(taglog.Hash(other)) == store.Bucket(taglog.Hash(tag)) {
			return other
		}
	}
}

func TestABucketInTheLogInvalidatesEveryTagInIt(t *testing.T) {
	n := newNode(t)
	a, beside, elsewhere := n.load("a"), n.load(neighbour("a")), n.load("b")
	n.hear(store.Bucket(taglog.Hash("a")))
	n.want(invalid, a, beside)
	n.want(valid, elsewhere)
}

func TestFoldingBlursOnlyTheOldestTags(t *testing.T) {
	n := newNode(t)
	old, besideOld, untagged := n.load("old"), n.load(neighbour("old")), n.load()
	n.hear(hashes("old")...)
	n.want(valid, besideOld)

	// The second round folds the buckets' marks again, which must not make a Clear of them.
	for _, round := range []string{"first", "second"} {
		n.hear(hashes(numberedTags(round, 2*store.MaxTags-5000)...)...)
		recent, besideRecent := n.load(round), n.load(neighbour(round))
		n.hear(hashes(append(numberedTags(round+" recent", 5000), round)...)...)
		n.want(invalid, old, besideOld, recent)
		n.want(valid, untagged, besideRecent)
	}
}
