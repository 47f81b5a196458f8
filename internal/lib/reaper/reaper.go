// Package reaper starts children for a process that is PID 1.
//
// PID 1 inherits every orphan and must wait for them all, and a wait for any
// child steals the status that os/exec expects. Such a process therefore starts
// every child through its one Reaper.
package reaper

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
)

// Reaper waits for every child of this process.
type Reaper struct {
	mu      sync.Mutex
	waiters map[int]chan int
}

// New starts reaping, for the life of the process. If orphan is not nil it is
// called, from one goroutine, for each child that Start did not start.
func New(orphan func(pid, code int)) *Reaper {
	r := &Reaper{waiters: map[int]chan int{}}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGCHLD)
	go func() {
		for range signals {
			r.reap(orphan)
		}
	}()
	return r
}

// Start starts cmd and returns a channel that receives its exit code: the exit
// status, or 128 plus the number of the fatal signal. The caller must not call
// cmd.Wait, so the command's standard streams must each be nil or an *os.File.
func (r *Reaper) Start(cmd *exec.Cmd) (<-chan int, error) {
	// The lock spans the fork so that a quick exit is not taken for an orphan's.
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan int, 1)
	r.waiters[cmd.Process.Pid] = exited
	return exited, nil
}

func (r *Reaper) reap(orphan func(pid, code int)) {
	for {
		var status syscall.WaitStatus
		r.mu.Lock()
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		exited, started := r.waiters[pid]
		delete(r.waiters, pid)
		r.mu.Unlock()

		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return
		case started:
			exited <- exitCode(status)
		case orphan != nil:
			orphan(pid, exitCode(status))
		}
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
