package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/corral/corral/internal/top"
	"github.com/corral/corral/store/redisstore"
)

const (
	// liveWindow is how far back the live view's rates go.
	liveWindow    = 5 * time.Second
	longestSample = time.Minute
)

func newTopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top [NAME...]",
		Short: "Watch the fleet, and the keys that cost the origin most",
		Long: `Top shows each cache's reads, hits, loads and mode; the keys that cost the origin
most, with the reason and the nodes; and the busiest nodes. With no NAME it shows
every cache. It needs only Redis, and nodes report only while it runs.

In a terminal the view is live: p pauses it, and q quits. When piped, or given
--json or --for, it watches for a moment and prints one snapshot.`,
		Example: `  corral top
  corral top product --for 10s
  corral top --json | jq '.keys[0]'`,
	}
	var asJSON bool
	redis := addOperatorFlags(cmd, &asJSON)
	span := cmd.Flags().Duration("for", top.FirstReports, "print one snapshot after watching this long, at most 1m")
	keys := cmd.Flags().Int("keys", 20, "most keys to list")
	cmd.Args = func(_ *cobra.Command, names []string) error {
		switch {
		case slices.Contains(names, ""):
			return errors.New("a cache's name is empty")
		case slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, "://") }):
			return errors.New("give the names of caches; the URL of Redis goes in --redis")
		case *span < top.FirstReports || *span > longestSample:
			return fmt.Errorf("--for must be from %v to 1m", top.FirstReports)
		case *keys < 0:
			return errors.New("--keys must not be negative")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		s, err := redis.open(ctx, redisstore.WithTimeout(operatorTimeout))
		if err != nil {
			return err
		}
		defer s.Close()
		if !asJSON && !cmd.Flags().Changed("for") && canGoLive(cmd.InOrStdin(), out) {
			// Closing the store ends a poll that is waiting for a silent Redis.
			return watchLive(ctx, top.New(s, names, liveWindow), *keys, redis.address(), func() { s.Close() })
		}
		snapshot, err := sample(ctx, top.New(s, names, *span), redis)
		if err != nil {
			return err
		}
		for _, cache := range snapshot.Caches {
			if len(cache.Nodes) == 0 {
				cmd.PrintErrln("warning: no node reported for", cache.Name)
			}
		}
		snapshot = printableSnapshot(snapshot, *keys)
		if asJSON {
			return writeJSON(out, snapshot)
		}
		_, err = fmt.Fprintln(out, strings.Join(topLines(snapshot, unbounded, unbounded), "\n"))
		return err
	}
	return cmd
}

// canGoLive reports whether the command has the process's own terminal, and that has a cursor.
func canGoLive(in io.Reader, out io.Writer) bool {
	return in == os.Stdin && out == os.Stdout && os.Getenv("TERM") != "dumb" &&
		term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

const noReportsAdvice = "check the name, --redis and --prefix; nodes of releases without top do not report"

func sample(ctx context.Context, w *top.Watcher, redis *redisFlags) (top.Snapshot, error) {
	snapshot, err := w.Sample(ctx)
	if err == nil && !hasNodes(snapshot) {
		err = fmt.Errorf("no node reported to %s with the prefix %q; %s", redis.address(), redis.prefix, noReportsAdvice)
	}
	return snapshot, err
}

func hasNodes(s top.Snapshot) bool {
	return slices.ContainsFunc(s.Caches, func(c top.Cache) bool { return len(c.Nodes) > 0 })
}

// printableSnapshot keeps the first keys of s, and quotes in place each text that is not plain.
// JSON needs that too: it cannot hold invalid UTF-8, and leaves some control characters as they are.
func printableSnapshot(s top.Snapshot, keys int) top.Snapshot {
	quote := func(texts ...*string) {
		for _, text := range texts {
			if *text != "" {
				*text = printable(*text)
			}
		}
	}
	for i := range s.Caches {
		c := &s.Caches[i]
		quote(&c.Name)
		for j := range c.Nodes {
			quote(&c.Nodes[j].Name)
		}
	}
	s.Keys = s.Keys[:min(len(s.Keys), keys)]
	for i := range s.Keys {
		k := &s.Keys[i]
		k.Key = printable(k.Key)
		quote(&k.Cache)
		for j := range k.Nodes {
			quote(&k.Nodes[j].Name)
		}
	}
	return s
}
