package engine

import (
	"context"
)

// A handover is all that a shared load may know of the call that caused it. It is made on
// the caller's goroutine, since the caller's context may be reused once the call returns.
type handover struct{ values context.Context }

// noHandover is the handover of a cache that asks for none.
var noHandover = &handover{context.Background()}

// A carrier is an Observer that needs something of the caller's context.
type carrier interface {
	Carry(caller, load context.Context) context.Context
}

// handOver makes r's handover when it is first needed, so that a read from a copy costs
// nothing and all of one call's loads may share a batch.
func (e *Engine[K, V]) handOver(caller context.Context, r *Request[V]) *handover {
	if r.handover != nil {
		return r.handover
	}
	r.handover = noHandover
	if e.Context != nil {
		r.handover = &handover{context.WithoutCancel(e.Context(caller))}
	}
	if carrier, ok := e.Observer.(carrier); ok {
		r.handover = &handover{context.WithoutCancel(carrier.Carry(caller, r.handover.values))}
	}
	return r.handover
}
