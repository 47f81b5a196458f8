package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/muster-hpc/muster/internal/agent/users"
	"github.com/muster-hpc/muster/internal/slurm"
)

// These bound what a runaway job can cost the agent.
const (
	// mostHookCalls is for each user, so that one's calls never keep another's waiting. Further ones are refused.
	mostHookCalls   = 1024
	hookCallTimeout = 15 * time.Second
	maxHookBytes    = 16 << 10
)

// serveNodeHooks answers, in the background, the scripts that Slurm and SSH run on an instance where users work.
// They are shell scripts that call a port on loopback, as Muster's binary takes several times as long to start.
func (a *agent) serveNodeHooks(ctx context.Context) error {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // its first socket in a namespace costs a probe
	listener, err := config.Listen(ctx, "tcp4", slurm.NodeHookAddress)
	if err != nil {
		return fmt.Errorf("listen for hooks: %w", err)
	}
	var calls callCounts
	go acceptAll(ctx, listener, func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		caller, err := callerOf(conn)
		if err != nil {
			a.log.Warn("hook", "error", err)
			return
		}
		defer calls.add(caller, -1)
		if calls.add(caller, 1) > mostHookCalls {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, hookCallTimeout)
		defer cancel()
		_ = conn.SetDeadline(time.Now().Add(hookCallTimeout))
		answer, err := a.answerNodeHook(ctx, caller, conn)
		if err != nil {
			a.log.Warn("hook", "error", err)
		}
		_, _ = io.WriteString(conn, answer+"\n") // this fails only for a hook that has been killed
	})
	return nil
}

// acceptAll serves each connection on a goroutine of its own, until the listener is closed.
func acceptAll(ctx context.Context, listener net.Listener, serve func(net.Conn)) {
	for closed := false; !closed && ctx.Err() == nil; {
		reachServer.Until(ctx, func() bool { // Accept fails for a moment if the agent is out of descriptors.
			conn, err := listener.Accept()
			if err == nil {
				go serve(conn)
			}
			closed = errors.Is(err, net.ErrClosed)
			return err == nil || closed
		})
	}
}

// callCounts has the calls under way, by user id.
type callCounts struct {
	mu     sync.Mutex
	byUser map[int]int
}

// add returns the user's new count.
func (c *callCounts) add(uid, change int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byUser == nil {
		c.byUser = map[int]int{}
	}
	c.byUser[uid] += change
	return c.byUser[uid]
}

// callerOf returns the user who owns the other end of a connection.
func callerOf(conn net.Conn) (uid int, err error) {
	socket, err := netlink.SocketGet(conn.RemoteAddr(), conn.LocalAddr())
	if err != nil {
		return 0, fmt.Errorf("find who calls: %w", err)
	}
	// A socket that its process has closed has no inode, and shows root as its owner.
	if socket.INode == 0 {
		return 0, errors.New("the caller has gone")
	}
	return int(socket.UID), nil
}

func (a *agent) answerNodeHook(ctx context.Context, caller int, conn net.Conn) (answer string, err error) {
	line, err := bufio.NewReader(io.LimitReader(conn, maxHookBytes)).ReadString('\n')
	if err != nil {
		return "", err
	}
	switch verb, rest, _ := strings.Cut(strings.TrimSpace(line), " "); {
	case verb == users.IdentityCall:
		return "", a.giveSSHIdentity(ctx, caller)
	case a.jobs == nil:
		return "", errors.New("this instance runs no jobs")
	case verb == users.LoginCall && caller == 0:
		return a.admitLogin(ctx, rest)
	}
	return a.answerSlurm(ctx, caller, line)
}

func (a *agent) answerSlurm(ctx context.Context, caller int, line string) (answer string, err error) {
	call, err := slurm.ParseNodeHookCall(line)
	switch {
	case err != nil:
		return "", fmt.Errorf("read %.80q: %w", line, err)
	case call.Context == slurm.TaskBegins:
		return a.bindingAdvice(), a.jobs.TaskBegins(caller, call)
	case call.Context == slurm.ScriptEnds && a.jobs.RanOutOfMemory(caller, call.JobID):
		return slurm.AnswerOutOfMemory, nil
	case call.Context == slurm.JobEnds && caller == 0:
		return "", a.jobs.JobEnds(ctx, call.JobUID, call.JobID)
	}
	return "", nil
}
