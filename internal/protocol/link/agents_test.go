package link

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/hashicorp/yamux"
)

// fakeAgent answers a command with its own name, except for "hang", which it only reports.
type fakeAgent struct {
	*yamux.Session
	hanging, poked chan struct{}
}

func connectAgent(t *testing.T, agents *Agents, instanceID, name string) fakeAgent {
	serverEnd, agentEnd := net.Pipe()
	session, err := yamux.Client(agentEnd, SessionConfig())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	agent := fakeAgent{session, make(chan struct{}), make(chan struct{})}
	go func() {
		_ = agents.Serve(instanceID, serverEnd, func() { close(agent.poked) }, func(context.Context) {})
	}()
	go func() {
		for conn, err := session.Accept(); err == nil; conn, err = session.Accept() {
			stream := NewStream(conn)
			if _, request, _ := stream.Receive(); strings.Contains(string(request), "hang") {
				agent.hanging <- struct{}{}
			} else {
				_, _ = stream.Send(FrameStdout, []byte(name)), stream.SendJSON(FrameResult, Result{})
			}
		}
	}()
	return agent
}

// ask starts a command, and returns a function that waits for it and checks its outcome.
func ask(ctx context.Context, t *testing.T, agents *Agents, instanceID, command string) func(output string, wantErr error) {
	var stdout strings.Builder
	ended := make(chan error, 1)
	go func() {
		_, err := agents.Machine(instanceID).Run(ctx, []string{command}, &stdout, io.Discard)
		ended <- err
	}()
	return func(output string, wantErr error) {
		t.Helper()
		if err := <-ended; !errors.Is(err, wantErr) || stdout.String() != output {
			t.Errorf("got %q, %v; want %q, %v", &stdout, err, output, wantErr)
		}
	}
}

func TestRequestWaitsForItsOwnAgent(t *testing.T) {
	agents := NewAgents()
	early := ask(t.Context(), t, agents, "i-1", "name")
	connectAgent(t, agents, "i-2", "neighbour")
	ask(t.Context(), t, agents, "i-2", "name")("neighbour", nil)
	connectAgent(t, agents, "i-1", "own")
	early("own", nil)
}

func TestRequestEndsWithItsContext(t *testing.T) {
	agents := NewAgents()
	ctx, cancel := context.WithCancel(t.Context())
	absent, silent := ask(ctx, t, agents, "i-2", "name"), ask(ctx, t, agents, "i-1", "hang")
	<-connectAgent(t, agents, "i-1", "silent").hanging
	cancel()
	absent("", context.Canceled)
	silent("", context.Canceled)
}

func TestNewConnectionReplacesTheOld(t *testing.T) {
	agents := NewAgents()
	first := connectAgent(t, agents, "i-1", "first")
	cut := ask(t.Context(), t, agents, "i-1", "hang")
	<-first.hanging
	second := connectAgent(t, agents, "i-1", "second")
	cut("", ErrCut)
	<-first.CloseChan()
	ask(t.Context(), t, agents, "i-1", "name")("second", nil)

	if _, err := second.Open(); err != nil {
		t.Fatal(err)
	}
	<-second.poked
}
