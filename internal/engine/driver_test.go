package engine

import (
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/corral/corral/internal/replay"
)

// A deepTask uses about as much stack as a load does before it calls the loader.
type deepTask struct{ stackMoved chan<- bool }

func (t deepTask) perform() {
	var local byte
	before := uintptr(unsafe.Pointer(&local))
	descend()
	t.stackMoved <- uintptr(unsafe.Pointer(&local)) != before
}

//go:noinline
func descend() {
	var frame [4 << 10]byte
	occupy(frame[:])
}

func TestADriverGrowsItsStackBeforeItsTasks(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection may shrink the stack
	e := &Engine[int, int]{script: replay.Of(nil)}
	stackMoved := make(chan bool)
	go e.newDriver().run(deepTask{stackMoved})
	if <-stackMoved {
		t.Error("the stack was moved in the middle of a task")
	}
}
