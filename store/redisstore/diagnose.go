package redisstore

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/rueidis"

	"github.com/corral/corral/store"
)

const (
	// probeLife is how long Diagnose waits for any reply, and how long its key
	// would last if it were killed.
	probeLife = 5 * time.Second
	probeKey  = "probe"

	levelOK, levelWarn, levelFail = "ok", "warn", "fail"
)

// A Finding is the result of one of Diagnose's checks.
type Finding struct {
	Check string `json:"check"`
	// Level is "ok", "warn" if a promise is weaker here, or "fail" if caches
	// cannot use this Redis.
	Level   string `json:"level"`
	Found   string `json:"found"`
	Meaning string `json:"meaning"`
}

// Diagnose checks how well a Redis suits Corral, as "corral doctor" does. It
// takes the arguments of Open, and returns an error only if they are malformed
// or ctx ends. It changes no setting, and writes one short-lived key under the
// prefix.
func Diagnose(ctx context.Context, rawURL string, options ...Option) ([]Finding, error) {
	asked, err := newConfig(rawURL, options)
	if err != nil {
		return nil, err
	}
	// A slow Redis is a finding, and should not cut the other checks short.
	d := &diagnosis{url: rawURL, name: fmt.Sprintf("doctor-%x", rand.Uint64())}
	d.options = append(slices.Clip(options), WithTimeout(probeLife))
	if d.config, err = newConfig(rawURL, d.options); err != nil {
		return nil, err
	}
	d.key = d.config.prefix + ":" + d.name + ":" + probeKey

	if d.client, err = dial(d.config.clientOptions(ctx), func([]rueidis.RedisMessage) {}); err != nil {
		d.add("connection", levelFail, d.describe(err), connectionAdvice(err))
		return d.findings, ctx.Err()
	}
	defer d.client.retire()
	d.checkCredentials()
	d.checkTLS()
	servers := d.servers(ctx)
	if d.checkRoundTrip(ctx, asked.timeout) && d.checkTopology(servers) {
		d.checkSentinels(ctx)
		d.checkDemotion(servers)
		d.checkVersion(servers)
		d.checkEviction(servers)
		d.checkPersistence(servers)
		if d.checkPermissions(ctx) && d.checkScripting(ctx) {
			d.checkWritesAndTracking(ctx)
			d.checkPipelines(ctx)
		}
	}
	return d.findings, ctx.Err()
}

type diagnosis struct {
	url       string
	options   []Option
	config    *config
	client    *client
	name, key string // of the probe's cache, and its record in Redis
	findings  []Finding
}

// add reports whether the checks that depend on this one can run.
func (d *diagnosis) add(check, level, found, meaning string) bool {
	d.findings = append(d.findings, Finding{check, level, found, meaning})
	return level != levelFail
}

func (d *diagnosis) describe(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("no answer within %v", probeLife)
	}
	return d.config.redact(err)
}

func ask(ctx context.Context, server rueidis.Client, cmd rueidis.Completed) rueidis.RedisResult {
	ctx, cancel := context.WithTimeout(ctx, probeLife)
	defer cancel()
	return server.Do(ctx, cmd)
}

const withoutStore = "Until this is fixed each node loads for itself, within its origin's limit, and invalidations do not reach other nodes."

func connectionAdvice(err error) string {
	_, wrongName := errors.AsType[x509.HostnameError](err)
	switch {
	case wrongName:
		return "A server's certificate must name that server or, in a Cluster, the host in the URL."
	case errors.Is(err, errNoCredentials):
		return "A service that cannot get its first credentials fails to start."
	case misconfigured(err):
		return "A service with this URL fails to start. Check the credentials, the database number and TLS (rediss://)."
	case errorReply(err):
		return "Nodes take this reply for an outage. If a proxy sent it, check the Redis behind the proxy. " + withoutStore
	case errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET):
		return "The server hung up. It may want TLS (rediss://), or be a proxy that does not know HELLO, such as twemproxy, which Corral cannot use. " + withoutStore
	}
	return "Check the address, and whether the server wants TLS (rediss://). " + withoutStore
}

