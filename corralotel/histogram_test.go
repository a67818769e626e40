package corralotel_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/corral/corral"
	"github.com/corral/corral/corralotel"
)

func timingObserver(t *testing.T, traces trace.TracerProvider) (corral.Observer, *sdkmetric.ManualReader) {
	reader := sdkmetric.NewManualReader()
	observer, err := corralotel.NewTimingObserver(traces, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	if err != nil {
		t.Fatal(err)
	}
	return observer, reader
}

func describe(attributes attribute.Set, seconds float64) string {
	shared, _ := attributes.Filter(func(kv attribute.KeyValue) bool { return kv.Key != "corral.keys" })
	return fmt.Sprintf("%s %vs", shared.Encoded(attribute.DefaultEncoder()), seconds)
}

// measurements describes the one measurement of each histogram.
func measurements(t *testing.T, reader *sdkmetric.ManualReader) map[string]string {
	var collected metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	byName := map[string]string{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		point := m.Data.(metricdata.Histogram[float64]).DataPoints[0]
		if m.Unit != "s" || point.Count != 1 || point.Bounds[0] != 0.0001 {
			t.Errorf("%s has the unit %q, %d measurements and the bounds %v", m.Name, m.Unit, point.Count, point.Bounds)
		}
		byName[m.Name] = describe(point.Attributes, point.Sum)
	}
	return byName
}

func TestSpansAndHistogramsAgree(t *testing.T) {
	const fine = "cache=product 2s"
	for name, test := range map[string]struct {
		loadError          error
		timeout, patience  time.Duration
		wantLoad, wantWait string
	}{
		"value":      {nil, time.Hour, time.Hour, fine, fine},
		"absent":     {corral.ErrNotFound, time.Hour, time.Hour, fine, fine},
		"broken":     {errors.New("no route"), time.Hour, time.Hour, "cache=product,error.type=_OTHER 2s", fine},
		"overloaded": {fmt.Errorf("brands: %w", corral.ErrOverloaded), time.Hour, time.Hour, "cache=product,error.type=overloaded 2s", fine},
		"closed":     {corral.ErrClosed, time.Hour, time.Hour, "cache=product,error.type=closed 2s", fine},
		"canceled":   {fmt.Errorf("the caller left: %w", context.Canceled), time.Hour, time.Hour, "cache=product,error.type=canceled 2s", fine},
		"slow":       {nil, time.Second, time.Hour, "cache=product,error.type=timeout 1s", "cache=product 1s"},
		"impatient":  {nil, time.Hour, time.Second, fine, "cache=product,error.type=timeout 1s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				recorder := tracetest.NewSpanRecorder()
				observer, reader := timingObserver(t, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))
				cache, err := corral.New(corral.Config[int, int]{
					Name: "product", TTL: time.Hour, Timeout: test.timeout, Observer: observer,
					Load: func(context.Context, int) (int, error) {
						time.Sleep(2 * time.Second)
						return 1, test.loadError
					},
				})
				if err != nil {
					t.Fatal(err)
				}
				defer cache.Close()
				ctx, cancel := context.WithTimeout(t.Context(), test.patience)
				defer cancel()
				cache.Get(ctx, 1)
				time.Sleep(time.Minute)

				want := map[string]string{"corral.load.duration": test.wantLoad, "corral.wait.duration": test.wantWait}
				if got := measurements(t, reader); !maps.Equal(got, want) {
					t.Errorf("histograms: got %v, want %v", got, want)
				}
				spans := map[string]string{}
				for _, span := range recorder.Ended() {
					spans[span.Name()+".duration"] = describe(attribute.NewSet(span.Attributes()...), span.EndTime().Sub(span.StartTime()).Seconds())
				}
				if !maps.Equal(spans, want) {
					t.Errorf("spans: got %v, want %v", spans, want)
				}
			})
		})
	}
}

func TestHistogramsAddNoAllocation(t *testing.T) {
	allocations := func(observer corral.Observer) float64 {
		return testing.AllocsPerRun(100, func() {
			_, end := observer.StartLoad(t.Context(), "product", 1, false)
			end(nil)
			observer.StartWait(t.Context(), "product", 1)(nil)
		})
	}
	timing, _ := timingObserver(t, noop.NewTracerProvider())
	with := allocations(timing)
	without := allocations(corralotel.NewObserver(noop.NewTracerProvider()))
	if with != without {
		t.Errorf("%v allocations with histograms, %v without", with, without)
	}
}
