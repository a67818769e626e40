package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/corral/corral/internal/inspect"
	"github.com/corral/corral/internal/taglog"
	"github.com/corral/corral/store"
	"github.com/corral/corral/store/redisstore"
)

// A modeChange is both the request and, as JSON, the result.
type modeChange struct {
	Cache    string  `json:"cache"`
	Mode     string  `json:"mode"`
	MaxLoads int     `json:"max_loads,omitempty"`
	Seconds  float64 `json:"seconds"`

	mode     taglog.Mode
	duration time.Duration
}

func newModeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mode NAME off|hold|normal [--max-loads N] --for DURATION",
		Short: "Change how a cache behaves on every node, for a while",
		Long: `Mode steers a fleet without a deploy. It lapses by itself, and replaces any earlier one.

  off     Every read loads, still coalesced and bounded. For a suspected caching bug.
  hold    A key that has a value is not loaded again, even past its TTL. Invalidated
          values still never return. For a database that needs a rest.
  normal  Ends either, or with --max-loads only lowers the fleet's ceiling.`,
		Example: `  corral mode product hold --for 10m
  corral mode product normal --max-loads 20 --for 1h
  corral mode product normal`,
	}
	var asJSON bool
	change := new(modeChange)
	redis := addOperatorFlags(cmd, &asJSON)
	cmd.Flags().DurationVar(&change.duration, "for", 0, "how long the mode lasts, at most 24h")
	cmd.Flags().IntVar(&change.MaxLoads, "max-loads", 0, "most loads at once in the whole fleet")
	cmd.Args = change.parse
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		s, head, err := redis.openToChange(ctx, change.Cache, "no mode was set")
		if err != nil {
			return err
		}
		defer s.Close()
		if err := change.apply(ctx, s, head); err != nil {
			return unconfirmed(err)
		}
		if asJSON {
			return writeJSON(cmd.OutOrStdout(), change)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Set %s at %s to %s.\n", printable(change.Cache), redis.address(), change.summary())
		return err
	}
	return cmd
}

func (c *modeChange) parse(cmd *cobra.Command, args []string) error {
	if len(args) != 2 || args[0] == "" {
		return errors.New("give the cache's name and a mode, as in: corral mode product hold --for 10m")
	}
	c.Cache, c.Mode, c.Seconds = args[0], args[1], c.duration.Seconds()
	c.mode = map[string]taglog.Mode{"normal": taglog.Normal, "off": taglog.Off, "hold": taglog.Hold}[c.Mode]
	switch given := cmd.Flags().Changed; {
	case c.mode == 0:
		return errors.New("the mode is off, hold or normal")
	case given("max-loads") && (c.MaxLoads < 1 || c.MaxLoads > taglog.MostLoads):
		return fmt.Errorf("--max-loads must be from 1 to %d", taglog.MostLoads)
	case !given("for") && c.mode == taglog.Normal && c.MaxLoads == 0:
	case c.duration <= 0 || c.duration > taglog.LongestOrder:
		return errors.New("give --for, of at most 24h, so that a forgotten mode ends by itself")
	}
	return nil
}

func (c *modeChange) apply(ctx context.Context, s *redisstore.Store, known store.Stamp) error {
	session := s.Attach(c.Cache, inspect.Deaf{})
	defer session.Close()
	// The log's life is never shortened, and its nodes keep it for a day or more.
	_, err := session.Sync(store.SyncRequest{Known: known, Tags: []uint64{taglog.OrderTag(c.mode, c.MaxLoads, c.duration)}, Keep: taglog.LongestOrder})
	if err != nil || c.mode != taglog.Hold {
		return err
	}
	// To a node, an entry that Redis lets expire looks like one that was invalidated.
	return prolong(ctx, c.duration, func(left time.Duration) error { return s.Hold(ctx, c.Cache, left) })
}

// prolong calls scan, with the time left of a hold, until a scan has begun after every node has
// heard of the hold. Before that, a node may store an entry that an earlier scan has passed by.
func prolong(ctx context.Context, hold time.Duration, scan func(left time.Duration) error) error {
	const heardWithin, pause = time.Second, 250 * time.Millisecond
	for ordered := time.Now(); ; {
		began := time.Since(ordered)
		if err := scan(hold - began); err != nil || began >= heardWithin || time.Since(ordered)+pause >= hold {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *modeChange) summary() string {
	text := c.Mode
	if c.MaxLoads > 0 {
		text += ", with at most " + count(c.MaxLoads, "load") + " at once,"
	}
	if c.MaxLoads > 0 || c.mode != taglog.Normal {
		text += " for " + c.duration.String()
	}
	return text
}
