package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/corral/corral/internal/top"
)

// unbounded is the width and height of output that is not a screen.
const unbounded = math.MaxInt32

// topLines lays out a printable snapshot in at most this many columns and lines.
func topLines(s top.Snapshot, width, height int) (lines []string) {
	caches, keys, reasons, nodes := cacheSection(s), keySection(s), reasonSection(s), nodeSection(s)
	sections := []*section{caches, keys, reasons, nodes}
	if len(s.Caches) == 1 {
		for _, other := range sections[1:] {
			other.drop(cacheColumn)
		}
	}
	// The keys come first but for a few caches. After that the sections take turns.
	room := height + 1 // no blank line follows the last
	room -= caches.grow(3, room)
	room -= keys.grow(8, room)
	for _, rows := range []int{3, 10, unbounded} {
		for _, s := range sections {
			room -= s.grow(rows, room)
		}
	}
	for _, s := range sections {
		if s.shown == 0 {
			continue
		}
		if len(lines) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, s.lines(width)...)
	}
	return lines
}

// A column holds numbers unless it has a least width, to which its texts may be shortened.
type column struct {
	title string
	least int
}

// reasonColumn loses its end when it is shortened, since that holds only the detail.
var reasonColumn = column{"REASON", len(top.InvalidatedOften)}

// cacheColumn is left out of the other sections when there is only one cache.
var cacheColumn = column{"CACHE", 7}

var figureColumns = []column{
	{title: "READS/S"}, {title: "HIT"}, {title: "LOADS/S"}, {title: "LIMIT"}, {title: "QUEUE"}, {title: "SHED/S"}, {title: "MISMATCH"},
}

func figureCells(f top.Figures) []string {
	hit := "-"
	if f.Reads > 0 { // rounded down, so that 100% means no miss
		hit = strconv.FormatFloat(math.Floor(f.Hits/f.Reads*1000+1e-9)/10, 'f', 1, 64) + "%"
	}
	return []string{figure(f.Reads), hit, figure(f.Loads), strconv.Itoa(f.Limit), strconv.Itoa(f.Queued), figure(f.Shed), figure(float64(f.Mismatches))}
}

func cacheSection(s top.Snapshot) *section {
	t := &section{columns: slices.Concat([]column{cacheColumn, {title: "NODES"}}, figureColumns, []column{{"MODE", 14}})}
	for _, c := range s.Caches {
		mode := modeText(c.Mode)
		if c.NodesInMode < len(c.Nodes) {
			mode += fmt.Sprintf(" on %d", c.NodesInMode)
		}
		t.rows = append(t.rows, slices.Concat([]string{c.Name, strconv.Itoa(len(c.Nodes))}, figureCells(c.Figures), []string{mode}))
	}
	return t
}

func modeText(m top.Mode) string {
	words := m.Mode
	if m.MaxLoads > 0 {
		words = strings.TrimPrefix(words+" max "+strconv.Itoa(m.MaxLoads), "normal ")
	}
	if m.Left > 0 {
		words += " " + (time.Duration(math.Ceil(m.Left)) * time.Second).String()
	}
	return words
}

// keySection has the key last, so that a terminal which measures its characters otherwise, or
// writes them right to left, moves no other column.
func keySection(s top.Snapshot) *section {
	t := &section{columns: []column{{title: "BUSY"}, {title: "LOADS/S"}, reasonColumn, cacheColumn, {"LOADED ON", 14}, {"KEY", 24}}}
	for _, k := range s.Keys {
		reason, nodes := string(k.Reason), k.Nodes[0].Name
		if k.Detail != "" {
			reason += " (" + k.Detail + ")"
		}
		if others := len(k.Nodes) - 1; others > 0 {
			nodes += " +" + strconv.Itoa(others)
		}
		t.rows = append(t.rows, []string{busy(k.Busy), figure(k.Loads), reason, k.Cache, nodes, k.Key})
	}
	return t
}

func reasonSection(s top.Snapshot) *section {
	t := &section{columns: []column{cacheColumn, {title: "BUSY"}, {"LOADS/S OF ALL KEYS, BY REASON", unbounded}}}
	for _, c := range s.Caches {
		var parts []string
		for _, reason := range top.Ranked(c.Reasons) {
			parts = append(parts, string(reason)+" "+figure(c.Reasons[reason].Loads))
		}
		if len(parts) > 0 {
			t.rows = append(t.rows, []string{c.Name, busy(c.Busy), strings.Join(parts, ", ")})
		}
	}
	return t
}

