package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/corral/corral/internal/drill"
)

// The plot of a sweep, in its own pixels, and in reads a second.
const (
	sweepWidth, sweepHeight = 560, 180
	mostAnswers             = drill.Capacity * 6 / 5
	rateStep                = 100
	legendLineHeight        = 46
)

// A Sweep is the answers in time of each strategy, against the load that was offered.
type Sweep []drill.Curve

// Sweep is a table with a line for each strategy and a column for each rate.
func (t Terminal) Sweep(s Sweep) string {
	grid := newTable()
	header := table.Row{t.paint("reads offered a second", text.Faint)}
	for _, row := range s[0].Rows {
		header = append(header, row.ArrivalRate)
	}
	grid.AppendHeader(header)
	for _, c := range s {
		cells := table.Row{t.strategy(c.Strategy, c.Strategy.Name)}
		for _, row := range c.Rows {
			cells = append(cells, row.AnswerRate)
		}
		grid.AppendRow(cells)
	}
	return t.heading(drill.Overload.Name) + wrap(drill.Overload.Story) + "\n" + s.title() + ":\n\n" + render(grid)
}

func (s Sweep) title() string {
	return fmt.Sprintf("Reads answered within %s, per second", milliseconds(s[0].Rows[0].Deadline))
}

// A sweepLine is a Curve laid out for the template.
type sweepLine struct {
	*drill.Strategy
	// Points is the curve, as the attribute of a polyline.
	Points      string
	Ink, Dashes string
	// Legend is how far down its entry in the legend is.
	Legend int
	// Last is its answers a second at the highest rate.
	Last int
}

// WriteSVG draws the sweep as a picture that reads on a light background and on a dark one.
func (s Sweep) WriteSVG(w io.Writer) error {
	mostOffered := s[0].Rows[len(s[0].Rows)-1].ArrivalRate
	x := func(offered int) float64 { return tenths(sweepWidth * float64(offered) / float64(mostOffered)) }
	y := func(answers int) float64 { return tenths(sweepHeight * (1 - float64(answers)/float64(mostAnswers))) }

	picture := struct {
		Title            string
		Capacity         tick
		MostOffered      int
		Offered, Answers []tick
		Lines            []sweepLine
	}{Title: s.title(), Capacity: tick{y(drill.Capacity), strconv.Itoa(drill.Capacity)}, MostOffered: mostOffered}
	for rate := 0; rate <= mostOffered; rate += rateStep {
		picture.Offered = append(picture.Offered, tick{x(rate), strconv.Itoa(rate)})
	}
	for rate := 0; rate <= mostAnswers; rate += rateStep {
		picture.Answers = append(picture.Answers, tick{y(rate), strconv.Itoa(rate)})
	}
	for i, c := range s {
		points := []string{fmt.Sprintf("0,%g", y(0))}
		for _, row := range c.Rows {
			points = append(points, fmt.Sprintf("%g,%g", x(row.ArrivalRate), y(row.AnswerRate)))
		}
		line := sweepLine{
			Strategy: c.Strategy, Points: strings.Join(points, " "), Ink: "#1690b4", Dashes: "none",
			Legend: (len(s) - 1 - i) * legendLineHeight, Last: c.Rows[len(c.Rows)-1].AnswerRate,
		}
		if !c.Strategy.Corral {
			// The baselines' curves nearly coincide, so each must show through the next.
			style := baselineStyles[i%len(baselineStyles)]
			line.Ink, line.Dashes = style.ink, style.dashes
		}
		picture.Lines = append(picture.Lines, line)
	}
	return templates.ExecuteTemplate(w, "sweep.tmpl", picture)
}

var baselineStyles = []struct{ ink, dashes string }{{"#d9662a", "none"}, {"#9a6bd0", "7 6"}, {"#5a9a3c", "2 4"}}
