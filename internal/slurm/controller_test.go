package slurm

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// freshMachine is a controller's instance to which nothing has been applied.
type freshMachine struct{ removed []string }

func (*freshMachine) Run(context.Context, []string, io.Writer, io.Writer) (int, error) {
	return 0, nil
}

func (m *freshMachine) Write(_ context.Context, files ...link.File) error {
	for _, file := range files {
		if file.Absent {
			m.removed = append(m.removed, file.Path)
		}
	}
	return nil
}
func (*freshMachine) Keep(context.Context, link.Daemon) error           { return nil }
func (*freshMachine) Do(context.Context, link.Request, io.Writer) error { return nil }

func TestNewControllerWithoutAccountingForgetsThatTheLastHadIt(t *testing.T) {
	var machine freshMachine
	err := NewController(&machine).Apply(t.Context(), Config{}, []byte("key"))
	if err != nil || !slices.Equal(machine.removed, []string{joinedPath}) {
		t.Fatalf("got %v after removing %q", err, machine.removed)
	}
}

// deadMachine is an instance whose agent never connects again.
type deadMachine struct{ freshMachine }

func (*deadMachine) Run(ctx context.Context, _ []string, _, _ io.Writer) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

func TestTheWaitForSlurmctldEndsWithItsInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errEnded := errors.New("the instance has ended")
		ctx, end := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { end(errEnded) })
		began := time.Now()
		err := NewController(new(deadMachine)).Apply(ctx, Config{}, []byte("key"))
		if waited := time.Since(began); !errors.Is(err, errEnded) || waited != time.Second {
			t.Fatalf("got %v after %s, want the instance's end after 1s", err, waited)
		}
	})
}

// muteMachine is an instance whose slurmctld never answers, and says why in its log.
type muteMachine struct{ freshMachine }

func (*muteMachine) Run(_ context.Context, args []string, stdout, _ io.Writer) (int, error) {
	if args[0] != "tail" {
		return 1, nil
	}
	_, err := io.WriteString(stdout, "slurmctld: fatal: no state\n")
	return 0, err
}

func TestASlurmctldThatNeverAnswersIsReportedWithItsLastErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := NewController(new(muteMachine)).Apply(t.Context(), Config{}, []byte("key"))
		if err == nil || !strings.Contains(err.Error(), "no state") {
			t.Fatalf("got %v, want the log's complaint", err)
		}
	})
}
