package report

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"

	"github.com/corral/corral/internal/drill"
)

func TestASweepShowsAnswersAgainstLoad(t *testing.T) {
	curve := func(strategy *drill.Strategy, overloaded int) drill.Curve {
		return drill.Curve{Strategy: strategy, Rows: []drill.Row{
			{ArrivalRate: 100, AnswerRate: 100, Deadline: 1000}, {ArrivalRate: 400, AnswerRate: overloaded, Deadline: 1000},
		}}
	}
	sweep := Sweep{curve(&drill.Strategy{Name: "none"}, 0), curve(&drill.Strategy{Name: "corral", Corral: true}, drill.Capacity)}

	var picture strings.Builder
	if err := sweep.WriteSVG(&picture); err != nil {
		t.Fatal(err)
	}
	type polyline struct {
		Points string `xml:"points,attr"`
	}
	var parsed struct {
		Lines []polyline `xml:"g>g>g>polyline"`
	}
	want := []polyline{{"0,180 140,120 560,180"}, {"0,180 140,120 560,30"}}
	if err := xml.Unmarshal([]byte(picture.String()), &parsed); err != nil || !slices.Equal(parsed.Lines, want) {
		t.Errorf("the curves are %v, want %v: %v", parsed.Lines, want, err)
	}
	if capacityLine := `"M0 30h560" stroke="currentColor" stroke-dasharray`; !strings.Contains(picture.String(), capacityLine) {
		t.Errorf("the capacity is not level with the curve that reaches it:\n%s", &picture)
	}

	if got := strings.Join(strings.Fields(Terminal{}.Sweep(sweep)), " "); !strings.HasSuffix(got, "a second 100 400 none 100 0 corral 100 250") {
		t.Errorf("the table is %q", got)
	}
}
