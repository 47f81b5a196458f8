package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

// The daemons that the agent keeps are its own children. Each has a unit that
// only passes on what systemctl asks.

const (
	pollInterval = 20 * time.Millisecond
	// daemonTimeout is above the agent's longest pause between two starts.
	daemonTimeout = 20 * time.Second
)

func stoppedFile(name string) string { return filepath.Join(runDir, name+".stopped") }

func askedFile(name string) string { return filepath.Join(runDir, name+".asked") }

// WasStopped reports, once, that a daemon ended because systemctl asked, and so did not fail.
func WasStopped(name string) bool { return os.Remove(askedFile(name)) == nil }

// AwaitRestart blocks while `systemctl stop` holds back a daemon that has
// ended. It reports false if the context ends first.
func AwaitRestart(ctx context.Context, name string) bool {
	return await(ctx, func() bool {
		_, err := os.Lstat(stoppedFile(name))
		return err != nil
	})
}

// stopDaemon does nothing before the agent has started the daemon, so that a
// script of that stage can restart it without harm.
func stopDaemon(name string) error {
	if findDaemon(name) == 0 {
		return nil
	}
	// The files come before the signal, so that the agent finds them when the daemon ends.
	err := errors.Join(os.WriteFile(stoppedFile(name), nil, 0o644), os.WriteFile(askedFile(name), nil, 0o644))
	err = errors.Join(err, signalDaemon(name, syscall.SIGTERM))
	if err != nil {
		return err
	}
	return awaitDaemon(name, func(pid int) bool { return pid == 0 })
}

func startDaemon(name string) error {
	if err := os.Remove(stoppedFile(name)); errors.Is(err, os.ErrNotExist) {
		return nil // the agent starts it in its turn
	} else if err != nil {
		return err
	}
	return awaitDaemon(name, func(pid int) bool {
		// Both slurmd and sshd write this file once they are listening.
		text, _ := os.ReadFile("/run/" + name + ".pid")
		return strings.TrimSpace(string(text)) == strconv.Itoa(pid)
	})
}

func signalDaemon(name string, signal syscall.Signal) error {
	if pid := findDaemon(name); pid != 0 {
		return syscall.Kill(pid, signal)
	}
	return nil
}

func awaitDaemon(name string, done func(pid int) bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), daemonTimeout)
	defer cancel()
	if !await(ctx, func() bool { return done(findDaemon(name)) }) {
		return fmt.Errorf("waited %s for %s; its log may say why", daemonTimeout, name)
	}
	return nil
}

func await(ctx context.Context, done func() bool) bool {
	return retry.Backoff{First: pollInterval, Longest: pollInterval}.Until(ctx, done)
}

// findDaemon returns the id of root's process of that name that the agent started, or 0.
func findDaemon(name string) int {
	entries, _ := os.ReadDir("/proc") // unreadable means that there is none
	for _, entry := range entries {
		// Debian's slurmd is a link to slurmd-wlm, and takes that name when it reconfigures.
		if p := readProcess(entry.Name()); p.root && strings.TrimSuffix(p.name, "-wlm") == name {
			if parent := readProcess(p.parent); parent.root && parent.name == "muster" {
				pid, _ := strconv.Atoi(entry.Name()) // "self" has another name
				return pid
			}
		}
	}
	return 0
}

type process struct {
	name, parent string
	root         bool
}

// readProcess returns the zero value for a process that has ended.
func readProcess(pid string) (p process) {
	status, _ := os.ReadFile(filepath.Join("/proc", pid, "status"))
	for line := range strings.Lines(string(status)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), ":\t"); key {
		case "Name":
			p.name = value
		case "PPid":
			p.parent = value
		case "Uid":
			p.root = strings.HasPrefix(value, "0\t")
		}
	}
	return p
}