func (d *diagnosis) checkCredentials() {
	if d.config.credentials.fetch != nil {
		d.add("credentials", levelOK, "the current password was accepted",
			"Nodes get it anew for each connection and once a minute, so it may change while they run.")
	}
}

func (d *diagnosis) checkTLS() {
	switch settings := d.config.client.TLSConfig; {
	case settings == nil || d.config.network == "unix":
	case settings.InsecureSkipVerify:
		d.add("TLS", levelWarn, "the usual checks of certificates are off", "Whoever can intercept a connection may get the password, and decide what caches serve.")
	default:
		d.add("TLS", levelOK, "the certificate is trusted", "In a Cluster, each node's may name that node or the host in the URL.")
	}
}

func (d *diagnosis) checkRoundTrip(ctx context.Context, timeout time.Duration) bool {
	times := make([]time.Duration, 9)
	for i := range times {
		began := time.Now()
		if err := ask(ctx, d.client, d.client.B().Ping().Build()).Error(); err != nil {
			return d.add("round trip", levelFail, d.describe(err), "Nodes watch their link with PING. "+connectionAdvice(err))
		}
		times[i] = time.Since(began).Round(time.Microsecond)
	}
	slices.Sort(times)
	median, slowest := times[len(times)/2], times[len(times)-1]
	found := fmt.Sprintf("median %v, slowest %v", median, slowest)
	if median > timeout/10 || slowest > timeout {
		return d.add("round trip", levelWarn, found, fmt.Sprintf(
			"A node takes Redis to be down after %v of silence. If your nodes are as far away as this machine, raise redisstore.WithTimeout.", timeout))
	}
	return d.add("round trip", levelOK, found, "A hit costs none, a read from Redis one, and a load two.")
}

// needs lists the commands that a store runs on keys, with arguments that change
// nothing on an absent key. HSET's are one too many, which Redis notices only
// after it has checked the permission.
var needs = []string{
	"EXISTS", "HGET f", "HMGET f", "HSET f v f", "HDEL f", "DEL", "PTTL", "PEXPIRE 1", "PEXPIREAT 1", "PERSIST",
	"ZADD XX 0 m", "ZREM m", "ZRANK m", "ZCOUNT 0 0", "ZRANGE 0 0", "ZRANGEBYSCORE 0 0",
}

// checkPermissions comes before any write, since a user who may write a key but
// not expire it would leave the probe behind.
func (d *diagnosis) checkPermissions(ctx context.Context) bool {
	b := d.client.B()
	var denied []string
	try := func(name string, cmd rueidis.Completed) {
		err := ask(ctx, d.client, cmd).Error()
		if err == nil || !mentions(err, []string{"NOPERM"}) {
			return
		}
		rule := "+" + strings.ToLower(name)
		if keyDenied(err) {
			rule = "~" + d.config.prefix + ":*"
		}
		if !slices.Contains(denied, rule) {
			denied = append(denied, rule)
		}
	}
	for _, need := range needs {
		words := strings.Fields(need)
		try(words[0], b.Arbitrary(words[0]).Keys(d.key).Args(words[1:]...).Build())
	}
	try("time", b.Time().Build())
	try("eval", d.readScript(true))
	try("evalsha", d.readScript(false))
	if d.client.multiKey.Load() {
		try("client|caching", b.ClientCaching().No().Build())
	}
	required := len(denied)
	try("hstrlen", b.Hstrlen().Key(d.key).Field("f").Build())
	try("rename", b.Rename().Key(d.key).Newkey(d.key).Build())
	try("touch", b.Touch().Key(d.key).Build())
	try("scan", b.Scan().Cursor(0).Count(1).Build())
	try("info", b.Info().Section("replication").Build())

	found := "the user lacks " + strings.Join(denied, " ")
	switch {
	case required > 0:
		return d.add("permissions", levelFail, found, "Grant these with ACL SETUSER. Until then Redis refuses some or all of a cache's work.")
	case len(denied) > 0:
		return d.add("permissions", levelWarn, found,
			"Without INFO, a restart from a snapshot or an AOF goes unnoticed and brings invalidated values back, so turn persistence off. "+
				"Without HSTRLEN or RENAME, large values cost Redis more CPU. Without TOUCH, a full Redis evicts the hottest keys first. "+
				"Without SCAN, Clear cannot delete values that are kept forever.")
	}
	return d.add("permissions", levelOK, "all that Corral runs is allowed on "+d.config.prefix+":*", "It needs neither CONFIG nor KEYS.")
}

