package agent

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/agent/users"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

const (
	// hangUpGrace lets an srun whose user has gone cancel its job.
	hangUpGrace = 5 * time.Second
	// slurmWait bounds the wait for Slurm's commands to work on a new instance.
	// A session then opens anyway, so that the user can see what is wrong.
	slurmWait = 10 * time.Second
)

// exec runs a command for the server, until it exits or the stream closes.
func (a *agent) exec(ctx context.Context, command link.Command, stream *link.Stream) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd, err := a.commandFor(ctx, command)
	if err != nil {
		return 0, err
	}
	var p *process
	if command.Terminal != nil {
		cmd.Env = append(cmd.Env, "TERM="+command.Terminal.Type)
		p, err = a.startOnTerminal(cmd, *command.Terminal)
	} else {
		p, err = a.startPiped(cmd)
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = cmd.Process.Release() }()

	killAfter := hangUpGrace
	if command.User == "" {
		killAfter = 0
		closeAll(p.stdin)
	}
	go func() {
		defer cancel()
		p.takeInput(ctx, stream)
	}()
	return p.wait(ctx, stream.Writer(link.FrameStdout), stream.Writer(link.FrameStderr), killAfter), nil
}

func (a *agent) commandFor(ctx context.Context, command link.Command) (*exec.Cmd, error) {
	if command.User == "" {
		if len(command.Args) == 0 {
			return nil, errors.New("no command was given")
		}
		return a.rootCommand(command.Args), nil
	}
	account, err := users.LookUp(command.User)
	if err != nil {
		return nil, err
	}
	groups, err := account.SessionGroups()
	if err != nil {
		return nil, err
	}
	if a.servesSlurmClients() {
		a.awaitSlurmCommands(ctx)
	}
	args := []string{account.Shell, "-l"}
	if len(command.Args) > 0 {
		// The login shell sets up the environment; the arguments pass it untouched.
		args = append([]string{"/bin/bash", "-lc", `exec -- "$@"`, "muster"}, command.Args...)
	}
	cmd := a.rootCommand(args)
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: account.UID, Gid: account.GID, Groups: groups}
	cmd.Env = append(cmd.Env, "HOME="+account.Home, "SHELL="+account.Shell, "USER="+account.Name, "LOGNAME="+account.Name)
	if info, err := os.Stat(account.Home); err == nil && info.IsDir() {
		cmd.Dir = account.Home
	}
	return cmd, nil
}

// servesSlurmClients is false on a node whose boot has not got so far.
func (a *agent) servesSlurmClients() bool {
	return slices.ContainsFunc(slurm.ClientDaemons, func(name string) bool {
		_, kept := a.kept.Load(name)
		return kept
	})
}

// awaitSlurmCommands waits, for a limited time, until the files that Slurm's commands need are there.
func (a *agent) awaitSlurmCommands(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, slurmWait)
	defer cancel()
	isMissing := func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	}
	pauses := retry.Backoff{First: 5 * time.Millisecond, Longest: 100 * time.Millisecond, Factor: gently}
	pauses.Until(ctx, func() bool { return !slices.ContainsFunc(slurm.ClientPaths, isMissing) })
}

// takeInput acts on the frames from the user until the stream ends.
func (p *process) takeInput(ctx context.Context, stream *link.Stream) {
	input := make(chan []byte, link.StdinWindow+1)
	defer close(input)
	go p.feed(input, stream)
	for ctx.Err() == nil {
		frameType, payload, err := stream.Receive()
		if err != nil {
			return
		}
		switch frameType {
		case link.FrameStdin:
			input <- payload
		case link.FrameStdinEnd:
			input <- nil
		case link.FrameSignal:
			if len(payload) == 1 {
				p.signal(syscall.Signal(payload[0]))
			}
		case link.FrameResize:
			var terminal link.Terminal
			if json.Unmarshal(payload, &terminal) == nil {
				p.resize(terminal)
			}
		}
	}
}

// feed gives the process each piece of its input. Nil is the end of it.
func (p *process) feed(input <-chan []byte, stream *link.Stream) {
	for piece := range input {
		switch {
		case piece != nil:
			_, _ = p.stdin.Write(piece) // a command need not read its input
			_ = stream.Send(link.FrameStdinTaken, nil)
		case p.stdin == p.stdout:
			_, _ = p.stdin.Write([]byte{4}) // Ctrl-D
		default:
			closeAll(p.stdin)
		}
	}
}
