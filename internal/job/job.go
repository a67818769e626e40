// Package job is one call of a loader, as the loader sees it and as do the caches that it reads.
// It knows nothing of keys and values, so that caches of different types can share it.
//
//	job.go      the loader's context, and its end
//	inputs.go   what the loader has read, which bounds how its value is kept
//	waits.go    the loads that it is waiting for
//	own.go      the loader of one GetOrLoad
package job

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/guard"
	"github.com/corral/corral/internal/link"
)

// A Job is a load, and from Start on is also its loader's context. The exported fields are set
// before it is shared.
type Job struct {
	Ticket guard.Ticket
	// Parent is the load whose loader was waiting for this one when it was planned, if any.
	Parent *Job
	// CallerDeadline is set for a load that goes round a slow store, whose own reads do so too.
	CallerDeadline time.Time

	values   context.Context
	deadline time.Time
	timeout  atomic.Pointer[time.Timer]
	awaits   map[*atomic.Pointer[Job]]int // see waits.go

	mu sync.Mutex
	// timed is made only if the loader watches for its end, since its timer is costly.
	timed     context.Context
	stop      context.CancelFunc
	cancelled bool
	cause     error
	inputs    Inputs
	// justWritten is the answer of JustWritten, and asked means that the loader has wanted it.
	justWritten, asked bool
	logsRead           []*link.Link
}

// running lets a hit skip searching its context while no loader is running.
var running atomic.Int64

type contextKey struct{}

// Of returns the innermost job whose loader has ctx, or nil.
func Of(ctx context.Context) *Job {
	if running.Load() == 0 {
		return nil
	}
	j, _ := ctx.Value(contextKey{}).(*Job)
	return j
}

// Start makes j a context that has these values and ends at deadline. values must never end.
func (j *Job) Start(values context.Context, deadline time.Time) {
	j.values, j.deadline = values, deadline
	running.Add(1)
}

// AbandonAfter calls abandon, on a goroutine of its own, unless Returned comes within timeout.
func (j *Job) AbandonAfter(timeout time.Duration, abandon func()) {
	j.timeout.Store(time.AfterFunc(timeout, abandon))
}

// AbandonNow ends the timeout of AbandonAfter, if that has been called. j may be nil.
func (j *Job) AbandonNow() {
	if j != nil && j.timeout.Load() != nil {
		j.timeout.Load().Reset(0)
	}
}

// Returned must follow Start and AbandonAfter, once the loader is done.
func (j *Job) Returned() {
	j.timeout.Load().Stop()
	running.Add(-1)
}

// Cancel ends the loader's context. The guard gives a cause, which Cause then returns.
func (j *Job) Cancel(cause error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.cancelled, j.cause = true, cause
	// At the deadline the context's own timer ends it, with the right error.
	if j.stop != nil && time.Now().Before(j.deadline) {
		j.stop()
	}
}

// Cause returns why the guard has cancelled the job, or nil.
func (j *Job) Cause() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.cause
}

// Deadline implements context.Context.
func (j *Job) Deadline() (time.Time, bool) { return j.deadline, true }

// Done implements context.Context.
func (j *Job) Done() <-chan struct{} { return j.watched().Done() }

// Err implements context.Context.
func (j *Job) Err() error { return j.watched().Err() }

// Value implements context.Context.
func (j *Job) Value(key any) any {
	if key == (contextKey{}) {
		return j
	}
	return j.watched().Value(key)
}

func (j *Job) watched() context.Context {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.timed == nil {
		j.timed, j.stop = context.WithDeadline(j.values, j.deadline)
		if j.cancelled {
			j.stop()
		}
	}
	return j.timed
}
