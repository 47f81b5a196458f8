package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/agent/systemd"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

const (
	// steadyAfter is how long a daemon must run for its next restart to be prompt again.
	steadyAfter = time.Minute
	// stopGrace is how long a daemon that is asked to stop has before it is killed.
	stopGrace        = 15 * time.Second
	prerequisiteWait = 15 * time.Second
	// rereadGrace is how long a daemon has to read its keys on slurmctld's word, before it gets the agent's.
	rereadGrace = 5 * time.Second
)

// keptDaemon is a daemon that the agent restarts.
type keptDaemon struct {
	current  atomic.Pointer[daemonRun]
	stopping atomic.Bool
	// kill ends it for good, and gone is closed when it has ended.
	kill context.CancelFunc
	gone chan struct{}
	// health is kept only for slurm.ControllerDaemons.
	health daemonHealth
	// extraArgs are for the next run alone.
	extraArgs []string
}

// daemonRun is one process of a kept daemon.
type daemonRun struct {
	*process
	started time.Time
	end     context.CancelFunc
}

// signal spares the daemon's children, which may be jobs' steps.
func (d *keptDaemon) signal(signal syscall.Signal) {
	if run := d.current.Load(); run != nil {
		_ = run.cmd.Process.Signal(signal) // it may have just ended
	}
}

func (a *agent) daemonNamed(name string) *keptDaemon {
	if found, kept := a.kept.Load(name); kept {
		return found.(*keptDaemon)
	}
	return nil
}

// keep starts a daemon unless it is kept already, and restarts it whenever it
// ends. Ended, unless it is nil, is told of each end.
func (a *agent) keep(ctx context.Context, daemon link.Daemon, ended func(code int, ran time.Duration)) error {
	program, err := exec.LookPath(daemon.Args[0])
	if err != nil {
		return errors.New("the image has no " + daemon.Args[0] + "; install it there")
	}
	// To reconfigure, sackd executes its first argument anew, with no search of the path.
	daemon.Args[0] = program
	if err := makeDirs(daemon); err != nil {
		return err
	}
	if last := a.daemonNamed(daemon.Name); last != nil && last.stopping.Load() {
		<-last.gone
	}
	ctx, kill := context.WithCancel(ctx)
	kept := &keptDaemon{kill: kill, gone: make(chan struct{})}
	if _, already := a.kept.LoadOrStore(daemon.Name, kept); already {
		kill()
		return nil
	}
	go func() {
		defer close(kept.gone)
		defer kill()
		a.restartUntilStopped(ctx, daemon, kept, ended)
		if kept.stopping.Load() {
			a.kept.Delete(daemon.Name)
		}
	}()
	return nil
}

func makeDirs(daemon link.Daemon) error {
	for _, dir := range daemon.Dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) restartUntilStopped(ctx context.Context, daemon link.Daemon, kept *keptDaemon, ended func(code int, ran time.Duration)) {
	log := &logFile{path: daemon.LogPath()}
	defer func() { closeAll(log.file) }()
	pauses := retry.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second, Factor: gently}
	failures := 0
	for !kept.stopping.Load() {
		started := time.Now()
		code, restarted, err := a.runDaemon(ctx, daemon, kept, log)
		if ctx.Err() != nil {
			return
		}
		if restarted || kept.stopping.Load() {
			continue
		}
		if systemd.WasStopped(daemon.Name) {
			failures = 0
		} else if ended != nil {
			ended(code, time.Since(started))
		}
		a.log.Warn("daemon ended", "name", daemon.Name, "code", code, "error", err, "log", daemon.LogPath())
		if time.Since(started) > steadyAfter {
			failures = 0
		}
		failures++
		if !pauses.Wait(ctx, failures) {
			return
		}
		if !systemd.AwaitRestart(ctx, daemon.Name) {
			return
		}
	}
}

