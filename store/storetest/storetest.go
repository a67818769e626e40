// Package storetest checks that a store keeps the contract of package store.
package storetest

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/corral/corral/store"
)

// patience is how long a test waits for something that should happen at once.
const patience = 20 * time.Second

// Run tests a store, in real time. connect returns the store as one more node
// would reach it, and may return the same one every time. The tests use cache
// names of their own, so the store need not be empty.
func Run(t *testing.T, connect func(t *testing.T) store.Store) {
	t.Helper()
	for _, group := range []map[string]func(*testing.T, *fleet){recordTests, pushTests, logTests, reportTests} {
		for name, test := range group {
			t.Run(name, func(t *testing.T) {
				f := &fleet{t: t, name: "test " + strconv.FormatUint(rand.Uint64(), 36), stores: [2]store.Store{connect(t), connect(t)}}
				f.a, f.b = f.attach(0, f.name), f.attach(1, f.name)
				test(t, f)
			})
		}
	}
}

// A fleet is two nodes with one cache.
type fleet struct {
	t      *testing.T
	name   string
	stores [2]store.Store
	a, b   *node
}

type node struct {
	store.Session
	t    *testing.T
	keys chan string
	log  chan struct{}
	link chan store.Link
}

func (f *fleet) attach(i int, name string) *node {
	n := &node{t: f.t, keys: make(chan string, 64), log: make(chan struct{}, 64), link: make(chan store.Link, 1)}
	n.Session = f.stores[i].Attach(name, n)
	f.t.Cleanup(n.Close)
	if len(n.link) == 0 {
		f.t.Fatal("Attach must report the state of the link before it returns")
	}
	return n
}

func offer[T any](c chan T, value T) {
	select {
	case c <- value:
	default:
	}
}

func (n *node) KeyChanged(key string)       { offer(n.keys, key) }
func (n *node) LogChanged()                 { offer(n.log, struct{}{}) }
func (n *node) LinkChanged(link store.Link) { offer(n.link, link) }

const (
	key               = "key"
	ours, theirs      = 11, 12 // types
	first, second     = 101, 102
	long, brief       = time.Hour, 20 * time.Millisecond
	firstID, secondID = 201, 202
)

// do applies op, by default to the usual key and type, and returns the record.
func (n *node) do(op store.Op) store.Record {
	n.t.Helper()
	if op.Key == "" {
		op.Key = key
	}
	if op.Type == 0 {
		op.Type = ours
	}
	ops := []store.Op{op}
	n.Do(ops)
	if ops[0].Err != nil {
		n.t.Fatalf("op of kind %d failed: %v", op.Kind, ops[0].Err)
	}
	if !op.Kind.Reads() {
		return n.do(store.Op{Key: op.Key, Meta: op.Meta, Type: op.Type})
	}
	return ops[0].Record
}

func (n *node) read() store.Record { return n.do(store.Op{}) }

// claim reports whether token won the lease.
func (n *node) claim(token uint64) bool {
	return n.do(store.Op{Kind: store.Claim, Token: token, Lease: long}).Lease.Token == token
}

func (n *node) fill(token uint64, e store.Entry) store.Record {
	return n.do(store.Op{Kind: store.Fill, Token: token, Entry: e})
}

func (n *node) set(e store.Entry) { n.do(store.Op{Kind: store.Set, Entry: e}) }

func entry(id uint64) store.Entry {
	return store.Entry{ID: id, Fresh: long, Keep: 2 * long, Data: []byte("value \x00\xff" + strconv.FormatUint(id, 10))}
}

func (n *node) require(ok bool, rule string) {
	n.t.Helper()
	if !ok {
		n.t.Fatalf("%s; the record is %+v", rule, n.read())
	}
}

// eventually waits for the store's clock to make ok true.
func (n *node) eventually(ok func() bool, rule string) {
	n.t.Helper()
	ticker := time.NewTicker(brief / 4)
	defer ticker.Stop()
	for start := time.Now(); !ok(); <-ticker.C {
		n.require(time.Since(start) < patience, rule)
	}
}
