package guard

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"

	"github.com/corral/corral/internal/payload"
)

// ErrUnwanted ends a load for which nobody waits any more. It is no failure of the key.
var ErrUnwanted = fmt.Errorf("corral: nobody is waiting for the load: %w", context.Canceled)

// A Refusal is why a load was not started, or was cancelled, to protect the origin.
type Refusal string

const (
	errBusy       Refusal = "no room for background loads"
	errQueueFull  Refusal = "queue is full"
	errWaitedLong Refusal = "waited too long for a turn"
	errTooLate    Refusal = "no turn came in time for the caller's deadline"
	errRate       Refusal = "rate limit reached"
	errBreaker    Refusal = "circuit breaker is open"
	errHanging    Refusal = "the origin has stopped answering"
)

func (r Refusal) Error() string { return payload.ErrOverloaded.Error() + ": " + string(r) }

// Unwrap returns corral.ErrOverloaded.
func (Refusal) Unwrap() error { return payload.ErrOverloaded }

// Refused reports whether err is a load's own Refusal. One that is wrapped is that of another
// load, which the loader has passed on.
func Refused(err error) bool {
	_, ok := err.(Refusal) //nolint:errorlint // see above
	return ok
}

// Unreachable reports whether a loader's error is the network's or a timeout. net.Error alone
// would also match a malformed URL and a missing file, which a bad key can cause.
func Unreachable(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	timeout, ok := errors.AsType[net.Error](err)
	return network || ok && timeout.Timeout() || errors.Is(err, driver.ErrBadConn)
}
