package control

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

var errDown = errors.New("injected fault")

// deadController is an instance on which Slurm's commands fail, and whose agent refuses other requests.
type deadController struct {
	slurm.Machine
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
			options := &Options{
				Problems: new(problem.Board), Log: slog.New(slog.DiscardHandler),
				Machine: func(string) slurm.Machine { return deadController{refusal: c.refusal} },
			}
			lab := &cluster.Cluster{}
			lab.ID, lab.Name = "pcs_lab", "lab"
			var replaced bool
			watch := HealthWatch{
				options: options, watchedController: watchedController{lab, "i-1"}, silentSince: time.Now().Add(-c.silentFor),
				replace: func(_ context.Context, id string) error {
					replaced = id == "i-1"
					return nil
				},
			}
			if err := watch.look(t.Context()); err != nil {
				t.Fatal(err)
			}
			var shown string
			for _, p := range options.Problems.All() {
				shown += p.Cluster + ":" + string(p.Code)
			}
			if shown != c.shown || replaced != c.replaced {
				t.Errorf("shown as %q, and replaced: %t", shown, replaced)
			}
		})
	}
}
