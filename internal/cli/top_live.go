package cli

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/corral/corral/internal/top"
)

// watchLive takes over the terminal until the user quits or ctx ends. interrupt must end a poll.
func watchLive(ctx context.Context, w *top.Watcher, keys int, address string, interrupt func()) error {
	ctx, cancel := context.WithCancel(ctx)
	// Main handles the signals, by ending ctx.
	program := tea.NewProgram(liveView{address: address, began: time.Now()}, tea.WithContext(ctx), tea.WithoutSignalHandler())
	var polling sync.WaitGroup
	polling.Go(func() {
		for ticks := time.Tick(top.PollInterval); ctx.Err() == nil; {
			if err := w.Poll(ctx); err != nil {
				program.Send(err)
			} else {
				program.Send(printableSnapshot(w.Snapshot(), keys))
			}
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	_, err := program.Run()
	cancel()
	interrupt()
	polling.Wait()
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// A liveView is the screen. Through an outage it keeps the last snapshot, and says so.
type liveView struct {
	address       string
	width, height int
	paused        bool

	snapshot top.Snapshot
	taken    time.Time
	err      error
	// began is when the nodes were first asked, or asked again after an outage.
	began time.Time
}

func (liveView) Init() tea.Cmd { return nil }

func (v liveView) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		v.width, v.height = msg.Width, msg.Height
	case tea.KeyPressMsg:
		switch msg.String() {
		case "q", "ctrl+c":
			return v, tea.Quit
		case "ctrl+z":
			return v, tea.Suspend
		case "p":
			v.paused = !v.paused
		}
	case error:
		v.err, v.began = msg, time.Now()
	case top.Snapshot:
		if v.err = nil; !v.paused {
			v.snapshot, v.taken = msg, time.Now()
		}
	}
	return v, nil
}

func (v liveView) View() tea.View {
	title := "corral top  " + v.address
	if !v.taken.IsZero() {
		title += "  as of " + v.taken.Format(time.TimeOnly)
	}
	if v.paused {
		title += "  PAUSED, p resumes"
	} else {
		title += "  p pauses, q quits"
	}
	lines := []string{ansi.Style{}.Bold().Styled(ansi.Truncate(title, v.width, "…"))}
	for line := range strings.SplitSeq(ansi.Wrap(v.notice(), v.width, ""), "\n") {
		lines = append(lines, ansi.Truncate(line, v.width, "")) // a wide character cannot be wrapped
	}
	body := topLines(v.snapshot, v.width, v.height-len(lines))
	for i, line := range body {
		if isTitles := i == 0 || body[i-1] == ""; isTitles {
			line = ansi.Style{}.Reverse(true).Styled(line + strings.Repeat(" ", max(v.width-ansi.StringWidth(line), 0)))
		}
		lines = append(lines, line)
	}
	view := tea.NewView(strings.Join(lines[:min(len(lines), v.height)], "\n"))
	view.AltScreen = true
	return view
}

func (v liveView) notice() string {
	switch {
	case v.err != nil:
		return "NOT LIVE, retrying: " + printable(v.err.Error())
	case hasNodes(v.snapshot):
		return ""
	case time.Since(v.began) < 2*top.FirstReports:
		return "Waiting for the nodes to report."
	}
	return "No node is reporting: " + noReportsAdvice + "."
}
