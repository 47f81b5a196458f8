package slurm

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// floodingMachine answers every request with twice the output that any reply may have, unless it is stopped.
type floodingMachine struct {
	freshMachine
	onStderr bool
}

var errNotStopped = errors.New("the flood was taken whole")

func flood(to io.Writer) error {
	piece := bytes.Repeat([]byte("x"), 1<<20)
	for range 2 * maxOutputBytes / len(piece) {
		if _, err := to.Write(piece); err != nil {
			return err
		}
	}
	return errNotStopped
}

func (m *floodingMachine) Run(_ context.Context, _ []string, stdout, stderr io.Writer) (int, error) {
	if !m.onStderr {
		return 0, flood(stdout)
	}
	_ = flood(stderr)
	_, err := io.WriteString(stderr, "the cause")
	return 1, err
}

func (*floodingMachine) Do(_ context.Context, _ link.Request, output io.Writer) error {
	return flood(output)
}

func TestWhatAControllerSendsIsBounded(t *testing.T) {
	c := NewController(new(floodingMachine))
	_, nodesErr := c.Nodes(t.Context())
	_, _, trialErr := c.startOnTrial(t.Context(), new(sync.WaitGroup), "ready", "slurmctld")
	for name, err := range map[string]error{
		"a command":         nodesErr,
		"a trial":           trialErr,
		"the marker":        c.Apply(t.Context(), Config{}, nil),
		"a daemon's marker": c.keepWith(t.Context(), accountingDaemon, nil),
	} {
		if err == nil || !strings.Contains(err.Error(), "sent more than") {
			t.Errorf("%s: got %v, want the flood cut off", name, err)
		}
	}

	_, err := NewController(&floodingMachine{onStderr: true}).Nodes(t.Context())
	if text := err.Error(); len(text) > 8<<10 || !strings.HasSuffix(text, "the cause") {
		t.Errorf("the error has %d bytes, and ends with %q", len(text), text[len(text)-20:])
	}
}
