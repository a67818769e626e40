package cli

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/corral/corral/internal/drill"
	"github.com/corral/corral/internal/drill/report"
)

func (c *drillCommand) checkSweep(cmd *cobra.Command, scenarios []*drill.Scenario) error {
	switch {
	case !c.sweep:
	case !slices.Equal(scenarios, []*drill.Scenario{drill.Overload}):
		return usagef("--sweep goes with one scenario: corral drill %s --sweep", drill.Overload.Name)
	case c.html != "" || cmd.Flags().Changed("clients"):
		return usagef("--sweep takes neither --html nor --clients")
	}
	return nil
}

func (c *drillCommand) playSweep(ctx context.Context, cmd *cobra.Command, d *drill.Drill) error {
	bar := newDrillBar(cmd, len(drill.SweepRates)*len(drill.SweepStrategies))
	bar.Describe("sweeping " + drill.Overload.Name)
	curves, err := d.Sweep(ctx, drill.SweepRates, drill.SweepStrategies, func() { _ = bar.Add(1) })
	_ = bar.Clear()
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	if c.json {
		var rows []drill.Row
		for _, curve := range curves {
			rows = append(rows, curve.Rows...)
		}
		err = writeJSON(out, rows)
	} else {
		_, err = io.WriteString(out, report.Terminal{Color: isTerminal(out)}.Sweep(curves))
	}
	return errors.Join(err, saveReport(c.svg, report.Sweep(curves).WriteSVG))
}
