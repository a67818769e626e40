package history

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/corral/corral/internal/relay"
	"github.com/corral/corral/internal/testserver"
	"github.com/corral/corral/store/redisstore"
)

func TestMain(m *testing.M) { testserver.RunWithoutLeaks(m) }

// realSeeds is how many fleets play at once on each kind of Redis.
const realSeeds = 12

func TestFleetsOnRedisKeepThePromises(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	playOnRedis(t, standalone(t, server), nil)
}

// Both crashes take Redis back to one early snapshot.
func TestFleetsKeepThePromisesThroughRestartsFromSnapshots(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	servers := standalone(t, server)
	// An outsider's DEL waits for the server, as it cannot be queued.
	servers.running = new(sync.RWMutex)
	servers.adapt = exposeLostWrites
	crash := outage{cause: restored, strike: func() {
		servers.running.Lock()
		defer servers.running.Unlock()
		server.Crash()
	}}
	first := crash
	first.prepare = server.Save
	playOnRedis(t, servers, []outage{first, crash})
}

// exposeLostWrites has writes end before the last crash, so that none covers up
// what it brings back, and reads go on until the checker allows for it no longer.
// Most seeds write as outsiders, since a node sends its recent writes again.
func exposeLostWrites(s *scenario) {
	const writingSteps = 8
	s.Standard.TTL = time.Minute
	for i, script := range s.scripts {
		script = script[:writingSteps]
		for j := range script {
			st := &script[j]
			if st.pause = 100 * ms; st.verb.writes() && s.seed%3 != 0 && !s.NoStore {
				*st = step{client: st.client, cache: firstCache, pause: st.pause, verb: del, keys: []int{1 + j%s.Keys}}
			}
		}
		for j := range 12 {
			script = append(script, step{client: script[0].client, cache: firstCache, pause: 250 * ms, verb: getOrLoad, keys: []int{1 + j%s.Keys}})
		}
		s.scripts[i] = script
	}
}

func standalone(t *testing.T, server *testserver.Server) redis {
	return redis{
		owner: func(string) *testserver.Server { return server },
		dial: func() (string, relays) {
			own := listen(t, server)
			return "redis://" + own.Addr() + "?protocol=3", relays{own}
		},
	}
}

// A Cluster tells clients where its shards are, so all nodes share the relays
// that it announces, and a fault cuts one shard off from all of them.
func TestFleetsOnRedisClusterKeepThePromises(t *testing.T) {
	t.Parallel()
	cluster := testserver.Cluster(t)
	var shared relays
	for _, shard := range cluster.Shards {
		r := listen(t, shard.Primary)
		_, port, _ := net.SplitHostPort(r.Addr())
		shard.Primary.Do("CONFIG", "SET", "cluster-announce-port", port)
		for _, server := range cluster.Servers() {
			testserver.Await(t, "the relay to be announced", func() bool {
				// Gossip alone would take many seconds.
				host, direct, _ := net.SplitHostPort(server.Addr())
				shard.Primary.Do("CLUSTER", "MEET", host, direct)
				return slices.Contains(strings.Fields(server.Do("CLUSTER", "SLOTS")), port)
			})
		}
		shared = append(shared, r)
	}
	var outages []outage
	for i, kind := range []faultKind{slow, cut, dropRequests} {
		outages = append(outages, outage{cause: string(kind), strike: func() {
			defer shared[i : i+1].impair(kind)()
			time.Sleep(300 * ms)
		}})
	}
	playOnRedis(t, redis{
		owner: func(key string) *testserver.Server { return cluster.Owner(key).Primary },
		dial:  func() (string, relays) { return "redis://" + shared[0].Addr() + "?addr=" + shared[1].Addr(), nil },
	}, outages)
}

func listen(t *testing.T, server *testserver.Server) *relay.Relay {
	r := must(relay.Listen(server.Addr()))
	t.Cleanup(r.Close)
	return r
}

