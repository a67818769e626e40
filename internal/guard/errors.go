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

// A RefusalError is why a load was not started, or was cancelled, to protect the origin.
type RefusalError string

const (
	errBusy       RefusalError = "no room for background loads"
	errQueueFull  RefusalError = "queue is full"
	errWaitedLong RefusalError = "waited too long for a turn"
	errTooLate    RefusalError = "no turn came in time for the caller's deadline"
	errRate       RefusalError = "rate limit reached"
	errBreaker    RefusalError = "circuit breaker is open"
	errHanging    RefusalError = "the origin has stopped answering"
)

func (r RefusalError) Error() string { return payload.ErrOverloaded.Error() + ": " + string(r) }

// Unwrap returns corral.ErrOverloaded.
func (RefusalError) Unwrap() error { return payload.ErrOverloaded }

// Refused reports whether err is a load's own RefusalError. One that is wrapped is that of another
// load, which the loader has passed on.
func Refused(err error) bool {
	_, ok := err.(RefusalError) //nolint:errorlint // see above
	return ok
}

// Unreachable reports whether a loader's error is the network's or a timeout. net.Error alone
// would also match a malformed URL and a missing file, which a bad key can cause.
func Unreachable(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	timeout, ok := errors.AsType[net.Error](err)
	return network || ok && timeout.Timeout() || errors.Is(err, driver.ErrBadConn)
}
