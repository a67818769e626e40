package history

import (
	"strings"
	"testing"
)

func TestASeedReplaysExactly(t *testing.T) {
	eachSeed(t, *seedCount/4, func(seed uint64) { rerun(t, seed, 1) })
}

// rerun plays a seed once, and then the given number of times again.
//
// Times in a transcript are to the nanosecond, and each event moves the clock by an amount
// that depends on all before it. So a single request out of order shows.
func rerun(t *testing.T, seed uint64, times int) {
	t.Helper()
	play := func() []string {
		return strings.Split(simulate(t, seed, sequenced, nil).transcript(0, never.at), "\n")
	}
	first := play()
	for range times {
		next := play()
		for i := range min(len(first), len(next)) {
			if first[i] != next[i] {
				t.Errorf("seed %d does not replay. Line %d was first\n%s\nand then\n%s", seed, i+1, first[i], next[i])
				return
			}
		}
	}
}

// Few seeds wake two goroutines at once where their order matters. Even the race detector's
// scheduler then repeats an order about half the time, so each is played several times.
func TestSeedsThatWakeRivalsReplayExactly(t *testing.T) {
	for rivals, seed := range map[string]uint64{"drivers": 1322, "warm-up workers": 917} {
		t.Run(rivals, func(t *testing.T) { rerun(t, seed, 8) })
	}
}
