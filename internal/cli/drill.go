package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/corral/corral/internal/drill"
	"github.com/corral/corral/internal/drill/report"
)

type drillCommand struct {
	redis     *redisFlags
	options   drill.Options
	sweep     bool
	json      bool
	html, svg string
	asNode    bool
}

func newDrillCommand() *cobra.Command {
	c := &drillCommand{}
	var stories strings.Builder
	var completions []cobra.Completion
	for _, s := range drill.Scenarios {
		fmt.Fprintf(&stories, "\n  %-19s %s", s.Name, s.Story)
		completions = append(completions, cobra.CompletionWithDesc(s.Name, s.Story))
	}
	cmd := &cobra.Command{
		Use:   "drill [SCENARIO...]",
		Short: "Stampede a database with and without protection, and show what it felt",
		Long: `Stampede a database with and without protection, and show what it felt.

With no flags the drill needs nothing installed, and runs every scenario in
under a minute. On your own servers it writes only under a random Redis prefix
and in a temporary schema, and removes both; it never stops, flushes or
reconfigures them.

Scenarios:` + stories.String(),
		Example: `  corral drill
  corral drill breakdown --nodes 8 --clients 500
  corral drill --redis redis://127.0.0.1:6379 --db postgres://127.0.0.1/postgres
  corral drill expiry avalanche --html drill.html
  corral drill overload --sweep --svg overload.svg`,
		ValidArgs: completions,
		RunE:      c.run,
	}
	c.redis = addRedisAddressFlags(cmd, "an in-memory store")
	flags := cmd.Flags()
	flags.StringVar(&c.options.PostgresURL, "db", "", "PostgreSQL `URL` of the origin (default an embedded SQLite)")
	flags.IntVar(&c.options.Nodes, "nodes", 4, "instances of the service; with Redis, each is a process")
	flags.IntVar(&c.options.Clients, "clients", 50, "clients, spread over the nodes")
	flags.BoolVar(&c.sweep, "sweep", false, "play overload at seven rates, and show the answers in time against the load")
	flags.BoolVar(&c.json, "json", false, "print the rows as JSON in place of the tables")
	flags.StringVar(&c.html, "html", "", "also write a self-contained page with charts to `FILE`")
	flags.StringVar(&c.svg, "svg", "", "also write the charts as one picture to `FILE`")
	flags.BoolVar(&c.asNode, "as-node", false, "serve the drill that started this process")
	flags.Lookup("as-node").Hidden = true
	return cmd
}

func (c *drillCommand) run(cmd *cobra.Command, names []string) error {
	if c.asNode {
		return drill.ServeNode(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
	}
	scenarios, err := findScenarios(names)
	if err != nil {
		return err
	}
	if err := cmp.Or(c.checkFlags(), c.checkSweep(cmd, scenarios)); err != nil {
		return err
	}
	if url := c.redis.url(); url != "" {
		program, err := os.Executable()
		if err != nil {
			return fmt.Errorf("find this program, to run it as the nodes: %w", err)
		}
		c.options.NodeCommand = []string{program, "drill", "--as-node"}
		c.options.Redis = drill.Redis{
			URL: url, Prefix: c.redis.prefix,
			SentinelUser: os.Getenv("CORRAL_SENTINEL_USERNAME"), SentinelPassword: os.Getenv("CORRAL_SENTINEL_PASSWORD"),
		}
	}

	// Neither "| head" nor a closed terminal may end the process before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	ctx := cmd.Context()
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}

	d, err := drill.Open(ctx, c.options)
	if errors.Is(err, drill.ErrPostgresURL) {
		return usageError{err}
	}
	if err != nil {
		return blameURL(err)
	}
	result := report.Report{Setup: d.Setup()}
	for _, s := range scenarios {
		section := report.Section{Scenario: s, Skipped: d.CanRun(s)}
		if section.Skipped != nil && len(names) > 0 {
			return errors.Join(fmt.Errorf("%s cannot run: %w", s.Name, section.Skipped), d.Close())
		}
		result.Sections = append(result.Sections, section)
	}
	if c.sweep {
		err = c.playSweep(ctx, cmd, d)
	} else {
		err = c.play(ctx, cmd, d, result)
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return errors.Join(err, d.Close())
}

func findScenarios(names []string) ([]*drill.Scenario, error) {
	if len(names) == 0 {
		return drill.Scenarios, nil
	}
	var known []string
	for _, s := range drill.Scenarios {
		known = append(known, s.Name)
	}
	var found []*drill.Scenario
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, usagef("no scenario is called %s; choose from %s", printable(name), strings.Join(known, ", "))
		}
		if !slices.Contains(found, drill.Scenarios[i]) {
			found = append(found, drill.Scenarios[i])
		}
	}
	return found, nil
}

func (c *drillCommand) checkFlags() error {
	if n := c.options.Nodes; n < 1 || n > drill.MaxNodes {
		return usagef("--nodes is %d; it must be from 1 to %d", n, drill.MaxNodes)
	}
	if n := c.options.Clients; n < 1 || n > drill.MaxClients {
		return usagef("--clients is %d; it must be from 1 to %d", n, drill.MaxClients)
	}
	if url := c.options.PostgresURL; url != "" && !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return usagef("--db must begin with postgres:// or postgresql://")
	}
	// The files are written last, so that a failed drill spoils no earlier one.
	for _, path := range []string{c.html, c.svg} {
		if path == "" {
			continue
		}
		if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
			return usagef("cannot write %s: there is no such directory", printable(path))
		}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			return usagef("cannot write %s: it is a directory", printable(path))
		}
	}
	return nil
}

// play fills in the sections of result, showing each as it ends.
func (c *drillCommand) play(ctx context.Context, cmd *cobra.Command, d *drill.Drill, result report.Report) error {
	tables := cmd.OutOrStdout()
	terminal := report.Terminal{Color: isTerminal(tables)}
	if c.json {
		tables = io.Discard
	}
	if _, err := io.WriteString(tables, terminal.Opening(result)); err != nil {
		return err
	}

	total := 0
	for _, s := range result.Played() {
		total += len(s.Strategies)
	}
	bar := newDrillBar(cmd, total)
	var rows []drill.Row
	for i := range result.Sections {
		s := &result.Sections[i]
		if s.Skipped == nil {
			bar.Describe("running " + s.Name)
			var err error
			s.Rows, err = d.Run(ctx, s.Scenario, func() { _ = bar.Add(1) })
			_ = bar.Clear()
			if err != nil {
				return err
			}
			rows = append(rows, s.Rows...)
		} else if c.json {
			cmd.PrintErrf("%s is skipped: %v\n", s.Name, s.Skipped)
		}
		if _, err := io.WriteString(tables, terminal.Section(*s)); err != nil {
			return err
		}
	}

	_, err := io.WriteString(tables, terminal.Summary(result))
	if c.json {
		err = writeJSON(cmd.OutOrStdout(), rows)
	}
	return errors.Join(err, saveReport(c.html, result.WriteHTML), saveReport(c.svg, result.WriteSVG))
}

func newDrillBar(cmd *cobra.Command, total int) *progressbar.ProgressBar {
	return progressbar.NewOptions(total,
		progressbar.OptionSetWriter(cmd.ErrOrStderr()),
		progressbar.OptionSetVisibility(isTerminal(cmd.ErrOrStderr())),
		progressbar.OptionSetWidth(30),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionShowCount(),
		progressbar.OptionClearOnFinish())
}

func saveReport(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o666)
}
