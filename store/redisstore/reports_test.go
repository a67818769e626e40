package redisstore

import (
	"strconv"
	"testing"

	"github.com/corral/corral/internal/testserver"
	"github.com/corral/corral/store"
)

func TestReportsAreBoundedAndGetThroughAFullRedis(t *testing.T) {
	t.Parallel()
	redis := testserver.Redis(t, "--maxmemory", "1", "--maxmemory-policy", "noeviction")
	node := attach(t, redis.URL(), "c", deaf{})
	node.Report([]byte("lapsed"))
	if left, _ := strconv.Atoi(redis.Do("PTTL", "corral:#reports")); left == -1 || left > int(store.ReportLife.Milliseconds()) {
		t.Errorf("the reports have a TTL of %d ms", left)
	}

	// These are dated ahead, so only the bound on their number can remove them.
	redis.Do("CONFIG", "SET", "maxmemory", "0")
	add := []string{"ZADD", "corral:#reports", "1", "lapsed"}
	for i := range store.MaxReports + 10 {
		add = append(add, strconv.Itoa(8e15+i), strconv.Itoa(i))
	}
	redis.Do(add...)
	redis.Do("CONFIG", "SET", "maxmemory", "1")
	node.Report([]byte("one more"))
	if n := redis.Do("ZCARD", "corral:#reports"); n != strconv.Itoa(store.MaxReports) {
		t.Errorf("Redis keeps %s reports", n)
	}

	redis.Do("PERSIST", "corral:#reports")
	reports, last, err := node.store.Reports(t.Context(), 0)
	if err != nil || len(reports) != store.MaxReports || string(reports[0]) != "10" || last != 8e15+store.MaxReports+9 {
		t.Errorf("read %d reports up to %d, error %v", len(reports), last, err)
	}
}

func TestARenewedRequestDoesNotKeepALapsedOne(t *testing.T) {
	t.Parallel()
	redis := testserver.Redis(t)
	node := attach(t, redis.URL(), "a *", deaf{})
	redis.Do("ZADD", "corral:#watched", "1", everyCache)
	check(t, node.store.RequestReports(t.Context(), []string{"a *"}))
	if got := redis.Do("ZRANGE", "corral:#watched", "0", "-1"); got != "a+%2A" {
		t.Errorf("the requests are %q", got)
	}
	testserver.Await(t, "the request", node.ReportsWanted)
	redis.Do("DEL", "corral:#watched")
	testserver.Await(t, "the request to end", func() bool { return !node.ReportsWanted() })
}
