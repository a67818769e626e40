package job

import (
	"errors"
	"sync"
	"sync/atomic"
)

// ErrCycle fails a wait that would never end.
var ErrCycle = errors.New("corral: load cycle: a loader is waiting for a key whose load is waiting for it")

// waits guards the awaits of every job. All caches share it, since a cycle may pass through
// several. Only reads that are made by loaders take it.
var waits sync.Mutex

// Await records that j's loader is waiting for a key. load holds that key's load whenever it has
// one. Await returns ErrCycle if that load is waiting for j, and otherwise lends it a slot.
// Either way, StopAwaiting must follow.
func (j *Job) Await(load *atomic.Pointer[Job]) error {
	waits.Lock()
	defer waits.Unlock()
	if j.awaits == nil {
		j.awaits = map[*atomic.Pointer[Job]]int{}
	}
	j.awaits[load]++
	other := load.Load()
	if other.reaches(j, map[*Job]bool{}) {
		return ErrCycle
	} else if other != nil {
		j.LendTo(other)
	}
	return nil
}

// StopAwaiting undoes an Await.
func (j *Job) StopAwaiting(load *atomic.Pointer[Job]) {
	waits.Lock()
	defer waits.Unlock()
	if j.awaits[load]--; j.awaits[load] == 0 {
		delete(j.awaits, load)
	}
}

// LendTo offers other, which j is waiting for, the slot of the nearest of j and the loads waiting
// for j that has one at other's origin. A chain of loads may pass through other origins and come
// back. j may be nil.
func (j *Job) LendTo(other *Job) {
	for ; j != nil; j = j.Parent {
		if j.Ticket.Guard() == other.Ticket.Guard() {
			j.Ticket.Lend(&other.Ticket)
			return
		}
	}
}

// reaches reports whether j, which may be nil, is target or is waiting for it.
func (j *Job) reaches(target *Job, seen map[*Job]bool) bool {
	if j == nil || j == target || seen[j] {
		return j == target
	}
	seen[j] = true
	for next := range j.awaits {
		if next.Load().reaches(target, seen) {
			return true
		}
	}
	return false
}
