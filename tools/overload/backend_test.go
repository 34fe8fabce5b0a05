package overload

import (
	"context"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackendServesInOrderWithTheWorkersItHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &backend{workers: 2, garbled: map[string]bool{}}
		began, ended := time.Now(), make([]time.Duration, 7)
		var calls sync.WaitGroup
		for i := range ended {
			patience := time.Minute
			if i == 4 {
				patience = 10 * ms
			}
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				b.ServeHTTP(nil, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
				ended[i] = time.Since(began) / ms
			})
			synctest.Wait()
		}
		time.Sleep(60 * ms)
		b.setWorkers(1)
		calls.Wait()
		if want := []time.Duration{50, 50, 100, 100, 10, 150, 200}; !slices.Equal(ended, want) {
			t.Errorf("calls ended after %d ms, want %d", ended, want)
		}
		var r Result
		if b.report(&r); math.Abs(r.WorkerRate-20) > 1e-9 || r.Stalled() {
			t.Errorf("a worker serves %v a second, and %v", r.WorkerRate, r.Noise)
		}
	})
}

func TestALateGeneratorIsAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for late, want := range map[time.Duration]bool{0: false, 60 * ms: true} {
			lag, err := offer(t.Context(), time.Now().Add(-late), steady(Light, 10, Span{0, time.Second}, 0), func(int, *Call) {})
			if err != nil || (Noise{Lag: lag}).Stalled() != want {
				t.Errorf("%v late: lag %v, %v", late, lag, err)
			}
		}
	})
}

func TestScheduleOffersThreeTimesTheCapacity(t *testing.T) {
	calls := overloadSchedule()
	heavy := pick(calls, sent, Heavy.made).rate(Span{Surge.From, Halved.To})
	light := pick(calls, sent, Light.made).rate(Whole)
	if math.Abs(heavy-1200) > 24 || math.Abs(light-20) > 2 || !slices.Equal(calls, overloadSchedule()) {
		t.Errorf("heavy clients offer %v a second and light ones %v, or not the same each time", heavy, light)
	}
}
