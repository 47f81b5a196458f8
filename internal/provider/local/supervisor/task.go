package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// TaskNetworkPath is where the holder puts the network namespace of a task.
func TaskNetworkPath(id string) string { return filepath.Join(bundlePath(id), "network") }

// runTask returns once nothing of the task is left. The server asks for its end
// by closing its side of conn, as its death also does.
func (h *holder) runTask(conn *net.UnixConn, task Task) (ended []Instance, err error) {
	launch := task.Launch
	inst := &instance{id: launch.Instance.ID, cgroup: launch.Cgroup, task: true, exited: make(chan struct{}), status: launch.Instance}
	h.mu.Lock()
	h.instances[inst.id] = inst
	h.mu.Unlock()
	defer h.forget(inst)
	if inst.netns, err = newNamespace(); err != nil {
		return nil, err
	}
	if err := offerAPI(conn, inst.netns, task.API); err != nil {
		return nil, err
	}

	abandoned := make(chan struct{})
	go func() {
		_ = conn.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, conn)
		close(abandoned)
	}()
	if err = h.startTask(inst, launch); err == nil {
		select {
		case <-inst.exited:
		case <-abandoned:
		}
	}
	err = errors.Join(err, h.destroy(inst))
	return h.report(inst), err
}

// offerAPI listens in a namespace that has no link to anything, and hands the
// socket to the server. No firewall is needed, and no setting can open a way out.
func offerAPI(conn *net.UnixConn, ns *namespace, address netip.AddrPort) error {
	var api *net.TCPListener
	err := ns.do(func() (err error) {
		if err = bringUp(named("lo"), netip.PrefixFrom(address.Addr(), address.Addr().BitLen())); err == nil {
			api, err = net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(address))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("listen for the task: %w", err)
	}
	defer discard(api)
	if err := send(conn, response{}); err != nil {
		return err
	}
	return sendListener(conn, api)
}

func (h *holder) startTask(inst *instance, launch Launch) (err error) {
	h.slots <- struct{}{}
	defer func() { <-h.slots }()
	if inst.imageLock, err = lockImage(launch.LockFile); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unstage(inst.id)) }()
	if err := h.stage(launch); err != nil {
		return err
	}
	network := TaskNetworkPath(inst.id)
	if err := os.WriteFile(network, nil, 0o600); err != nil {
		return err
	}
	if err := mount(fdPath(inst.netns.file), network, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	_, err = h.runContainer(inst, launch.Owner)
	return err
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
	defer context.AfterFunc(ctx, func() { _, _ = t.conn.CloseWrite(), t.conn.SetDeadline(time.Now().Add(callTimeout)) })()
	var reply response
	if err := json.NewDecoder(t.conn).Decode(&reply); err != nil {
		return Instance{}, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if reply.Error != "" {
		return Instance{}, errors.New(reply.Error)
	}
	return reply.Instances[0], nil
}