func (d *diagnosis) readScript(withSource bool) rueidis.Completed {
	return clockCommand(d.client.B(), withSource, d.key)
}

func (d *diagnosis) checkScripting(ctx context.Context) bool {
	if err := ask(ctx, d.client, d.readScript(true)).Error(); err != nil {
		return d.add("scripting", levelFail, d.describe(err), "Leases and fenced writes are Lua scripts. "+withoutStore)
	}
	found := "Lua scripts run"
	version := d.client.B().Eval().Script("return _VERSION").Numkeys(1).Key(d.key).Build()
	if name, err := ask(ctx, d.client, version).ToString(); err == nil {
		found += ", on " + name
	}
	return d.add("scripting", levelOK, found, "Leases and fenced writes are atomic.")
}

// checkWritesAndTracking plays two nodes: one reads a key, and the other takes
// its lease and gives it back.
func (d *diagnosis) checkWritesAndTracking(ctx context.Context) {
	changed := make(changeSignal, 1)
	err := d.asNode(ctx, changed, func(reader store.Session) error {
		if err := applyToProbe(reader, store.Op{Kind: store.Read}); err != nil {
			return err
		}
		return d.asNode(ctx, nil, func(writer store.Session) error {
			if err := applyToProbe(writer, store.Op{Kind: store.Claim, Token: 1, Lease: probeLife}); err != nil {
				return err
			}
			d.add("writes", levelOK, "a lease was granted", "A key has one load running in the whole fleet.")
			d.checkTracking(ctx, changed)
			return applyToProbe(writer, store.Op{Kind: store.Release, Token: 1})
		})
	})
	if err != nil {
		d.add("writes", levelFail, err.Error(), "Redis grants no lease and keeps no value. Each node loads for itself, within its origin's limit.")
	}
}

func (d *diagnosis) asNode(ctx context.Context, changed changeSignal, work func(store.Session) error) error {
	s, err := Open(ctx, d.url, d.options...)
	if err != nil {
		return err
	}
	defer s.Close()
	session := s.Attach(d.name, changed)
	defer session.Close()
	return work(session)
}

func applyToProbe(session store.Session, op store.Op) error {
	op.Key = probeKey
	ops := []store.Op{op}
	session.Do(ops)
	return ops[0].Err
}

func (d *diagnosis) checkTracking(ctx context.Context, changed changeSignal) {
	if d.client.noPush != nil {
		d.add("tracking", levelWarn, d.client.noPush.Error(),
			"Nodes poll instead: an invalidation reaches the others within a second, waiters wake later, and Redis gets more reads.")
		return
	}
	select {
	case <-changed:
		d.add("tracking", levelOK, "a change was pushed to another connection", "Invalidations reach other nodes, and waiters wake, within one push.")
	case <-time.After(probeLife):
		d.add("tracking", levelFail, "CLIENT TRACKING is accepted, but no push arrived",
			"Nodes would keep invalidated copies until their TTL. Add client_cache=0 to the URL's query so that they poll.")
	case <-ctx.Done():
	}
}

// A changeSignal is a store.Watcher that hears only of keys.
type changeSignal chan struct{}

func (c changeSignal) KeyChanged(string) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (changeSignal) LogChanged()            {}
func (changeSignal) LinkChanged(store.Link) {}
