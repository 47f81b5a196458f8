package loop

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestABurstWakesAtOnceAndThenOnceInEachWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var mu sync.Mutex
		var wokenAt []int64
		batcher := NewBatcher(100*time.Millisecond, func() {
			mu.Lock()
			defer mu.Unlock()
			wokenAt = append(wokenAt, time.Since(began).Milliseconds())
		})
		for _, at := range []time.Duration{0, 10, 20, 90, 150, 500} {
			time.AfterFunc(at*time.Millisecond, batcher.Send)
		}
		<-time.After(time.Second)

		mu.Lock()
		defer mu.Unlock()
		if want := []int64{0, 100, 200, 500}; !slices.Equal(wokenAt, want) {
			t.Errorf("woken at %v ms, want %v", wokenAt, want)
		}
	})
}
