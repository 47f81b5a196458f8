// Package lifecycle runs what users ask of a node: its user data, the scripts of
// PCS's two stages, and its shutdown script. Each has a deadline, and leaves its
// output and its outcome in the boot log.
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/agent/bootlog"
	"github.com/muster-hpc/muster/internal/lib/reaper"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Runner runs the steps of one boot, one at a time.
type Runner struct {
	// Root is the folder that the node's paths are below: "/", except in tests.
	Root      string
	Boot      link.Boot
	FirstBoot bool
	// Env is the environment that every step starts from.
	Env      []string
	Children *reaper.Reaper
	BootLog  *bootlog.Log

	notices []string
	// noticesRead is how much of notice.Path has been collected.
	noticesRead int
}

func (r *Runner) onDisk(path string) string { return filepath.Join(r.Root, path) }

// Step is a command to run as root.
type Step struct {
	Stage link.Stage
	Name  string
	// Source says where the command came from, or is "".
	Source    string
	Args, Env []string
	LogPath   string

	// deadline is zero for that of boot scripts.
	deadline deadline
}

// deadline is a time limit, with the tag that sets it.
type deadline struct {
	limit time.Duration
	tag   string
}

const (
	// termGrace is how long a step that is being ended has to clean up.
	termGrace = 2 * time.Second
	// outputGrace lets a tee that outlives its script by a moment finish.
	outputGrace = 200 * time.Millisecond
)

// Run runs a step. Its error follows the step's name in a sentence.
func (r *Runner) Run(ctx context.Context, step Step) error {
	r.logNewNotices()
	r.record(step, link.Entry{Kind: link.EntryStart, Text: step.Source})
	started := time.Now()
	code, err := r.execute(ctx, step)
	for _, told := range r.newNotices() { // These are in the step's output already.
		r.keepNotice(told)
	}

	end := link.Entry{Kind: link.EntryEnd, ExitCode: code, Seconds: time.Since(started).Seconds()}
	if err != nil {
		end.Text = err.Error()
	} else if *code != 0 {
		err = fmt.Errorf("exited with code %d", *code)
	}
	r.record(step, end)
	return err
}

// execute returns a nil code if the step could not be started.
func (r *Runner) execute(ctx context.Context, step Step) (*int, error) {
	log, err := OpenLog(r.onDisk(step.LogPath))
	if err != nil {
		return nil, err
	}
	// A pipe and not the log itself, which `>/dev/stderr` would truncate.
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	out := &output{bootLog: r.BootLog, step: link.Entry{Stage: step.Stage, Name: step.Name}, log: log, flooded: make(chan struct{})}
	drained := make(chan struct{})
	go func() { // it outlives the step, or a daemon that the step started would die of SIGPIPE
		_, _ = io.CopyBuffer(out, struct{ io.Reader }{ours}, make([]byte, 8<<10))
		_, _ = ours.Close(), log.Close()
		close(drained)
	}()

	cmd := exec.Command(step.Args[0], step.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", slices.Concat(r.Env, step.Env), theirs, theirs
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	exited, err := r.Children.Start(cmd)
	_ = theirs.Close()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("names an interpreter, on its #! line, that the image lacks; install it first, or name another")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be started: %w", err)
	}
	defer func() { _ = cmd.Process.Release() }()

	limit := cmp.Or(step.deadline, deadline{r.Boot.Node.Scripts.Timeout, "muster:script-timeout"})
	code, err := supervise(ctx, cmd.Process.Pid, exited, out.flooded, limit)
	select {
	case <-drained:
	case <-time.After(outputGrace):
	}
	out.flush(step.LogPath)
	return &code, err
}

// supervise returns a step's exit code, and why it was ended if it was.
func supervise(ctx context.Context, pid int, exited <-chan int, flooded <-chan struct{}, d deadline) (code int, err error) {
	select {
	case code = <-exited:
		return code, nil
	case <-ctx.Done():
		err = errors.New("was ended, as the node is going down")
	case <-flooded:
		err = fmt.Errorf("was ended for writing more than %d MiB of output; look for an endless loop, or send the output to a file",
			floodBytes>>20)
	case <-time.After(d.limit):
		err = fmt.Errorf("was ended at its deadline of %s; see where it hangs, or allow longer with the group's tag %s", d.limit, d.tag)
	}
	return endGroup(pid, exited), err
}

// endGroup ends a step and all that it started, and returns its exit code. A signal fails only if they have ended already.
func endGroup(pid int, exited <-chan int) int {
	kill := func() { _ = syscall.Kill(-pid, syscall.SIGKILL) }
	_ = syscall.Kill(-pid, syscall.SIGTERM)
	timer := time.AfterFunc(termGrace, kill)
	code := <-exited
	timer.Stop()
	kill() // What it started may have outlived it.
	return code
}

// OpenLog opens a log that only root may read, for appending.
func OpenLog(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
}

// record adds an entry about a step, and puts those of PCS's stages in its executor's log too.
func (r *Runner) record(step Step, entry link.Entry) {
	entry.Stage, entry.Name = step.Stage, step.Name
	r.BootLog.Add(entry)
	if step.Stage == link.StageUserData {
		return
	}
	if log, err := OpenLog(r.onDisk(actionLogs + "/executor.log")); err == nil {
		entry.Time = time.Now()
		_, _ = log.WriteString(entry.LogLine()) // the boot log has it
		_ = log.Close()
	}
}
