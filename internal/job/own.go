package job

import (
	"context"

	"github.com/corral/corral/internal/guard"
)

// An OwnLoader is the loader of one GetOrLoad, lent to the key's flight for the
// duration of that call.
type OwnLoader[V any] struct {
	// caller may be read only while the loader has the token from idle.
	caller context.Context
	load   func(context.Context) (V, error)
	// idle holds a token while the loader may be started.
	idle    chan struct{}
	revoked bool // owned by the caller
	// left ends when the caller wants to return. Deriving the loader's context from
	// the caller's would leave a goroutine watching that for a moment too long.
	left  context.Context
	leave context.CancelFunc
}

// NewOwnLoader returns load, to be run with the values of caller. Revoke must follow.
func NewOwnLoader[V any](caller context.Context, load func(context.Context) (V, error)) *OwnLoader[V] {
	o := &OwnLoader[V]{caller: caller, load: load, idle: make(chan struct{}, 1)}
	o.left, o.leave = context.WithCancel(context.Background())
	o.idle <- struct{}{}
	return o
}

// Run calls the loader, or returns guard.ErrUnwanted if its caller has left.
func (o *OwnLoader[V]) Run(ctx context.Context) (value V, err error) {
	select {
	case <-o.idle:
		defer func() { o.idle <- struct{}{} }()
	default:
		return value, guard.ErrUnwanted
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.left, cancel)()
	if value, err = o.load(withValuesOf{ctx, o.caller}); err != nil && o.caller.Err() != nil {
		err = guard.ErrUnwanted
	}
	return value, err
}

// withValuesOf is a load's context with the caller's values beneath its own.
type withValuesOf struct {
	context.Context
	caller context.Context
}

func (c withValuesOf) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.caller.Value(key)
}

// Revoke waits for the loader if it is running, and keeps it from starting. It
// cancels the loader only if the caller's context has ended.
func (o *OwnLoader[V]) Revoke() {
	if o.revoked {
		return
	}
	select {
	case <-o.idle:
	case <-o.caller.Done():
		o.leave()
		<-o.idle
	}
}

// RevokeIfIdle is Revoke unless the loader is running, and reports whether it is revoked.
func (o *OwnLoader[V]) RevokeIfIdle() bool {
	select {
	case <-o.idle:
		o.revoked = true
	default:
	}
	return o.revoked
}
