package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/agent/jobs"
	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/agent/users"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
	"github.com/muster-hpc/muster/internal/slurm"
)

// mostSSHConnections is how many the agent starts an sshd for at once. Further ones are closed.
// Anybody can connect, so their sshds must not be able to take the jobs' memory.
func (a *agent) mostSSHConnections() int {
	const most, mebibytesForEach = 512, 32
	if a.boot.Role != link.Compute {
		return most
	}
	return min(max(a.boot.Node.MemoryMiB/mebibytesForEach, 16), most)
}

// openSSH lets users in. A node is of use without it, so a failure is only told.
//
// Where somebody has a key from outside the cluster, sshd runs as a daemon. Most nodes are never logged in to,
// so otherwise the agent holds the port and starts an sshd for each connection, which costs a boot nothing.
func (a *agent) openSSH(ctx context.Context) {
	a.accountsMu.Lock()
	defer a.accountsMu.Unlock()
	hasKeys, err := users.AnyoneHasKey(a.boot.Node.PublicKey)
	switch {
	case err != nil:
	case hasKeys:
		err = a.keepSSHD(ctx)
	case a.sshPort == nil && a.daemonNamed(users.SSHDName) == nil && len(a.boot.SSHKey) > 0 && users.HasSSHD():
		err = a.holdSSHPort(ctx)
	}
	if err != nil {
		notice.Tell("SSH is closed: %v.", err)
	}
}

// prepareSSHD is called with a.accountsMu held.
func (a *agent) prepareSSHD() (link.Daemon, error) {
	names := []string{a.boot.Hostname, "localhost"}
	addresses, _ := net.LookupHost(a.boot.Hostname) // it is in /etc/hosts
	return users.PrepareSSHD(users.SSHDSettings{
		ClusterKey: a.boot.SSHKey, Names: append(names, addresses...), GuardsLogins: a.boot.Role == link.Compute,
	})
}

func (a *agent) keepSSHD(ctx context.Context) error {
	if !users.HasSSHD() {
		notice.Tell("SSH keys have no effect, as the image has no %s; install openssh-server in it.", unixuser.SSHDPath)
		return nil
	}
	daemon, err := a.prepareSSHD()
	if err != nil {
		return err
	}
	if a.sshPort != nil {
		_ = a.sshPort.Close() // Open sessions go on.
		a.sshPort = nil
	}
	return a.keep(ctx, daemon, nil)
}

func (a *agent) holdSSHPort(ctx context.Context) error {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(ctx, "tcp", ":22")
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil // The image or its user data runs an sshd of its own.
	}
	if err != nil {
		return err
	}
	a.sshPort = listener
	go boundLog(ctx, link.Daemon{Name: users.SSHDName}.LogPath())
	places := make(chan struct{}, a.mostSSHConnections())
	go acceptAll(ctx, listener, func(conn net.Conn) {
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
		default:
			_ = conn.Close()
			return
		}
		if err := a.serveSSH(conn.(*net.TCPConn)); err != nil {
			a.log.Warn("cannot start sshd", "error", err)
		}
	})
	return nil
}

// serveSSH returns when the connection's sshd has ended.
func (a *agent) serveSSH(conn *net.TCPConn) error {
	socket, err := conn.File()
	if err = errors.Join(err, conn.Close()); err != nil {
		return err
	}
	defer closeAll(socket)
	a.accountsMu.Lock()
	daemon, err := a.prepareSSHD()
	a.accountsMu.Unlock()
	if err = errors.Join(err, makeDirs(daemon)); err != nil {
		return err
	}
	cmd := a.rootCommand(append(daemon.Args, "-i", "-o", "LoginGraceTime=30", "-E", daemon.LogPath()))
	cmd.Stdin, cmd.Stdout = socket, socket
	exited, err := a.children.Start(cmd)
	if err != nil {
		return err
	}
	closeAll(socket)
	<-exited
	return cmd.Process.Release()
}

// ask runs a program for its one line of output.
func (a *agent) ask(ctx context.Context, args ...string) (string, error) {
	var output bytes.Buffer
	code, err := a.Run(ctx, args, &output, io.Discard)
	if err == nil && code != 0 {
		err = fmt.Errorf("%s exited with status %d", args[0], code)
	}
	return strings.TrimSpace(output.String()), err
}

func (a *agent) giveSSHIdentity(ctx context.Context, uid int) error {
	// `id` also knows the users of a directory server.
	name, err := a.ask(ctx, "id", "-nu", strconv.Itoa(uid))
	if err != nil {
		return err
	}
	a.accountsMu.Lock()
	defer a.accountsMu.Unlock()
	return users.ClusterKey(a.boot.SSHKey).GiveIdentity(uid, name)
}

// admitLogin decides on a login that has proved who it is. The call has sshd's process id and the user's name.
func (a *agent) admitLogin(ctx context.Context, call string) (answer string, err error) {
	words := strings.Fields(call)
	if len(words) != 2 {
		return "", fmt.Errorf("a login's call is %.80q", call)
	}
	sshd, _ := strconv.Atoi(words[0]) // no process has the id 0
	name := words[1]
	if a.reachesAnyNode(ctx, name) {
		return users.Admitted, nil
	}
	id, err := a.ask(ctx, "id", "-u", "--", name)
	uid, badID := strconv.Atoi(id)
	if err = errors.Join(err, badID); err == nil {
		err = a.jobs.Adopt(ctx, uid, sshd)
	}
	switch {
	case err == nil:
		return users.Admitted, nil
	case errors.Is(err, jobs.ErrNoJob):
		return fmt.Sprintf("%s has no job on %s. Get one with salloc or sbatch, and then log in.", name, a.boot.Hostname), nil
	}
	return fmt.Sprintf("%s cannot ask Slurm whether %s has a job on it. Try again.", a.boot.Hostname, name), err
}

func (a *agent) reachesAnyNode(ctx context.Context, user string) bool {
	if user == "root" || users.HasLaunchKey(user) || a.isLoginNode(ctx) {
		return true
	}
	_, err := a.ask(ctx, "sudo", "--non-interactive", "--list", "--other-user", user, "/bin/sh")
	return err == nil
}

// isLoginNode reports whether the node is in no queue. Its copy of slurm.conf lacks the queues that
// were made since its boot, so slurmctld is asked too. Users can log in while that does not answer.
func (a *agent) isLoginNode(ctx context.Context) bool {
	conf, err := os.ReadFile(slurm.ClientPaths[0])
	if err != nil || slurm.IsInAQueue(string(conf), a.boot.Hostname) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	partitions, _ := a.ask(ctx, slurm.ListPartitionsOf(a.boot.Hostname)...)
	return !slices.ContainsFunc(strings.Fields(partitions), slurm.IsQueue)
}
