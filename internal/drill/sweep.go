package drill

import (
	"context"
	"time"
)

const (
	// overloadCores is how many queries the origin of Overload runs at full speed.
	overloadCores = 25
	// Capacity is how many queries a second that origin can answer.
	Capacity = int(overloadCores * time.Second / queryTime)
)

// SweepRates are the reads a second that a sweep offers: from well under Capacity to three times it.
var SweepRates = []int{100, 200, 250, 300, 400, 500, 750}

// SweepStrategies are the baselines of Overload, and Corral's defaults.
var SweepStrategies = []*Strategy{none, pollingLock, fixedLimit, defaults}

// A Curve is what one strategy did at each rate of a sweep.
type Curve struct {
	Strategy *Strategy
	Rows     []Row
}

// Sweep plays Overload at each of rates under each of strategies, whatever the drill's
// number of clients. It calls rowDone as Run does.
func (d *Drill) Sweep(ctx context.Context, rates []int, strategies []*Strategy, rowDone func()) ([]Curve, error) {
	s := *Overload
	s.Strategies = strategies
	curves := make([]Curve, len(s.Strategies))
	for _, rate := range rates {
		resized := *d
		resized.options.Clients = rate / readsPerSecond
		rows, err := resized.Run(ctx, &s, rowDone)
		if err != nil {
			return nil, err
		}
		for i, row := range rows {
			curves[i] = Curve{s.Strategies[i], append(curves[i].Rows, row)}
		}
	}
	return curves, nil
}
