package fleet

import (
	"context"
	"errors"
	"testing"
)

func TestAWaitEndsWithTheControllersInstance(t *testing.T) {
	b := newBench(t)
	ctx, stop := b.whileControllerLives(t.Context())
	defer stop()
	b.provider.Crash(b.controllerID, 137)
	<-ctx.Done()
	if cause := context.Cause(ctx); !errors.Is(cause, errControllerDied) {
		t.Errorf("the wait ended with %v", cause)
	}
}
