package loop

import (
	"sync"
	"time"
)

// Batcher is for news that comes once for each node, so that a burst of it costs a few passes and not one for each.
// The first news wakes a loop at once. What follows within a window wakes it once more, at the window's end.
type Batcher struct {
	window time.Duration
	wake   func()

	mu sync.Mutex
	// inWindow is true while a window's timer runs, and hasNews once something has come during it.
	inWindow, hasNews bool
}

// NewBatcher returns a Batcher for a function that does not block.
func NewBatcher(window time.Duration, wake func()) *Batcher {
	return &Batcher{window: window, wake: wake}
}

// Send never blocks.
func (b *Batcher) Send() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.inWindow {
		b.hasNews = true
		return
	}
	b.wakeAndOpenWindow()
}

func (b *Batcher) wakeAndOpenWindow() {
	b.inWindow, b.hasNews = true, false
	b.wake()
	time.AfterFunc(b.window, b.closeWindow)
}

func (b *Batcher) closeWindow() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inWindow = false
	if b.hasNews {
		b.wakeAndOpenWindow()
	}
}
