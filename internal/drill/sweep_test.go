package drill

import (
	"testing"
	"testing/synctest"
)

func TestOnlyCorralKeepsAnsweringPastCapacity(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := open(t, Options{Nodes: 4, Clients: 1})
		defer closeDrill(t, d)
		curves, err := d.Sweep(t.Context(), []int{40, 400}, []*Strategy{none, defaults}, func() {})
		if err != nil || len(curves) != 2 {
			t.Fatalf("%d curves: %v", len(curves), err)
		}
		for _, c := range curves {
			light, heavy := c.Rows[0], c.Rows[1]
			if light.ArrivalRate != 40 || light.AnswerRate < 35 || light.AnswerRate > 45 {
				t.Errorf("%s answers %d of %d reads a second", c.Strategy.Name, light.AnswerRate, light.ArrivalRate)
			}
			least, most := 0, Capacity/2
			if c.Strategy.Corral {
				least, most = Capacity*85/100, Capacity*105/100
			}
			if heavy.AnswerRate < least || heavy.AnswerRate > most {
				t.Errorf("overloaded, %s answers %d reads a second, want %d to %d", c.Strategy.Name, heavy.AnswerRate, least, most)
			}
		}
	})
}
