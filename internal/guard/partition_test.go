package guard_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/corral/corral/internal/guard"
)

func TestOnlyANewPartitionDisplacesOthersAndOnlyIdleOnes(t *testing.T) {
	withOrigin(t, guard.Limits{MaxLoads: 4}, func(o *origin) {
		all := guard.NewPartitions[int, int](o.guard, strconv.Itoa, nil)
		busy, idle := all.Of(0), all.Of(1)
		for key := range 16 {
			all.Of(key)
		}
		if all.Of(16) != all.Of(17) || all.Of(1) != idle {
			o.Error("past 16 partitions, the rest must count as one, and the first keep their places")
		}
		<-time.After(time.Minute)
		all.Of(0)
		if all.Of(16) == all.Of(17) || all.Of(0) != busy || all.Of(1) == idle {
			o.Error("new partitions must displace the idle ones, and no others")
		}
	})
}
