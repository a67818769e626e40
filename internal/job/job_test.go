package job

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/guard"
)

// started returns a job whose loader has a second, and runs until the test ends.
func started(t *testing.T) *Job {
	j := new(Job)
	j.Ticket.Init(guard.New(guard.Limits{FirstLoads: 1, MaxLoads: 1}).NewClient(nil), j)
	j.Start(context.Background(), time.Now().Add(time.Second))
	j.AbandonAfter(time.Second, func() { j.Cancel(nil) })
	t.Cleanup(func() { j.Returned(); j.Cancel(nil) })
	return j
}

func TestAJobEndsWithTheRightError(t *testing.T) {
	for _, watchedFirst := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			cancelled, late := started(t), started(t)
			if watchedFirst && (cancelled.Err() != nil || late.Err() != nil) {
				t.Fatal("a job has ended at its start")
			}
			cancelled.Cancel(guard.ErrUnwanted)
			if !errors.Is(cancelled.Err(), context.Canceled) || !errors.Is(cancelled.Cause(), guard.ErrUnwanted) {
				t.Errorf("a cancelled job has the error %v and the cause %v", cancelled.Err(), cancelled.Cause())
			}
			<-time.After(time.Second)
			synctest.Wait()
			if <-late.Done(); !errors.Is(late.Err(), context.DeadlineExceeded) {
				t.Errorf("a late job has the error %v", late.Err())
			}
		})
	}
}

func TestALoadersContextsLeadToItsJob(t *testing.T) {
	j := started(t)
	derived, cancel := context.WithCancel(j)
	defer cancel()
	if Of(derived) != j || Of(t.Context()) != nil {
		t.Errorf("got %p for the loader and %p for another caller, want %p and none", Of(derived), Of(t.Context()), j)
	}
}

func TestInputsKeepTheWorstFitnessAndTheFirstExpiry(t *testing.T) {
	var j Job
	soon := time.Now()
	for _, answer := range []Inputs{{Expiry: soon.Add(1)}, {flight.Stale, soon}, {flight.LocalOnly, soon.Add(2)}, {}} {
		j.Use(answer)
	}
	if got, want := j.Inputs(), (Inputs{flight.Stale, soon}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyALoaderThatHeardOtherwiseWasMisled(t *testing.T) {
	var asked, silent Job
	if asked.JustWritten() || !asked.SetJustWritten() || !asked.JustWritten() || asked.SetJustWritten() {
		t.Error("a loader that asked too soon must be misled once, and then be told")
	}
	if silent.SetJustWritten() {
		t.Error("a loader that never asked was misled")
	}
}

func TestTheWaitThatClosesACycleFails(t *testing.T) {
	var loads [3]atomic.Pointer[Job]
	for i := range loads {
		loads[i].Store(started(t))
	}
	await := func(waiter, key int) error { return loads[waiter].Load().Await(&loads[key]) }
	if err := errors.Join(await(0, 1), await(1, 2)); err != nil {
		t.Fatal(err)
	}
	if err := await(2, 0); !errors.Is(err, ErrCycle) {
		t.Errorf("closing the cycle gave %v", err)
	}
	loads[2].Load().StopAwaiting(&loads[0])
	loads[1].Load().StopAwaiting(&loads[2])
	if err := await(2, 0); err != nil {
		t.Errorf("with the chain broken, got %v", err)
	}
}