// An outage strikes all fleets, some time after prepare, which may be nil.
type outage struct {
	cause           string
	prepare, strike func()
}

// playOnRedis plays its seeds at once, through each of outages in turn.
func playOnRedis(t *testing.T, servers redis, outages []outage) {
	var fleets sync.WaitGroup
	var histories []*history
	for seed, last := seeds(realSeeds); seed <= last; seed++ {
		s := newScenario(seed, nil)
		// A short lease would be lost to a busy machine, not to a fault.
		s.Lease = min(s.Lease, 0)
		// Here a long load costs real time.
		s.Timeout, s.LoadFor, s.BadLoads = 200*ms, min(s.LoadFor, 40*ms), min(s.BadLoads, 0.1)
		if outages != nil {
			s.faults = slices.DeleteFunc(s.faults, func(f fault) bool { return f.kind != restart })
		}
		if servers.adapt != nil {
			servers.adapt(s)
		}
		r := servers
		r.prefix, r.polling = fmt.Sprint("seed", seed), s.Polling
		h := newHistory(s, plainClock{})
		histories = append(histories, h)
		fleets.Go(func() {
			defer h.watchForStalls()()
			h.play(r)
		})
	}
	for _, o := range outages {
		time.Sleep(300 * ms)
		if o.prepare != nil {
			o.prepare()
		}
		time.Sleep(400 * ms)
		var ends []func()
		for _, h := range histories {
			ends = append(ends, h.beginTrouble(nil, o.cause))
		}
		o.strike()
		for _, end := range ends {
			end()
		}
	}
	fleets.Wait()
	for _, h := range histories {
		report(t, h)
		t.Logf("seed %d: %d calls, %d loads and %d troubles in %v", h.seed, len(h.calls), len(h.loads), len(h.troubles), h.calls[len(h.calls)-1].to.at.Round(ms))
	}
}

// stall is how long the process may go unscheduled before that counts as
// trouble for every node.
const stall = 200 * ms

func (h *history) watchForStalls() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ctx.Err() == nil {
			from := h.now()
			time.Sleep(20 * ms)
			if s := (span{from, h.now()}); s.length() > stall {
				enter(h, &h.troubles, &trouble{s, nil, stalled})
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

// redis is a network of real servers, on which each fleet has its own prefix.
type redis struct {
	prefix  string
	polling bool
	owner   func(key string) *testserver.Server
	dial    func() (url string, own relays)
	// running, if set, is locked while a server restarts.
	running *sync.RWMutex
	// adapt, if set, changes each scenario before it is played.
	adapt func(*scenario)
}

func (r redis) tolerance() tolerance { return tolerance{scheduling: 4 * stall} }

func (r redis) connect(string) link {
	url, own := r.dial()
	if r.polling {
		url += "&client_cache=0"
	}
	return relayed{must(redisstore.Open(context.Background(), url, redisstore.WithPrefix(r.prefix))), own}
}

func (r redis) del(key int) { r.remove(fmt.Sprint(r.prefix, ":", cacheOf(key), ":", key)) }

// flush loses the tag logs, which voids every entry but spares the other fleets.
func (r redis) flush() {
	for _, cache := range []string{firstCache, derivedCache} {
		r.remove(r.prefix + ":" + cache + "#tags")
	}
}

func (r redis) remove(key string) {
	if r.running != nil {
		r.running.RLock()
		defer r.running.RUnlock()
	}
	must(r.owner(key).Try("DEL", key))
}

type relayed struct {
	*redisstore.Store
	relays
}

func (l relayed) close() { l.Close() }

type relays []*relay.Relay

func (all relays) impair(kind faultKind) (restore func()) {
	for _, r := range all {
		switch kind {
		case cut, full:
			r.Cut()
		case slow:
			r.SetDelay(slowLatency)
		default:
			r.Freeze()
		}
	}
	return func() {
		for _, r := range all {
			r.SetDelay(0)
			r.Restore()
		}
	}
}
