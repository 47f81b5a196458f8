package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/lib/retry"
)

// socketFD is where a supervisor inherits its listening socket. Because the socket
// exists before the supervisor does, a call needs no wait for readiness.
const socketFD = 3

// spawn starts a supervisor, detached from this process.
func spawn(dir Dir, args []string) error {
	if err := removeSocket(dir); err != nil {
		return err
	}
	var socket *os.File
	err := dir.withSocket(func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		defer discard(listener)
		listener.SetUnlinkOnClose(false)
		socket, err = listener.File()
		return err
	})
	if err != nil {
		return err
	}
	defer discard(socket)
	log, err := os.OpenFile(dir.logFile(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer discard(log)

	cmd := exec.Command(dir.Binary(), args...)
	cmd.Args = append(cmd.Args, string(dir))
	cmd.Dir = "/"
	// runc would act on variables such as NOTIFY_SOCKET that are meant for the server.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{socket}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // the session reports the supervisor's end
	return nil
}

// lock marks this process as the supervisor until it ends. The lock is a POSIX one
// because the kernel then tells others who has it.
func lock(dir Dir) error {
	fd, err := unix.Open(dir.lockFile(), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err == nil {
		err = unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", dir.lockFile(), err)
	}
	return nil
}

// PID returns the running supervisor's process id, or 0 if none runs.
func PID(dir Dir) (int, error) {
	file, err := os.Open(dir.lockFile())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer discard(file)
	held := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &held); err != nil {
		return 0, fmt.Errorf("read the lock on %s: %w", dir.lockFile(), err)
	}
	switch {
	case held.Type == unix.F_UNLCK:
		return 0, nil
	case held.Pid <= 0:
		return 0, fmt.Errorf("the supervisor of %s runs in another pid namespace; run this command there", dir)
	}
	return int(held.Pid), nil
}

// Stop ends the supervisor, if one runs, and removes all that any supervisor of dir
// made, except volumes.
func Stop(ctx context.Context, dir Dir) error {
	if err := killSupervisor(ctx, dir); err != nil {
		return fmt.Errorf("end the supervisor: %w", err)
	}
	// Cgroups go first: only when they are empty has all writing to disks ended.
	if err := cgroup.Remove(ctx, dir.Label()); err != nil {
		return err
	}
	return errors.Join(removeHostLink(ctx, dir), removeDisks(dir), removeSocket(dir))
}

// killSupervisor waits for the process to end, which it does only after every instance.
func killSupervisor(ctx context.Context, dir Dir) error {
	pid, err := PID(dir)
	if pid == 0 {
		return err
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = unix.Close(pidfd) }()
	// If the lock is still held, the pid was not recycled before it was pinned.
	if again, err := PID(dir); again != pid {
		return err
	}
	err = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return err
	}
	cgroup.ThawBelow(dir.Label())
	running := errors.New("it is still running")
	return retry.While(ctx, running, time.Minute, func() error {
		// A pidfd becomes readable when its process has ended.
		ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if ended < 1 {
			return running
		}
		return nil
	})
}
