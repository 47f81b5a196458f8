package fleet

import (
	"context"
	"errors"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// deadController is an instance on which Slurm's commands fail, and whose agent refuses other requests.
type deadController struct {
	idleMachine
	refusal error
}

func (deadController) Run(context.Context, []string, io.Writer, io.Writer) (int, error) {
	return 1, nil
}

func (m deadController) Do(context.Context, link.Request, io.Writer) error { return m.refusal }

func TestAControllerThatTellsNothingOfItself(t *testing.T) {
	for name, c := range map[string]struct {
		refusal   error
		silentFor time.Duration
		shown     string
		replaced  bool
	}{
		"for a moment":                    {errDown, time.Second, "", false},
		"out of reach, perhaps serving":   {errDown, time.Hour, "lab:ControllerDown", false},
		"with an older agent":             {errors.New(link.TooOld), time.Minute, "lab:ControllerDown", false},
		"with an older agent, for longer": {errors.New(link.TooOld), time.Hour, "lab:ControllerDown", true},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			options := b.Options
			options.Problems = new(problem.Board)
			options.Machine = func(string) Machine { return deadController{refusal: c.refusal} }
			watch := healthWatch{manager: NewManager(options), log: b.Log, watchedController: *b.watched.Load(), silentSince: time.Now().Add(-c.silentFor)}
			if err := errors.Join(watch.look(t.Context()), b.observeProvider(t.Context())); err != nil {
				t.Fatal(err)
			}
			if shown, replaced := codesOn(options.Problems), b.death(watch.instanceID) != ""; shown != c.shown || replaced != c.replaced {
				t.Errorf("shown as %q, and replaced: %t", shown, replaced)
			}
		})
	}
}

// unconfigurable is a Slurm that serves, and takes no configuration.
type unconfigurable struct{ *fakeSlurm }

func (unconfigurable) Apply(context.Context, slurm.Config, []byte) error { return syscall.ENOSPC }

func TestNodesEndUnderANewControllerThatAFullDiskKeepsFromBeingSetUp(t *testing.T) {
	b := newBench(t)
	b.startFirstNode()
	b.Problems = new(problem.Board)
	b.Problems.Raise(problem.Problem{Code: CodeDiskFull})
	b.Scheduler = func(string) Scheduler { return unconfigurable{b.slurm} }
	if err := provider.TerminateAndWait(t.Context(), b.provider, b.controllerID); err != nil {
		t.Fatal(err)
	}
	b.slurm.nodes["grp-1"] = slurm.Node{Power: slurm.PoweringDown}
	b.settle()
	b.wantHosts("controller login")
}
