package server

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestAChoreGoesOnAfterAPanicOrAnError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var logged strings.Builder
	turns := 0
	chore{failure: "cannot sweep", every: time.Nanosecond, turn: func(context.Context) error {
		turns++
		switch turns {
		case 1:
			panic("a bug")
		case 2:
			return errors.New("a full disk")
		}
		cancel()
		return nil
	}}.repeat(ctx, slog.New(slog.NewTextHandler(&logged, nil)))

	if turns != 3 {
		t.Errorf("the chore had %d turns, want 3", turns)
	}
	for _, want := range []string{"internal error: a bug", "background_test.go", "a full disk"} {
		if !strings.Contains(logged.String(), want) {
			t.Errorf("the log lacks %q:\n%s", want, &logged)
		}
	}
}
