package payload

import (
	"database/sql"
	"errors"
)

// ErrNotFound is corral.ErrNotFound.
var ErrNotFound error = notFoundError{}

// notFoundError is ErrNotFound, or one of Config.NotFound in its role.
type notFoundError struct{ sentinel error }

func (e notFoundError) Error() string {
	if e.sentinel == nil {
		return "corral: not found"
	}
	return e.sentinel.Error()
}

func (e notFoundError) Unwrap() error { return e.sentinel }

func (notFoundError) Is(target error) bool {
	return target == notFoundError{} || target == sql.ErrNoRows
}

// Absences are the ways in which a cache's origin says that it has no value. Each is
// the Terms that all such copies share. The first serves when no way is named.
type Absences []*Terms

// NewAbsences returns the Absences of a cache with this Config.NotFound.
func NewAbsences(sentinels []error) (all Absences) {
	for _, sentinel := range sentinels {
		all = append(all, &Terms{Absent: true, Err: &notFoundError{sentinel}})
	}
	return append(all, &Terms{Absent: true, Err: ErrNotFound})
}

// Of returns the absence that a loader's error stands for, or nil. For a nil error
// it returns that of a key which a batch has left out.
func (all Absences) Of(err error) *Terms {
	last := len(all) - 1
	if err == nil {
		return all[0]
	}
	for _, a := range all[:last] {
		if errors.Is(err, errors.Unwrap(a.Err)) {
			return a
		}
	}
	if errors.Is(err, sql.ErrNoRows) { // which ErrNotFound matches too
		return all[last]
	}
	return nil
}

// Name returns what is stored in place of a value for one of the absences. An error's text is
// the only name that it has on every node.
func (all Absences) Name(absence *Terms) []byte {
	if len(all) == 1 {
		return nil
	}
	return []byte(absence.Err.Error())
}

// Named returns the absence that another node has stored.
func (all Absences) Named(text []byte) *Terms {
	for _, a := range all {
		if a.Err.Error() == string(text) {
			return a
		}
	}
	return all[0]
}
