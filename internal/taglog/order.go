package taglog

import (
	"time"

	"github.com/corral/corral/store"
)

// An operator's orders travel in the tag log, which every node reads before its first load and
// whenever it changes. An order is a tag that no value has, since a value's have the top bit set.
// So releases that know nothing of orders ignore them. From the top, its bits are:
//
//	0100  mode[4]  max loads[32]  duration, in tenths of a second[24]
const (
	orderPrefix = 4
	orderUnit   = time.Second / 10

	// LongestOrder and MostLoads bound an Order's fields. Stores keep an order's mark that long.
	LongestOrder = 24 * time.Hour
	MostLoads    = 1_000_000
)

// A Mode is how a cache treats its values.
type Mode uint8

// The modes. 0 is none: such a tag only makes nodes read the log.
const (
	Normal Mode = iota + 1
	Off         // every read loads
	Hold        // no value is loaded again
)

func (m Mode) String() string { return [...]string{Normal: "normal", Off: "off", Hold: "hold"}[m] }

// An Order sets a mode for a while. The latest replaces all others.
type Order struct {
	Mode Mode
	// MaxLoads, if set, is the most loads that the fleet runs at once.
	MaxLoads int
	// Ends is on this node's monotonic clock, so an order lapses without the store.
	Ends time.Time
}

// Left returns how long o has to run, or 0 if it has ended, asks for nothing or is nil.
func (o *Order) Left() time.Duration {
	if o == nil || o.Mode == Normal && o.MaxLoads == 0 {
		return 0
	}
	return max(time.Until(o.Ends), 0)
}

// OrderTag returns the tag that gives an order for a time.
func OrderTag(mode Mode, maxLoads int, duration time.Duration) uint64 {
	return orderPrefix<<60 | uint64(mode)<<56 | uint64(maxLoads)<<24 | uint64((duration+orderUnit-1)/orderUnit)
}

// isOrder also holds for the bucket into which old orders are folded.
func isOrder(tag uint64) bool { return tag>>60 == orderPrefix || tag>>8 == orderPrefix }

// Order returns the latest order, which may have ended, or nil.
func (v *View) Order() *Order { return v.order.Load() }

// Orders gets a value when Order has changed.
func (v *View) Orders() <-chan struct{} { return v.ordered }

func (v *View) obey(m store.Mark) {
	mode := Mode(m.Tag >> 56 & 0xf)
	if mode < Normal || mode > Hold || m.Seq < v.orderSeq {
		return
	}
	duration := time.Duration(m.Tag&(1<<24-1)) * orderUnit
	v.orderSeq = m.Seq
	v.order.Store(&Order{Mode: mode, MaxLoads: int(uint32(m.Tag >> 24)), Ends: time.Now().Add(duration - m.Age)})
	select {
	case v.ordered <- struct{}{}:
	default:
	}
}
