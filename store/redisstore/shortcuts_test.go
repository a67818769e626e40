package redisstore

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/corral/corral/internal/testserver"
	"github.com/corral/corral/store"
)

func claimOf(key string, token uint64) store.Op {
	return store.Op{Kind: store.Claim, Key: key, Type: 1, Token: token, Lease: time.Hour, Omit: store.Omit{AnyNote: true}}
}

// fillOf returns the fill for a claim that has been won.
func fillOf(claim store.Op, size int) store.Op {
	return store.Op{Kind: store.Fill, Key: claim.Key, Type: claim.Type, Token: claim.Token, Entry: store.Entry{
		ID: claim.Token, Loaded: claim.Record.Now, Fresh: time.Hour, Keep: time.Hour, Data: bytes.Repeat([]byte{byte(claim.Token)}, size),
	}}
}

func applied(t *testing.T, s *session, op store.Op) store.Op {
	t.Helper()
	ops := []store.Op{op}
	s.Do(ops)
	check(t, ops[0].Err)
	return ops[0]
}

// A listener counts the pushes for records.
type listener struct {
	deaf
	pushes atomic.Int32
}

func (l *listener) KeyChanged(string) { l.pushes.Add(1) }

// awaitPushes returns once s has been handed the pushes for all writes so far,
// since they come before the reply to a later command.
func awaitPushes(t *testing.T, s *session) {
	t.Helper()
	conn := s.store.link.conn.Load()
	check(t, conn.Do(t.Context(), conn.B().Ping().Build()).Error())
}

// A splitter sends pipelines one command at a time. Redis may
// run another client's commands between any two, and before stands for those.
type splitter struct {
	rueidis.Client
	before atomic.Pointer[func(command []string)]
}

func split(s *session) *splitter {
	conn := *s.store.link.conn.Load()
	split := &splitter{Client: conn.Client}
	conn.client = &client{Client: split}
	conn.multiKey.Store(true)
	s.store.link.conn.Store(&conn)
	return split
}

func (s *splitter) DoMulti(ctx context.Context, cmds ...rueidis.Completed) (results []rueidis.RedisResult) {
	before := s.before.Load()
	if first := fmt.Sprint(cmds[0].Commands()); before == nil || strings.Contains(first, logSuffix) || strings.Contains(first, requestsKey) {
		return s.Client.DoMulti(ctx, cmds...)
	}
	for _, cmd := range cmds {
		(*before)(cmd.Commands())
		results = append(results, s.Do(ctx, cmd))
	}
	return results
}

// A write ends its node's tracking of the key until the read that follows it, and
// the node drops one push as the write's echo.
func TestNoWriteSlipsBetweenTheCommandsOfAnOp(t *testing.T) {
	for name, start := range map[string]func(testing.TB, ...string) *testserver.Server{"Redis": testserver.Redis, "Valkey": testserver.Valkey} {
		t.Run(name, func(t *testing.T) {
			url, heard := start(t).URL(), new(listener)
			node, other := attach(t, url, "n", heard), attach(t, url, "n", deaf{})
			commands := split(node)
			for what, prepare := range map[string]func(key string) store.Op{
				"claim":       func(key string) store.Op { return claimOf(key, 1) },
				"fill":        func(key string) store.Op { return fillOf(applied(t, node, claimOf(key, 1)), 1) },
				"staged fill": func(key string) store.Op { return fillOf(applied(t, node, claimOf(key, 1)), smallValue+1) },
				"peek": func(key string) store.Op {
					applied(t, node, fillOf(applied(t, node, claimOf(key, 1)), 1))
					return applied(t, node, claimOf(key, 2))
				},
			} {
				for gap, sent := 0, 1; gap < sent; gap++ {
					key := fmt.Sprint(what, gap)
					op := prepare(key)
					overwrite := store.Op{Kind: store.Set, Key: key, Type: 1, Entry: store.Entry{ID: 99, Keep: time.Hour, Data: []byte("theirs")}}
					sent = 0
					heard.pushes.Store(0)
					commands.before.Store(new(func([]string) {
						if sent++; sent == gap+1 {
							other.Do([]store.Op{overwrite})
						}
					}))
					op = applied(t, node, op)
					commands.before.Store(nil)
					if awaitPushes(t, node); op.Record.Entry.ID != 99 && heard.pushes.Load() == 0 {
						t.Errorf("%s: a write before command %d of %d is neither in the reply nor pushed", what, gap+1, sent)
					}

					heard.pushes.Store(0)
					applied(t, other, overwrite)
					if awaitPushes(t, node); heard.pushes.Load() == 0 {
						t.Errorf("%s: after a write before command %d of %d, the key is not tracked", what, gap+1, sent)
					}
				}
			}
		})
	}
}

