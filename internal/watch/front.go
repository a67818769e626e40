package watch

import "github.com/corral/corral/store"

// A Front is a layer over a cache of V, such as httpcache, that knows better than the cache what
// its reads and loads were. The layer gives it to the cache in place of its Store, which keeps
// it out of the public API.
type Front[V any] struct {
	store.Store
	// Tally is the cache's, and takes the layer's own requests to the origin too.
	Tally *Tally
	// Recount corrects the cache's counts.
	Recount func(Counts) Counts
	// Describe corrects a load, or returns false if the origin was not asked. loaded and replaced
	// are zero where there was no value. It must not block.
	Describe func(l Load, loaded, replaced V) (Load, bool)
}

// FrontOf returns s if it is a Front, and otherwise one that changes nothing.
func FrontOf[V any](s store.Store) Front[V] {
	if front, ok := s.(Front[V]); ok {
		return front
	}
	return Front[V]{
		Store: s, Tally: new(Tally),
		Recount:  func(c Counts) Counts { return c },
		Describe: func(l Load, _, _ V) (Load, bool) { return l, true },
	}
}
