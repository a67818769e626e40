package engine

import (
	"cmp"
	"slices"

	"github.com/corral/corral/internal/flight"
	"github.com/corral/corral/internal/guard"
	"github.com/corral/corral/internal/job"
)

// maxAbandoned is how many of a key's loads may outlive their Timeout.
const maxAbandoned = 2

const errAbandoned guard.RefusalError = "earlier loads of the key have outlasted Timeout and are still running"

// planLocked adds f to a batch among the driver's tasks, or adds a load for it.
func (d *driver[K, V]) planLocked(f *keyFlight[K, V], out *flight.Effects, bypass bool) {
	e, want := d.engine, plan[K, V]{bypass: bypass, half: f.half, partition: f.partition}
	// The load is made for the first caller who has a loader.
	var initiator *flight.Waiter
	var initiatorCall *call[K, V]
	handover, witness := f.trigger, bypass && out.Witness
	if i := slices.IndexFunc(f.Waiters(), func(w *flight.Waiter) bool { return w.CanLoad }); i >= 0 && !witness {
		initiator = f.Waiters()[i]
		initiatorCall = e.callOf(initiator)
		// A caller's own loader cannot run twice at once, and the bypass has it.
		handover = initiatorCall.handover
		if f.bypass == nil || !e.Flights.HasLoader {
			want.own = initiatorCall.own
		}
	}
	mayHang := f.shard.abandoned[f.id]
	if f.bypass != nil || f.load.Load() != nil {
		mayHang++
	}
	if mayHang >= maxAbandoned {
		want.refusal = errAbandoned
	}
	if e.Context != nil {
		want.callerValues = handover
	}

	want.batch = e.LoadMany != nil && !out.Alone && !witness
	l := batchAmong(d.tasks, want)
	if l == nil {
		l = &load[K, V]{plan: want, driver: d, background: true, handover: cmp.Or(handover, noHandover)}
		l.keys = l.oneKey[:0]
		l.Ticket.Init(f.partition.Client, &l.Job)
		d.tasks = append(d.tasks, l)
	}
	if l.initiator == nil && initiator != nil {
		l.initiator, l.handover, l.Parent = initiatorCall, handover, initiatorCall.parent
		if bypass {
			l.CallerDeadline = initiatorCall.deadline
		}
	}
	l.keys = append(l.keys, loadKey[K, V]{flight: f, initiator: initiator, id: out.Token, placeholder: f.placeholder})

	switch {
	case witness:
		l.Ticket.Serve(guard.Witness)
	case !bypass && out.IsRefresh && l.own == nil:
		l.Ticket.Serve(guard.Refresh)
	}
	if bypass {
		f.bypass = &l.Job
	} else {
		f.load.Store(&l.Job)
	}
	for _, w := range f.Waiters() {
		cl := e.callOf(w)
		l.background = l.background && w.Purpose != flight.Reading
		f.enlistLocked(cl, &l.Job, 0)
		cl.parent.LendTo(&l.Job)
	}
}

// A plan is what the keys of one load must agree on.
type plan[K comparable, V any] struct {
	batch, bypass bool
	partition     *guard.Partition[K, *handover]
	half          *flight.Result
	// callerValues is set if the loader sees a caller's values, so that callers cannot share a batch.
	callerValues *handover
	own          *job.OwnLoader[V]
	refusal      error
}

func batchAmong[K comparable, V any](tasks []task, want plan[K, V]) *load[K, V] {
	for i := 0; want.batch && i < len(tasks); i++ {
		if l, ok := tasks[i].(*load[K, V]); ok && l.plan == want {
			return l
		}
	}
	return nil
}
