package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/rueidis"
)

// longPipeline is well past the length at which rueidis, left to itself, takes another connection.
const longPipeline = 2 * rueidis.DefaultBlockingPipeline

// checkPipelines compares the connection that answers one command with the one that
// answers the last of many. It matters only where the server tracks a connection's reads.
func (d *diagnosis) checkPipelines(ctx context.Context) {
	if d.client.noPush != nil {
		return
	}
	short, shortErr := d.connectionAfter(ctx, 1)
	long, longErr := d.connectionAfter(ctx, longPipeline)
	switch {
	case shortErr != nil:
		d.add("pipelines", levelWarn, "unknown: "+d.describe(shortErr), "The server does not say which connection it answers on.")
	case longErr != nil:
		d.add("pipelines", levelWarn, fmt.Sprintf("%d commands at once: %s", longPipeline, d.describe(longErr)),
			"A node that sends a large batch may take Redis to be down. If there is a proxy, raise its limits.")
	case short != long:
		d.add("pipelines", levelWarn, fmt.Sprintf("%d commands at once went over another connection", longPipeline),
			"Nodes may not hear of changes to the keys of a large batch. Add client_cache=0 to the URL's query so that they poll.")
	default:
		d.add("pipelines", levelOK, fmt.Sprintf("%d commands at once stayed on the tracked connection", longPipeline),
			"The keys of a large batch are tracked like any others.")
	}
}

// connectionAfter returns the server's ID for the connection that carried so many reads. It
// asks HELLO, since a user need not be allowed CLIENT ID.
func (d *diagnosis) connectionAfter(ctx context.Context, reads int) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, probeLife)
	defer cancel()
	cmds := make(rueidis.Commands, reads, reads+1)
	for i := range cmds {
		cmds[i] = d.client.B().Exists().Key(d.key).Build()
	}
	// In a Cluster, a command with no key goes where the rest of its pipeline goes.
	replies := do(ctx, d.client, append(cmds, d.client.B().Hello().Build())...)
	hello, err := replies[reads].AsMap()
	if err != nil {
		return 0, err
	}
	id, given := hello["id"]
	if !given {
		return 0, errors.New("HELLO gives no id")
	}
	return id.AsInt64()
}

// checkSentinels asks each Sentinel of the URL, since connecting needed only one.
func (d *diagnosis) checkSentinels(ctx context.Context) {
	if d.client.Mode() != rueidis.ClientModeSentinel {
		return
	}
	addrs := slices.Sorted(slices.Values(d.config.client.InitAddress))
	answering, untracked := 0, 0
	for _, addr := range addrs {
		tracks, err := d.askSentinel(ctx, addr)
		if err != nil {
			d.add("sentinels", levelWarn, addr+": "+d.describe(err), "A node that starts while the other Sentinels are down cannot find the primary.")
			continue
		}
		answering++
		if !tracks {
			untracked++
		}
	}
	if answering > 0 {
		d.add("sentinels", levelOK, fmt.Sprintf("naming the primary: %d of %d; refusing tracking: %d", answering, len(addrs), untracked),
			"Nodes ask only the primary for tracking, so a Sentinel's refusal does not turn pushes off.")
	}
}

// askSentinel fails unless the Sentinel at addr names the primary.
func (d *diagnosis) askSentinel(ctx context.Context, addr string) (tracks bool, err error) {
	o := d.config.client
	sentinel, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{addr}, Username: o.Sentinel.Username, Password: o.Sentinel.Password,
		Dialer: o.Dialer, DialCtxFn: o.DialCtxFn, AlwaysRESP2: o.AlwaysRESP2,
		ForceSingleClient: true, DisableCache: true, DisableRetry: true, PipelineMultiplex: -1,
	})
	if sentinel != nil { // a single client comes with its error
		defer sentinel.Close()
	}
	if err != nil {
		return false, err
	}
	b := sentinel.B()
	err = ask(ctx, sentinel, b.SentinelGetMasterAddrByName().Master(o.Sentinel.MasterSet).Build()).Error()
	if rueidis.IsRedisNil(err) {
		return false, errors.New("it does not watch the URL's master_set")
	}
	if err != nil {
		return false, err
	}
	return ask(ctx, sentinel, b.ClientTracking().Off().Build()).Error() == nil, nil
}

// checkDemotion says how a node that writes nothing learns that its primary has become a replica.
func (d *diagnosis) checkDemotion(servers []serverInfo) {
	switch {
	case d.client.Mode() != rueidis.ClientModeStandalone:
		d.add("demotion", levelOK, fmt.Sprintf("nodes ask for the topology every %v", topologyInterval), "An idle node follows a failover too.")
	case slices.ContainsFunc(servers, func(server serverInfo) bool { return server["role"] != "" }):
		d.add("demotion", levelOK, "INFO gives the server's role",
			fmt.Sprintf("If it becomes a replica, even an idle node dials the URL's host again within %v.", surveyInterval))
	default:
		d.add("demotion", levelWarn, "INFO does not give the server's role",
			"If it becomes a replica, a node stays with it until that node next writes, and may miss invalidations meanwhile. Allow INFO.")
	}
}
