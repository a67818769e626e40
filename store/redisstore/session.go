package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/corral/corral/store"
	"github.com/corral/corral/store/internal/rules"
)

const (
	logSuffix = "#tags"
	// tagsPerScript and keysPerScan keep one command from holding up the server.
	tagsPerScript = 2048
	keysPerScan   = 1000
)

type session struct {
	store *Store
	// space starts all its keys: the prefix, a colon and the escaped name.
	space     string
	watcher   store.Watcher
	requested chan struct{} // see store.Reporter
}

func (s *session) key(op *store.Op) string { return s.space + keySeparator(op) + op.Key }

func keySeparator(op *store.Op) string {
	if op.Meta {
		return "#meta:"
	}
	return ":"
}

// appendSteps appends the first step of each op.
func (s *session) appendSteps(steps []step, ops []store.Op) []step {
	steps = slices.Grow(steps, len(ops))
	for i := range ops {
		steps = append(steps, step{Op: &ops[i], key: s.key(&ops[i])})
	}
	return steps
}

func (s *session) Do(ops []store.Op) {
	steps := stepsPool.Get().(*[]step)
	*steps = s.appendSteps((*steps)[:0], ops)
	s.store.do(*steps)
	clear(*steps)
	stepsPool.Put(steps)
	if err := s.store.link.confirmServers(); err != nil {
		for i := range ops {
			ops[i].Err = cmp.Or(ops[i].Err, err)
		}
	}

	// The echoes of these writes are dropped, so no push will tell the siblings.
	if s.store.watchers.hasSiblings(s) {
		for i := range ops {
			op := &ops[i]
			lostClaim := op.Kind == store.Claim && !op.Shared && op.Record.Lease.Token != op.Token
			if op.Kind != store.Read && !lostClaim {
				s.store.watchers.keyChanged(s.key(op), s)
			}
		}
	}
}

func (s *session) Sync(req store.SyncRequest) (store.Log, error) {
	life := "0"
	if req.Keep != store.Forever {
		life = strconv.FormatInt(req.Keep.Milliseconds()+1, 10)
	}
	log := store.Log{Head: req.Known}
	for tags := req.Tags; ; {
		n := min(len(tags), tagsPerScript)
		args := []string{
			epochMember(log.Head.Epoch), strconv.FormatUint(log.Head.Seq, 10),
			epochMember(rand.Uint64() | 1), life, strconv.Itoa(store.MaxTags), s.store.link.primaries(),
			strconv.FormatInt((req.Lag + time.Millisecond - 1).Milliseconds(), 10),
		}
		for _, tag := range tags[:n] {
			args = append(args, string(appendHex(nil, tag)))
		}
		reply, err := s.store.eval(logScript, s.space+logSuffix, args...)
		if err == nil {
			err = s.store.link.confirmServers()
		}
		if err == nil {
			err = readLog(&log, reply)
		}
		if err != nil {
			return store.Log{}, err
		}
		if tags = tags[n:]; len(tags) == 0 {
			break
		}
	}
	if len(req.Tags) > 0 || log.Head.Epoch != req.Known.Epoch || req.Lag > 0 && log.Head != req.Known {
		s.store.watchers.keyChanged(s.space+logSuffix, s)
	}
	return log, nil
}

func epochMember(epoch uint64) string { return string(appendHex([]byte("epoch:"), epoch)) }

// readLog adds the reply of log.lua to log.
func readLog(log *store.Log, reply []rueidis.RedisMessage) error {
	member, _ := reply[0].ToString()
	epoch, err := strconv.ParseUint(strings.TrimPrefix(member, "epoch:"), 16, 64)
	if err != nil {
		return fmt.Errorf("redisstore: tag log is damaged: %w", err)
	}
	if epoch != log.Head.Epoch {
		log.Marks = nil
	}
	seq, _ := reply[1].AsInt64()
	log.Head = store.Stamp{Epoch: epoch, Seq: uint64(seq)}
	lag, _ := reply[4].AsInt64()
	now, _ := reply[5].AsInt64()
	log.Lag = time.Duration(lag) * time.Millisecond
	for _, part := range reply[2:4] {
		members, _ := part.AsZScores()
		for _, m := range members {
			tag, _ := strconv.ParseUint(m.Member, 16, 64) // garbage reads as 0, which errs towards clearing
			seq := int64(math.Abs(m.Score))               // never less than the millisecond in which it was written
			log.Marks = append(log.Marks, store.Mark{Tag: tag, Seq: uint64(seq), Age: time.Duration(max(now-seq-1, 0)) * time.Millisecond})
		}
	}
	return nil
}

var globSyntax = regexp.MustCompile(`[][*?\\]`)

func (s *session) Sweep(ctx context.Context, cleared store.Stamp) error {
	if err := s.applyToAll(ctx, store.Op{Kind: rules.Sweep, Entry: store.Entry{Stamp: cleared}}); err != nil {
		return fmt.Errorf("redisstore: sweep: %w", err)
	}
	return nil
}

// scan calls each with the keys that have this start and end, some at a time, and perhaps twice.
func (s *Store) scan(ctx context.Context, start, end string, each func(keys []string) error) error {
	conn, err := s.link.current()
	if err != nil {
		return err
	}
	pattern := globSyntax.ReplaceAllString(start, `\$0`) + "*" + globSyntax.ReplaceAllString(end, `\$0`)
	for _, node := range conn.Nodes() {
		for cursor := uint64(0); ; {
			scanCtx, cancel := context.WithTimeout(ctx, max(conn.timeout, dialTimeout))
			page, err := node.Do(scanCtx, node.B().Scan().Cursor(cursor).Match(pattern).Count(keysPerScan).Build()).AsScanEntry()
			cancel()
			if err == nil {
				err = each(page.Elements)
			}
			if err != nil {
				return err
			}
			if cursor = page.Cursor; cursor == 0 {
				break
			}
		}
	}
	return nil
}

// Hold applies a store.Hold of span to every record of the cache called name. It is for tools,
// since it scans all of Redis.
func (s *Store) Hold(ctx context.Context, name string, span time.Duration) error {
	ses := &session{store: s, space: s.spaceOf(name)}
	return ses.applyToAll(ctx, store.Op{Kind: store.Hold, Lease: span})
}

func (s *session) applyToAll(ctx context.Context, op store.Op) error {
	return s.store.scan(ctx, s.space+":", "", func(keys []string) error {
		for chunk := range slices.Chunk(keys, batchOps) {
			ops := slices.Repeat([]store.Op{op}, len(chunk))
			for i, key := range chunk {
				ops[i].Key = key[len(s.space)+1:]
			}
			s.Do(ops)
			if i := slices.IndexFunc(ops, func(op store.Op) bool { return op.Err != nil }); i >= 0 {
				return ops[i].Err
			}
		}
		return nil
	})
}

func (s *session) Beat(group string, member uint64, ttl time.Duration) (rank, alive int, err error) {
	reply, err := s.store.eval(beatScript, s.store.watchers.prefix+"#origin:"+group,
		string(appendHex(nil, member)), strconv.FormatInt(ttl.Milliseconds(), 10))
	if err != nil {
		return 0, 0, err
	}
	r, _ := reply[0].AsInt64()
	n, _ := reply[1].AsInt64()
	return int(r), int(n), nil
}

func (s *session) Close() { s.store.watchers.remove(s) }
