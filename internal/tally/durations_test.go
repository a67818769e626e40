package tally

import (
	"testing"
	"time"
)

func TestADurationCountsInEveryBucketThatHoldsIt(t *testing.T) {
	var h Durations
	for _, d := range []time.Duration{Bounds[0], Bounds[0] + 1, time.Hour} {
		h.Add(d)
	}
	count, sum, buckets := h.Read()
	if count != 3 || sum != 2*Bounds[0]+1+time.Hour {
		t.Errorf("got %d durations, of %v in all", count, sum)
	}
	if last := len(Bounds); buckets[0] != 1 || buckets[1] != 2 || buckets[last-1] != 2 || buckets[last] != 3 {
		t.Errorf("got the buckets %v", buckets)
	}
}