// runDaemon runs one process of a daemon. Restarted says that the agent ended it.
func (a *agent) runDaemon(ctx context.Context, daemon link.Daemon, kept *keptDaemon, log io.Writer) (code int, restarted bool, err error) {
	if first, has := slurm.Prerequisites[daemon.Name]; has && a.daemonNamed(first.Daemon) != nil {
		awaitListener(ctx, first)
		if kept.stopping.Load() {
			return 0, false, nil
		}
	}
	if daemon.Name == slurm.ControllerDaemonName {
		if err := a.recovery.begin(log); err != nil {
			a.log.Warn("cannot look for what slurmctld had not saved", "error", err)
		}
		time.Sleep(slurm.RestartDelay(slurm.StateDir, time.Now()))
		if kept.stopping.Load() {
			return 0, false, nil
		}
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	started := time.Now()
	cmd := a.rootCommand(slices.Concat(daemon.Args, kept.extraArgs))
	cmd.Env, kept.extraArgs = append(cmd.Env, daemon.Env...), nil
	if slices.Contains(slurm.ClientDaemons, daemon.Name) {
		cmd.Env = append(cmd.Env, slurm.ClientDaemonEnv()...)
	}
	if daemon.Input != "" {
		input, err := os.Open(daemon.Input)
		if err != nil {
			return 0, false, err
		}
		defer closeAll(input)
		cmd.Stdin = input
	}
	p, err := a.startPiped(cmd)
	if err != nil {
		return 0, false, err
	}
	closeAll(p.stdin)
	defer func() { _ = p.cmd.Process.Release() }()
	run := &daemonRun{p, started, end}
	kept.current.Store(run)
	defer kept.current.Store(nil)
	if slices.Contains(slurm.ControllerDaemons, daemon.Name) {
		code = a.superviseRun(ctx, daemon.Name, kept, run, log)
	} else {
		code = p.wait(ctx, log, log, 0)
	}
	return code, ctx.Err() != nil, nil
}

// awaitListener gives up after a while, since a daemon is of more use without its prerequisite than not at all.
func awaitListener(ctx context.Context, first slurm.Prerequisite) {
	ctx, cancel := context.WithTimeout(ctx, prerequisiteWait)
	defer cancel()
	pauses := retry.Backoff{First: 20 * time.Millisecond, Longest: 250 * time.Millisecond, Factor: gently}
	pauses.Until(ctx, func() bool {
		conn, err := new(net.Dialer).DialContext(ctx, first.Network, first.Address)
		if err != nil {
			return false
		}
		_ = conn.Close() // Nothing was sent.
		return true
	})
}

func (a *agent) restart(request link.Restart) {
	if kept := a.daemonNamed(request.Daemon); kept != nil {
		if run := kept.current.Load(); run != nil && run.started.Before(request.StartedBefore) {
			run.end()
		}
	}
}

// stop returns when the daemon has ended.
func (a *agent) stop(name string) {
	kept := a.daemonNamed(name)
	if kept == nil {
		return
	}
	kept.stopping.Store(true)
	kept.signal(syscall.SIGTERM)
	defer time.AfterFunc(stopGrace, kept.kill).Stop()
	<-kept.gone
}

// reread waits until the instance's slurmd or sackd opens a file of keys. No
// other program does, and Slurm has no way to ask a daemon which keys it holds.
func (a *agent) reread(path string) error {
	i := slices.IndexFunc(slurm.ClientDaemons, func(name string) bool { return a.daemonNamed(name) != nil })
	if i < 0 {
		return nil // it will read them when it starts
	}
	name := slurm.ClientDaemons[i]
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer closeAll(events)
	if _, err := unix.InotifyAddWatch(fd, path, unix.IN_OPEN); err != nil {
		return err
	}
	opened := func(within time.Duration) error {
		_ = events.SetReadDeadline(time.Now().Add(within)) // the file can be polled
		_, err := events.Read(make([]byte, 4096))
		return err
	}
	if opened(rereadGrace) == nil {
		return nil
	}
	if kept := a.daemonNamed(name); kept != nil {
		kept.signal(syscall.SIGHUP)
	}
	if opened(4*rereadGrace) != nil {
		return errors.New(name + " does not read its keys again; its log may say why")
	}
	return nil
}