func TestAFillSurvivesTheLossOfItsStage(t *testing.T) {
	server := testserver.Redis(t)
	node := attach(t, server.URL(), "n", deaf{})
	commands := split(node)
	for name, loss := range map[string]func(stage string) []string{
		"evicted":         func(stage string) []string { return []string{"DEL", stage} },
		"used by another": func(stage string) []string { return []string{"HSET", stage, "s", "theirs", valueField(1), "theirs"} },
	} {
		server.Do("FLUSHALL") // or KEYS would also list the stage that the other case has left
		fill, renames := fillOf(applied(t, node, claimOf(name, 1)), smallValue+1), server.Calls()["rename"]
		commands.before.Store(new(func(command []string) {
			if stage := server.Do("KEYS", "*#stage:*"); strings.HasPrefix(command[0], "EVAL") && stage != "" {
				_, _ = server.Try(loss(stage)...)
			}
		}))
		applied(t, node, fill)
		commands.before.Store(nil)
		if got := applied(t, node, store.Op{Key: name, Type: 1}).Record.Entry; !bytes.Equal(got.Data, fill.Entry.Data) {
			t.Errorf("%s: the record has %.20q", name, got.Data)
		}
		applied(t, node, fillOf(applied(t, node, claimOf(name+" later", 1)), smallValue+1))
		if n := server.Calls()["rename"] - renames; n != 1 {
			t.Errorf("%s: %d stages were renamed, want only the later fill's", name, n)
		}
	}
}

// A connection may die after any command of a pipeline.
func TestAStageIsNeverWithoutATTL(t *testing.T) {
	server := testserver.Redis(t)
	node := attach(t, server.URL(), "n", deaf{})
	commands, fill, seen := split(node), fillOf(applied(t, node, claimOf("k", 1)), smallValue+1), false
	commands.before.Store(new(func(command []string) {
		if stage := server.Do("KEYS", "*#stage:*"); stage != "" {
			if seen = true; server.Do("PTTL", stage) == "-1" {
				t.Errorf("before %s, the stage has no TTL", command[0])
			}
		}
	}))
	if applied(t, node, fill); !seen {
		t.Error("the value was not staged")
	}
}

func TestStagingIsTriedOnceWhereItIsRefused(t *testing.T) {
	for name, rules := range map[string]string{"the command": "~* +@all -rename", "the key": "~corral:n:* ~corral:n#tags +@all"} {
		server := testserver.Redis(t)
		node := attach(t, server.AddUser("app", "pw", rules), "n", deaf{})
		for i := range 3 {
			if fill := applied(t, node, fillOf(applied(t, node, claimOf(strconv.Itoa(i), 1)), smallValue+1)); fill.Record.Entry.ID != 1 {
				t.Errorf("without %s: fill %d left %+v", name, i, fill.Record)
			}
		}
		if !node.store.link.conn.Load().noStaging.Load() || server.Calls()["pexpire"] > 1 {
			t.Errorf("without %s: the node goes on staging", name)
		}
	}
}

// Two caches of one name on one node may claim a key in the same batch.
func TestOneOfTwoClaimsInAScriptWins(t *testing.T) {
	node := attach(t, testserver.Redis(t).URL(), "n", deaf{})
	ops := []store.Op{claimOf("key", 1), claimOf("key", 2)}
	node.store.do(node.appendSteps(nil, ops))
	for _, op := range ops {
		if op.Err != nil || op.Record.Lease.Token != 1 {
			t.Errorf("claim %d finds %+v, %v; want the first claim's lease", op.Token, op.Record.Lease, op.Err)
		}
	}
}

func TestCommonOpsTakeTheShortcuts(t *testing.T) {
	const keys = 10
	server := testserver.Redis(t)
	node, reader := attach(t, server.URL(), "n", deaf{}), attach(t, server.URL(), "n", deaf{})
	ops := make([]store.Op, keys)
	// want gives the commands per key, and the scripts for all.
	step := func(what string, s *session, want map[string]int, scripts int, next func(i int) store.Op) {
		t.Helper()
		for i := range ops {
			ops[i] = next(i)
		}
		server.Do("CONFIG", "RESETSTAT")
		s.Do(ops)
		calls := server.Calls()
		for _, command := range []string{"hget", "hmget", "hstrlen", "hset", "pexpireat"} {
			if calls[command] != keys*want[command] || calls["evalsha"] != scripts {
				t.Fatalf("%s of %d keys ran %v; want %d scripts, and for each key %v", what, keys, calls, scripts, want)
			}
		}
	}
	claim := func(i int) store.Op { return claimOf(strconv.Itoa(i), 1) }
	step("a cold claim", node, map[string]int{"hset": 1, "pexpireat": 1, "hget": 1}, 1, claim)
	step("a fill", node, map[string]int{"hset": 1, "pexpireat": 1, "hget": 2}, 1, func(i int) store.Op { return fillOf(ops[i], 1) })
	step("a first claim that hits", reader, map[string]int{"hstrlen": 1, "hmget": 1, "hget": 1}, 1, claim)
	// One key, since two of several could share a slot of the hints.
	hot := claimOf("hot", 1)
	applied(t, node, fillOf(applied(t, node, hot), 1))
	applied(t, reader, hot)
	server.Do("CONFIG", "RESETSTAT")
	if applied(t, reader, hot); server.Calls()["evalsha"] != 0 {
		t.Errorf("a claim that hits again ran %v; want no script", server.Calls())
	}
	server.Do("DEL", "corral:n:hot")
	awaitPushes(t, reader)
	server.Do("CONFIG", "RESETSTAT")
	if applied(t, reader, hot); server.Calls()["hmget"] != 1 || server.Calls()["time"] != 1 {
		t.Errorf("a claim after a push ran %v; want one round trip", server.Calls())
	}
}
