package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/netutil"

	"github.com/muster-hpc/muster/internal/agent/users"
	"github.com/muster-hpc/muster/internal/slurm"
)

// These bound what a runaway job can cost the agent. Further calls wait.
const (
	mostHookCalls   = 256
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
	go acceptAll(ctx, netutil.LimitListener(listener, mostHookCalls), func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		ctx, cancel := context.WithTimeout(ctx, hookCallTimeout)
		defer cancel()
		_ = conn.SetDeadline(time.Now().Add(hookCallTimeout))
		answer, err := a.answerNodeHook(ctx, conn)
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

func (a *agent) answerNodeHook(ctx context.Context, conn net.Conn) (answer string, err error) {
	line, err := bufio.NewReader(io.LimitReader(conn, maxHookBytes)).ReadString('\n')
	if err != nil {
		return "", err
	}
	socket, err := netlink.SocketGet(conn.RemoteAddr(), conn.LocalAddr())
	if err != nil {
		return "", fmt.Errorf("find who calls: %w", err)
	}
	// A socket that its process has closed has no inode, and shows root as its owner.
	if socket.INode == 0 {
		return "", errors.New("the caller has gone")
	}
	caller := int(socket.UID)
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
