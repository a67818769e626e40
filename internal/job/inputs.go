package job

import (
	"slices"
	"time"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/link"
)

// Inputs sums up the answers that a loader has had from caches.
type Inputs struct {
	// Fitness is the worst among them.
	Fitness flight.Fitness
	// Expiry is that of the first provisional one to expire, or zero if there was none. What the
	// loader builds must not outlast it.
	Expiry time.Time
}

// Use adds an answer to the job's inputs.
func (j *Job) Use(answer Inputs) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.inputs.Fitness = max(j.inputs.Fitness, answer.Fitness)
	if first := j.inputs.Expiry; !answer.Expiry.IsZero() && (first.IsZero() || answer.Expiry.Before(first)) {
		j.inputs.Expiry = answer.Expiry
	}
}

// Inputs returns the sum of the answers so far.
func (j *Job) Inputs() Inputs {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.inputs
}

// ReadLogOnce brings a cache's view of its tag log up to date. Tags are not in a key's record, and
// one read of their log serves the whole load.
func (j *Job) ReadLogOnce(cache *link.Link) {
	j.mu.Lock()
	read := slices.Contains(j.logsRead, cache)
	j.mu.Unlock()
	if read {
		return
	}
	j.Ticket.Pause()
	defer j.Ticket.Resume()
	_ = cache.ReadLog() // if it fails, so does each request until the log has been read
	j.mu.Lock()
	defer j.mu.Unlock()
	j.logsRead = append(j.logsRead, cache)
}

// JustWritten is corral.JustWritten. j may be nil.
func (j *Job) JustWritten() bool {
	if j == nil {
		return false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.asked = true
	return j.justWritten
}

// SetJustWritten makes JustWritten true, and reports whether the loader has been told otherwise.
func (j *Job) SetJustWritten() (misled bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	misled, j.justWritten = j.asked && !j.justWritten, true
	return misled
}