func nodeSection(s top.Snapshot) *section {
	type cacheOnNode struct {
		cache string
		top.Node
	}
	var nodes []cacheOnNode
	for _, c := range s.Caches {
		for _, n := range c.Nodes {
			nodes = append(nodes, cacheOnNode{c.Name, n})
		}
	}
	slices.SortStableFunc(nodes, func(a, b cacheOnNode) int { return cmp.Compare(b.Busy, a.Busy) })
	t := &section{columns: slices.Concat([]column{{"NODE", 10}, cacheColumn, {title: "BUSY"}}, figureColumns, []column{{"BREAKER", 9}})}
	for _, n := range nodes {
		t.rows = append(t.rows, slices.Concat([]string{n.Name, n.cache, busy(n.Busy)}, figureCells(n.Figures), []string{n.Breaker}))
	}
	return t
}

// figure writes a count or a rate in about five characters.
func figure(n float64) string {
	switch {
	case n >= 1e5:
		return strings.ReplaceAll(humanize.SIWithDigits(n, 1, ""), " ", "")
	case n >= 10 || n == math.Trunc(n):
		return strconv.FormatFloat(n, 'f', 0, 64)
	}
	return strconv.FormatFloat(max(n, 0.1), 'f', 1, 64)
}

func busy(seconds float64) string { return strconv.FormatFloat(seconds, 'f', 3, 64) }

// A section is a table of which the first rows are shown.
type section struct {
	columns []column
	rows    [][]string
	shown   int
}

func (s *section) drop(c column) {
	i := slices.Index(s.columns, c)
	s.columns = slices.Delete(s.columns, i, i+1)
	for j, row := range s.rows {
		s.rows[j] = slices.Delete(row, i, i+1)
	}
}

// grow shows up to this many rows, as far as room allows, and returns the lines that this took.
func (s *section) grow(rows, room int) int {
	frame := 0
	if s.shown == 0 {
		frame = 2 // the titles, and a blank line
	}
	more := min(min(rows, len(s.rows))-s.shown, room-frame)
	if more <= 0 || s.shown+more == 1 && len(s.rows) > 1 { // one row leaves no room to say that there are others
		return 0
	}
	s.shown += more
	return more + frame
}

func (s *section) lines(width int) []string {
	rows := s.rows[:s.shown]
	var more []string
	if s.shown < len(s.rows) {
		rows, more = rows[:s.shown-1], []string{fmt.Sprintf("… and %d more", len(s.rows)-s.shown+1)}
	}
	widths, gap := s.fit(rows, width)

	t := table.NewWriter()
	t.SetStyle(table.Style{Box: table.BoxStyle{PaddingRight: strings.Repeat(" ", gap)}})
	var titles table.Row
	var configs []table.ColumnConfig
	for i, c := range s.columns {
		config := table.ColumnConfig{Number: i + 1, WidthMax: widths[i], WidthMaxEnforcer: shorten}
		if c.least == 0 {
			config.Align = text.AlignRight
		} else if c == reasonColumn {
			config.WidthMaxEnforcer = func(text string, width int) string { return ansi.Truncate(text, width, "…") }
		}
		titles, configs = append(titles, c.title), append(configs, config)
	}
	t.SetColumnConfigs(configs)
	t.AppendRow(titles)
	for _, cells := range rows {
		var row table.Row
		for _, cell := range cells {
			row = append(row, cell)
		}
		t.AppendRow(row)
	}
	lines := append(strings.Split(t.Render(), "\n"), more...)
	for i, line := range lines {
		lines[i] = ansi.Truncate(strings.TrimRight(line, " "), width, "…")
	}
	return lines
}

// fit returns the widths of the columns, and of the gaps between them. It narrows the gaps first,
// and then whichever column is furthest above its least width, in proportion.
func (s *section) fit(rows [][]string, width int) (widths []int, gap int) {
	total := 0
	for i, c := range s.columns {
		widest := len(c.title)
		for _, row := range rows {
			widest = max(widest, ansi.StringWidth(row[i]))
		}
		widths, total = append(widths, widest), total+widest
	}
	gaps := len(widths) - 1
	if total+2*gaps <= width {
		return widths, 2
	}
	for ; total+gaps > width; total-- {
		loosest, slack := -1, 1.0
		for i, c := range s.columns {
			if ratio := float64(widths[i]) / float64(c.least); c.least > 0 && ratio > slack {
				loosest, slack = i, ratio
			}
		}
		if loosest < 0 {
			break
		}
		widths[loosest]--
	}
	return widths, 1
}

// shorten cuts out the middle of text, since keys and the names of nodes often differ only at one end.
func shorten(text string, width int) string {
	whole := ansi.StringWidth(text)
	if whole <= width {
		return text
	}
	tail := ansi.TruncateLeft(text, whole-width/2, "")
	return ansi.Truncate(text, width-ansi.StringWidth(tail), "…") + tail
}
