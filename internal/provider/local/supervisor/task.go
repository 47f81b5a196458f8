package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"
)

// TaskNetworkPath is where the supervisor puts the network namespace of a task.
func TaskNetworkPath(id string) string { return filepath.Join(bundlePath(id), "network") }

// runTask returns once nothing of the task is left. The task is killed when the server closes its side of conn.
func (s *supervisor) runTask(conn *net.UnixConn, task Task) ([]Instance, error) {
	netns, api, err := s.networks.isolate(task.API)
	if err != nil {
		return nil, fmt.Errorf("listen for the task: %w", err)
	}
	inst := newInstance(task.Launch)
	inst.isTask, inst.netns = true, netns
	s.mu.Lock()
	s.instances[inst.id] = inst
	s.mu.Unlock()
	// No other request may act on a task, so to them its launch lasts until it is gone.
	defer close(inst.launched)
	defer s.forget(inst)
	if err := handOver(conn, response{}, api); err != nil {
		return nil, err
	}

	abandoned := whenClosed(conn)
	s.starting.acquire()
	_, startErr := s.startContainer(inst, task.Launch)
	s.starting.release()
	if startErr == nil {
		select {
		case <-inst.exited:
		case <-abandoned:
		}
	}
	err = s.kill(inst)
	if err == nil {
		err = s.cleanUp(inst)
	}
	return []Instance{s.statusOf(inst)}, errors.Join(startErr, err)
}

// RunningTask is the server's end of a task. Its Wait must be called.
type RunningTask struct {
	// API accepts the connections that the task makes.
	API  net.Listener
	conn *net.UnixConn
}

// StartTask returns before the task's program has started.
func (s *Session) StartTask(ctx context.Context, task Task) (*RunningTask, error) {
	conn, _, err := s.exchange(ctx, request{Task: &task})
	if err != nil {
		return nil, err
	}
	api, err := receiveListener(conn)
	if err != nil {
		discard(conn)
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{}) // a closed connection shows in Wait
	return &RunningTask{API: api, conn: conn}, nil
}

// Wait returns how the task ended. It kills the task when ctx ends.
func (t *RunningTask) Wait(ctx context.Context) (Instance, error) {
	defer discard(t.API)
	defer discard(t.conn)
	stopWatching := context.AfterFunc(ctx, func() {
		// That asks for the task's end. If either call fails, so does the read below.
		_ = t.conn.CloseWrite()
		_ = t.conn.SetDeadline(time.Now().Add(callTimeout))
	})
	defer stopWatching()
	var reply response
	if err := json.NewDecoder(t.conn).Decode(&reply); err != nil {
		return Instance{}, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if reply.Error != "" {
		return Instance{}, errors.New(reply.Error)
	}
	return reply.Instances[0], nil
}
