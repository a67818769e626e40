package upkeep

import (
	"bytes"
	"reflect"

	"github.com/corral/corral/internal/codec"
	"github.com/corral/corral/internal/local"
	"github.com/corral/corral/internal/values"
)

// comparer returns a function that reports whether two copies hold the same answer. Either may
// have been through the store, which keeps less than reflect.DeepEqual sees, such as a time's
// monotonic reading. So unequal values are compared again as the codec would leave them.
func comparer[K comparable, V any](via values.Codec[V]) func(a, b *local.Copy[K, V]) bool {
	if via == nil {
		if standard, err := codec.New[V](values.MaxBytes); err == nil {
			via = standard
		}
	}
	return func(a, b *local.Copy[K, V]) bool {
		if a.Terms.Absent || b.Terms.Absent {
			return a.Terms.Absent == b.Terms.Absent
		}
		return reflect.DeepEqual(a.Value, b.Value) || via != nil && sameStored(via, a.Value, b.Value)
	}
}

func sameStored[V any](via values.Codec[V], a, b V) bool {
	encodedA, errA := via.Encode(a)
	encodedB, errB := via.Encode(b)
	if errA != nil || errB != nil {
		return false
	}
	if bytes.Equal(encodedA, encodedB) {
		return true
	}
	a, errA = via.Decode(encodedA) // a map is written in any order
	b, errB = via.Decode(encodedB)
	return errA == nil && errB == nil && reflect.DeepEqual(a, b)
}
