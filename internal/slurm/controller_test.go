package slurm

import (
	"context"
	"io"
	"slices"
	"testing"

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
