package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// process is a child that leads a session of its own.
type process struct {
	cmd    *exec.Cmd
	exited <-chan int
	// pid is the child's id, and 0 once it has exited, as the id may then be given to another.
	pid atomic.Int64
	// The agent's ends of the child's streams. On a terminal stdin and stdout
	// are one file, and stderr is nil.
	stdin, stdout, stderr *os.File
}

func (a *agent) rootEnv() []string {
	return append([]string{"HOME=/root", "USER=root", "LOGNAME=root", "LANG=C.UTF-8"}, a.env...)
}

// rootCommand is a program to run as root.
func (a *agent) rootCommand(args []string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = "/"
	cmd.Env = a.rootEnv()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// startPiped starts cmd with a pipe for each standard stream, but for an input that it has already.
func (a *agent) startPiped(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd}
	var theirs [3]*os.File
	var errs [3]error
	theirs[0], p.stdin, errs[0] = os.Pipe()
	p.stdout, theirs[1], errs[1] = os.Pipe()
	p.stderr, theirs[2], errs[2] = os.Pipe()
	return p, a.start(p, theirs, errors.Join(errs[:]...))
}

// startOnTerminal starts cmd on a new pseudo-terminal.
func (a *agent) startOnTerminal(cmd *exec.Cmd, terminal link.Terminal) (*process, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	// The library leaves the file blocking, and then no deadline could end a read.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err = errors.Join(err, master.Close()); err != nil {
		return nil, errors.Join(err, slave.Close())
	}
	err = unix.SetNonblock(fd, true)
	master = os.NewFile(uintptr(fd), "terminal")

	p := &process{cmd: cmd, stdin: master, stdout: master}
	p.resize(terminal)
	cmd.SysProcAttr.Setctty = true
	return p, a.start(p, [3]*os.File{slave, slave, slave}, err)
}

// start closes the child's ends of its streams, and on any error the agent's too.
func (a *agent) start(p *process, theirs [3]*os.File, err error) error {
	defer closeAll(theirs[:]...)
	if user := p.cmd.SysProcAttr.Credential; user != nil {
		for _, file := range theirs { // or the user could not open /dev/stdout
			err = errors.Join(err, file.Chown(int(user.Uid), -1))
		}
	}
	if err == nil {
		p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = cmp.Or[io.Reader](p.cmd.Stdin, theirs[0]), theirs[1], theirs[2]
		p.exited, err = a.children.Start(p.cmd)
	}
	if err != nil {
		closeAll(p.stdin, p.stdout, p.stderr)
		return err
	}
	p.pid.Store(int64(p.cmd.Process.Pid))
	return nil
}

func (p *process) resize(terminal link.Terminal) {
	if conn, err := p.stdout.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { // only a terminal has a size
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: terminal.Rows, Col: terminal.Columns})
		})
	}
}

// sendSignal is replaced in tests.
var sendSignal = syscall.Kill

// signal reaches the child's whole group. After the child's exit it does nothing.
func (p *process) signal(signal syscall.Signal) {
	if pid := p.pid.Load(); pid > 0 {
		_ = sendSignal(-int(pid), signal) // it may have just ended
	}
}

// outputGrace is how long after a child's exit its output may stay silent
// before the agent stops reading. Something that the child left in the
// background may hold the pipe for ever.
const outputGrace = 200 * time.Millisecond

// wait copies the child's output until it exits, and returns its exit code. If
// the context ends first the child is hung up on, and killed after killAfter.
func (p *process) wait(ctx context.Context, stdout, stderr io.Writer, killAfter time.Duration) int {
	defer closeAll(p.stdin, p.stdout, p.stderr)
	gone := make(chan struct{})
	var copying sync.WaitGroup
	copying.Go(func() { copyOutput(stdout, p.stdout, gone) })
	if p.stderr != nil {
		copying.Go(func() { copyOutput(stderr, p.stderr, gone) })
	}

	var code int
	select {
	case code = <-p.exited:
	case <-ctx.Done():
		if killAfter > 0 {
			p.signal(syscall.SIGHUP)
			p.signal(syscall.SIGTERM)
		}
		kill := time.AfterFunc(killAfter, func() { p.signal(syscall.SIGKILL) })
		code = <-p.exited
		kill.Stop()
	}
	p.pid.Store(0)
	close(gone)
	for _, file := range []*os.File{p.stdout, p.stderr} {
		_ = file.SetReadDeadline(time.Now().Add(outputGrace)) // a nil file returns an error
	}
	copying.Wait()
	return code
}

// copyOutput copies until the end of the output. Once gone is closed it copies
// no more than a pipe can hold, however slowly that is taken.
func copyOutput(to io.Writer, from *os.File, gone <-chan struct{}) {
	const pipeCapacity = 1 << 20
	buffer := make([]byte, 16<<10)
	for sinceExit := 0; sinceExit <= pipeCapacity; {
		n, err := from.Read(buffer)
		if n > 0 {
			_, _ = to.Write(buffer[:n]) // with nobody listening, the child must still not block
		}
		if err != nil {
			return
		}
		select {
		case <-gone:
			sinceExit += max(n, 4096) // so that a trickle from the background ends too
			_ = from.SetReadDeadline(time.Now().Add(outputGrace))
		default:
		}
	}
}

// Run implements slurm.Runner on this instance.
func (a *agent) Run(ctx context.Context, args []string, stdout, stderr io.Writer) (int, error) {
	p, err := a.startPiped(a.rootCommand(args))
	if err != nil {
		return 0, err
	}
	closeAll(p.stdin)
	defer func() { _ = p.cmd.Process.Release() }()
	return p.wait(ctx, stdout, stderr, 0), ctx.Err()
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // a nil or closed file returns an error, and that is all
	}
}
