package link

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// Agents holds the session of every connected agent.
type Agents struct {
	mu       sync.Mutex
	sessions map[string]*session // by instance id
	attached chan struct{}       // closed and replaced when an agent connects
}

type session struct {
	*yamux.Session
	// attended is closed when the session's attend has returned.
	attended chan struct{}
}

// NewAgents returns an empty Agents.
func NewAgents() *Agents {
	return &Agents{sessions: map[string]*session{}, attached: make(chan struct{})}
}

// Serve holds an agent's connection until it ends, and calls poked whenever the
// agent asks for attention. If poked is nil, asking ends the session: a node's
// root can sign as its agent, and each stream that it opened would cost memory. Attend runs for as long as the connection lasts,
// and never beside the attend of the same instance's earlier connection.
func (a *Agents) Serve(instanceID string, conn net.Conn, poked func(), attend func(context.Context)) error {
	mux, err := yamux.Server(conn, SessionConfig())
	if err != nil {
		return err
	}
	session := &session{mux, make(chan struct{})}
	a.mu.Lock()
	replaced := a.sessions[instanceID]
	a.sessions[instanceID] = session
	close(a.attached)
	a.attached = make(chan struct{})
	a.mu.Unlock()
	if replaced != nil {
		_ = replaced.Close()
		<-replaced.attended
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer close(session.attended)
		attend(ctx)
	}()

	for {
		stream, err := session.Accept()
		if err != nil || poked == nil {
			break
		}
		_ = stream.Close()
		poked()
	}
	err = session.Close()
	cancel()
	<-session.attended

	a.mu.Lock()
	if a.sessions[instanceID] == session {
		delete(a.sessions, instanceID)
	}
	a.mu.Unlock()
	return err
}

// Open sends a request to an instance's agent, waiting for it to connect if
// need be, and returns the stream on which the frames follow.
func (a *Agents) Open(ctx context.Context, instanceID string, request Request) (net.Conn, error) {
	for {
		a.mu.Lock()
		session, attached := a.sessions[instanceID], a.attached
		a.mu.Unlock()
		if session != nil {
			if conn, err := session.Open(); err == nil {
				if err := NewStream(conn).SendJSON(FrameRequest, request); err != nil {
					_ = conn.Close()
					return nil, fmt.Errorf("%w: %w", ErrCut, err)
				}
				return conn, nil
			}
		}
		select {
		case <-attached:
		case <-ctx.Done():
			return nil, fmt.Errorf("the agent of %s has not connected: %w", instanceID, context.Cause(ctx))
		}
	}
}

// Machine returns a handle on one instance.
func (a *Agents) Machine(instanceID string) Machine { return Machine{a, instanceID} }

// Machine acts as root on one instance. Every call ends with its context.
type Machine struct {
	agents     *Agents
	instanceID string
}

// Run runs a program with no input and returns its exit code.
func (m Machine) Run(ctx context.Context, args []string, stdout, stderr io.Writer) (int, error) {
	return m.do(ctx, Request{Exec: &Command{Args: args}}, stdout, stderr)
}

// Write replaces files.
func (m Machine) Write(ctx context.Context, files ...File) error {
	_, err := m.do(ctx, Request{Write: files}, io.Discard, io.Discard)
	return err
}

// Keep keeps a daemon running.
func (m Machine) Keep(ctx context.Context, daemon Daemon) error {
	_, err := m.do(ctx, Request{Keep: &daemon}, io.Discard, io.Discard)
	return err
}

// Do makes any request that has no input, and copies its output.
func (m Machine) Do(ctx context.Context, request Request, output io.Writer) error {
	_, err := m.do(ctx, request, output, io.Discard)
	return err
}

func (m Machine) do(ctx context.Context, request Request, stdout, stderr io.Writer) (int, error) {
	conn, err := m.agents.Open(ctx, m.instanceID, request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }()
	// Closing a yamux stream only closes its sending half; a deadline ends the read.
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })()
	code, err := NewStream(conn).Wait(stdout, stderr)
	if err != nil && ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return code, err
}

// String is the instance's id.
func (m Machine) String() string { return m.instanceID }
