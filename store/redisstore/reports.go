package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/corral/corral/store"
)

// Requests for reports have a key of their own. In a tag log they would have every node read the
// log at each renewal, and a failover that lost one would clear the cache.
//
// No error on a node's side takes its link down: being watched must not cost a node its store.
const (
	requestsKey = "#watched"
	reportsKey  = "#reports"
	// everyCache stands for all names, and is the escaped form of none.
	everyCache  = "*"
	maxRequests = 1024
	// reportsPerRead bounds a reply, which counts against Redis's memory until it is sent.
	reportsPerRead = 256
)

// requests is a node's knowledge of which caches are to report.
type requests struct {
	// doubted is set when Redis has pushed a change, or may have failed to.
	doubted atomic.Bool
	latest  atomic.Pointer[requestList]
}

type requestList struct {
	names []string // escaped
	read  time.Time
}

// standing returns the names. They lapse by themselves on a node that has lost Redis.
func (r *requests) standing() []string {
	if list := r.latest.Load(); list != nil && time.Since(list.read) < store.RequestLife {
		return list.names
	}
	return nil
}

// followRequests reads the requests whenever they may have changed, until ctx ends.
func (l *link) followRequests(ctx context.Context) {
	r, polls := &l.watchers.requests, 0
	var refused *connection
	l.whileUp(ctx, logPollInterval, func(conn *connection) {
		polls++
		// No push tells of a key that has expired unnoticed, nor of an absent one whose slot has moved.
		unpushed := len(r.standing()) > 0 || conn.Mode() == rueidis.ClientModeCluster
		due := r.doubted.Swap(false) || conn.noPush != nil || unpushed && polls%pollsPerTouch == 0
		if !due || conn == refused {
			return
		}
		read := conn.B().Zrange().Key(l.watchers.prefix + requestsKey).Min("0").Max(strconv.Itoa(maxRequests - 1)).Build()
		names, err := conn.roundTrip(rueidis.Commands{read})[0].AsStrSlice()
		switch {
		case err == nil:
			r.latest.Store(&requestList{names, time.Now()})
			l.watchers.signalRequests()
		case keyDenied(err):
			refused = conn
		default:
			r.doubted.Store(true)
		}
	})
}

func (w *watchers) signalRequests() {
	w.mu.RLock()
	defer w.mu.RUnlock()
	for _, sessions := range w.sessions {
		for _, s := range sessions {
			s.signalRequest()
		}
	}
}

func (s *session) signalRequest() {
	if s.ReportsWanted() {
		select {
		case s.requested <- struct{}{}:
		default:
		}
	}
}

func (s *session) ReportsWanted() bool {
	w := &s.store.watchers
	names := w.requests.standing()
	return slices.Contains(names, everyCache) || slices.Contains(names, s.space[len(w.prefix):])
}

func (s *session) ReportsRequested() <-chan struct{} { return s.requested }

func (s *session) Report(data []byte) {
	if conn, err := s.store.link.current(); err == nil {
		_ = conn.addRecent(s.store.watchers.prefix+reportsKey, store.ReportLife, store.MaxReports, string(data)) // another follows soon
	}
}

// RequestReports implements store.ReportSource.
func (s *Store) RequestReports(ctx context.Context, names []string) error {
	if len(names) > maxRequests {
		return fmt.Errorf("redisstore: at most %d caches can be watched by name", maxRequests)
	}
	var members []string
	for _, name := range names {
		members = append(members, url.QueryEscape(name))
	}
	if len(members) == 0 {
		members = []string{everyCache}
	}
	conn, err := s.link.current()
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	key := s.watchers.prefix + requestsKey
	return s.link.judge(conn, key, conn.addRecent(key, store.RequestLife, maxRequests, members...))
}

// addRecent runs recent.lua.
func (c *connection) addRecent(key string, life time.Duration, most int, members ...string) error {
	args := append([]string{strconv.FormatInt(life.Milliseconds(), 10), strconv.Itoa(most)}, members...)
	return c.exchange(func(withSource bool) rueidis.Commands {
		return rueidis.Commands{recentScript.command(c.B(), withSource, []string{key}, args)}
	})[0].Error()
}

// Reports implements store.ReportSource.
func (s *Store) Reports(ctx context.Context, after uint64) (reports [][]byte, last uint64, err error) {
	conn, err := s.link.current()
	if err != nil {
		return nil, 0, err
	}
	key := s.watchers.prefix + reportsKey
	for len(reports) < store.MaxReports && ctx.Err() == nil {
		read := conn.B().Zrangebyscore().Key(key).Min("("+strconv.FormatUint(max(after, last), 10)).Max("+inf").
			Withscores().Limit(0, reportsPerRead).Build()
		page, err := conn.roundTrip(rueidis.Commands{read})[0].AsZScores()
		if err != nil {
			return nil, 0, s.link.judge(conn, key, err)
		}
		for _, member := range page {
			reports, last = append(reports, []byte(member.Member)), uint64(member.Score)
		}
		if len(page) < reportsPerRead {
			break
		}
	}
	return reports, last, ctx.Err()
}
