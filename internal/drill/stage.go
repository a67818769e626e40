package drill

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// meanPause is the average time between a browsing client's reads.
	meanPause = 50 * time.Millisecond
	// patience is the deadline of a read in a scenario that sets none.
	patience = 10 * time.Second
)

// A stage is what a scenario's script acts on: one row's clients, fleet and
// origin.
type stage struct {
	fleet    *fleet
	origin   *origin
	strategy *Strategy
	clients  int
	// arrivals and deadline are those of the scenario's traffic, if it has any.
	arrivals []arrival
	deadline time.Duration

	began   time.Time
	outage  Span
	playing sync.WaitGroup
	// killed is how many of the first nodes are gone.
	killed int
	// price is what a read of an existing product should return.
	price int

	mu        sync.Mutex
	latencies []time.Duration
	// failures holds when each failed read began.
	failures []time.Duration
	// answers holds when each of the other reads ended.
	answers []time.Duration
	stale   int
}

// A products is a range of product IDs.
type products struct{ first, count int }

func (p products) ids() []int {
	ids := make([]int, p.count)
	for i := range ids {
		ids[i] = p.first + i
	}
	return ids
}

// perform sets the scene, then measures the play until its last read returns.
func (st *stage) perform(ctx context.Context, s *Scenario) error {
	st.price = firstPrice
	// Set before any load, or Corral would learn a pace that the origin never has.
	st.origin.setQueryTime(cmp.Or(s.queryTime, queryTime))
	// Each node makes its connections now, on a product that no client wants.
	nodes := len(st.fleet.nodes)
	if err := st.prime(ctx, products{catalogue - nodes + 1, nodes}); err != nil {
		return err
	}
	if err := st.prime(ctx, s.cached); err != nil {
		return err
	}
	st.began = st.origin.startMeter()
	defer st.playing.Wait()
	return s.play(ctx, st)
}

// prime caches p, all at once, each product through one node.
func (st *stage) prime(ctx context.Context, p products) error {
	var group errgroup.Group
	for i, id := range p.ids() {
		group.Go(func() error {
			_, err := st.node(i).price(ctx, id)
			return err
		})
	}
	return group.Wait()
}

// node spreads clients over the nodes that are alive, as a load balancer would.
func (st *stage) node(client int) node {
	alive := st.fleet.nodes[st.killed:]
	return alive[client%len(alive)]
}

// rush starts the clients together. Each reads id so many times, without pause.
func (st *stage) rush(ctx context.Context, id, reads int) {
	start := make(chan struct{})
	defer close(start)
	for client := range st.clients {
		st.playing.Go(func() {
			<-start
			for i := 0; i < reads && ctx.Err() == nil; i++ {
				st.read(ctx, client, id)
			}
		})
	}
}

// browse starts the clients. For the span given, each pauses, reads one of p,
// and waits for the answer. Their choices are the same in every row.
func (st *stage) browse(ctx context.Context, p products, span time.Duration) {
	end := time.Now().Add(span)
	for client := range st.clients {
		st.playing.Go(func() {
			random := rand.New(rand.NewPCG(uint64(client), 0))
			for sleep(ctx, time.Duration(random.Int64N(int64(2*meanPause)))) == nil && time.Now().Before(end) {
				st.read(ctx, client, p.first+random.IntN(p.count))
			}
		})
	}
}

// startTraffic begins each arrival's read when it is due, without waiting for
// the reads before it.
func (st *stage) startTraffic(ctx context.Context) {
	start := time.Now()
	st.playing.Go(func() {
		for _, a := range st.arrivals {
			if sleep(ctx, time.Until(start.Add(a.due))) != nil {
				return
			}
			st.playing.Go(func() { st.read(ctx, a.client, a.id) })
		}
	})
}

func (st *stage) read(ctx context.Context, client, id int) {
	began, deadline := time.Now(), cmp.Or(st.deadline, patience)
	ctx, cancel := context.WithDeadline(ctx, began.Add(deadline))
	defer cancel()
	price, err := st.node(client).price(ctx, id)
	latency := time.Since(began)

	st.mu.Lock()
	defer st.mu.Unlock()
	st.latencies = append(st.latencies, latency)
	if err != nil || latency >= deadline {
		st.failures = append(st.failures, began.Sub(st.began))
		return
	}
	st.answers = append(st.answers, began.Sub(st.began)+latency)
	if price != st.price {
		st.stale++
	}
}

// raisePrice changes the hot product in the database. No client may be reading yet.
func (st *stage) raisePrice(ctx context.Context) error {
	st.price++
	return st.origin.products.setPrice(ctx, hotID, st.price)
}

// duringLoad has the first node load id, and runs event between the query and
// its answer. That read is no client's, and is left out of the figures.
func (st *stage) duringLoad(ctx context.Context, id int, event func() error) error {
	happened := make(chan error, 1)
	st.origin.interruptNext(func() { happened <- event() })
	_, err := st.fleet.nodes[0].price(ctx, id)
	if loads, _ := st.origin.readMeter(); loads == 0 {
		return errors.Join(errors.New("the first read did not reach the database"), err)
	}
	return <-happened
}

// disturb turns a fault on after a while, and off a span later.
func (st *stage) disturb(ctx context.Context, after, span time.Duration, fault func(on bool)) error {
	if err := sleep(ctx, after); err != nil {
		return err
	}
	st.outage.From = time.Since(st.began)
	fault(true)
	err := sleep(ctx, span)
	fault(false)
	st.outage.To = time.Since(st.began)
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
