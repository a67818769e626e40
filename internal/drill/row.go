package drill

import (
	"slices"
	"time"
)

// SlowRead is the latency from which a read is taken to have waited for a query.
const SlowRead = queryTime / 2

// A Row is what one strategy did in one scenario.
type Row struct {
	Scenario string `json:"scenario"`
	Strategy string `json:"strategy"`

	// OriginLoads counts the queries that reached the origin, and PeakLoads is
	// the most that were running or waiting for a connection at once.
	OriginLoads int `json:"origin_loads"`
	PeakLoads   int `json:"peak_loads"`

	Reads int `json:"reads"`
	// Every read is either answered InTime or one of the Errors, which include
	// answers that came too late.
	InTime    int `json:"in_time"`
	Errors    int `json:"errors"`
	SlowReads int `json:"slow_reads"`
	// StaleReads counts the reads that began after an update
	// and got the old price. It is nil where nothing is updated.
	StaleReads *int `json:"stale_reads,omitempty"`

	// ArrivalRate, per second, and Deadline, in milliseconds, are set where
	// reads arrive at their own pace.
	ArrivalRate int     `json:"arrivals_per_second,omitempty"`
	Deadline    float64 `json:"deadline_ms,omitempty"`
	// AnswerRate is the answers in time per second, in the last two thirds of such traffic.
	// Elsewhere it is 0.
	AnswerRate int `json:"answers_per_second"`

	// The latencies are in milliseconds, and include reads that failed.
	P50 float64 `json:"p50_ms"`
	P99 float64 `json:"p99_ms"`
	Max float64 `json:"max_ms"`

	// Timeline is PeakLoads for each Tick of the play.
	Timeline []int `json:"-"`
	// Failures holds when each failed read began, from the start of the play.
	Failures []time.Duration `json:"-"`
	// Outage is when the store or the database was cut off or slowed, if it was.
	Outage Span `json:"-"`
}

// A Span is a stretch of a play, measured from its start.
type Span struct{ From, To time.Duration }

func newRow(s *Scenario, st *stage) Row {
	slices.Sort(st.latencies)
	quick, _ := slices.BinarySearch(st.latencies, SlowRead)
	loads, timeline := st.origin.readMeter()
	row := Row{
		Scenario:    s.Name,
		Strategy:    st.strategy.Name,
		OriginLoads: loads,
		PeakLoads:   slices.Max(timeline),
		Reads:       len(st.latencies),
		InTime:      len(st.latencies) - len(st.failures),
		Errors:      len(st.failures),
		SlowReads:   len(st.latencies) - quick,
		P50:         percentile(st.latencies, 50),
		P99:         percentile(st.latencies, 99),
		Max:         percentile(st.latencies, 100),
		Timeline:    timeline,
		Failures:    st.failures,
		Outage:      st.outage,
	}
	if st.deadline > 0 {
		row.ArrivalRate, row.Deadline = st.clients*readsPerSecond, milliseconds(st.deadline)
		row.AnswerRate = steadyRate(st.answers, s.traffic.span)
	}
	if s.Clients == StaleReads {
		row.StaleReads = new(st.stale)
	}
	return row
}

// steadyRate leaves out the start of the traffic, when even an origin that is about
// to collapse answers in time, and the quiet after it, when a long queue catches up.
func steadyRate(answers []time.Duration, span time.Duration) int {
	from, count := span/3, 0
	for _, at := range answers {
		if from <= at && at < span {
			count++
		}
	}
	return int(time.Duration(count) * time.Second / (span - from))
}

// percentile is by nearest rank, in milliseconds.
func percentile(sorted []time.Duration, percent int) float64 {
	if len(sorted) == 0 {
		return 0
	}
	rank := (len(sorted)*percent + 99) / 100
	return milliseconds(sorted[rank-1])
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// A Measure is one figure of a Row. Less is better, except of InTime.
type Measure struct {
	Name string
	// Unit is empty for a count.
	Unit string
	Of   func(Row) float64
}

// The measures.
var (
	Loads      = &Measure{Name: "queries", Of: func(r Row) float64 { return float64(r.OriginLoads) }}
	Peak       = &Measure{Name: "queries at once", Of: func(r Row) float64 { return float64(r.PeakLoads) }}
	Slowest    = &Measure{Name: "slowest read", Unit: "ms", Of: func(r Row) float64 { return r.Max }}
	SlowReads  = &Measure{Name: "slow reads", Of: func(r Row) float64 { return float64(r.SlowReads) }}
	Errors     = &Measure{Name: "failed reads", Of: func(r Row) float64 { return float64(r.Errors) }}
	InTime     = &Measure{Name: "answered in time", Unit: "%", Of: func(r Row) float64 { return 100 * float64(r.InTime) / float64(max(r.Reads, 1)) }}
	StaleReads = &Measure{Name: "stale reads", Of: func(r Row) float64 { return float64(*r.StaleReads) }}
)
