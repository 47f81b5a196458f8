package fleet

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/link"
	"github.com/muster-hpc/muster/internal/problem"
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
