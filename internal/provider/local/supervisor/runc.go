package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/reaper"
)

// runContainer starts a staged bundle and returns its first process's id.
// runc's state lives and dies with the bundle, since nothing asks runc again.
func (h *holder) runContainer(inst *instance, owner int) (int, error) {
	runc, err := LookPath("runc")
	if err != nil {
		return 0, err
	}
	output, pipe, err := captureOutput(filepath.Join(h.disk(inst.id), "output"))
	if err != nil {
		return 0, err
	}
	h.mu.Lock()
	inst.output = output
	h.mu.Unlock()

	bundle := bundlePath(inst.id)
	cmd := exec.Command(runc, "--root", bundle+"/state", "--log", bundle+"/log",
		"run", "--detach", "--no-new-keyring", "--bundle", bundle, "--pid-file", bundle+"/pid", "instance")
	cmd.Stdout, cmd.Stderr = pipe, pipe
	// Opening /dev/stdout takes the permission of the pipe's owner.
	if err = pipe.Chown(owner, owner); err == nil {
		err = run(h.reaper, cmd)
	}
	discard(pipe)
	if err != nil {
		return 0, fmt.Errorf("%w: %s", err, strings.TrimSpace(output.finish()))
	}

	pid := readPID(inst.id)
	if pid == 0 {
		return 0, errors.New("runc reported no process id")
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !inst.reaped {
		inst.pid = pid
	}
	return pid, nil
}

// readPID returns 0 until runc has written the pid file.
func readPID(id string) int {
	text, _ := os.ReadFile(bundlePath(id) + "/pid")
	pid, _ := strconv.Atoi(string(text))
	return pid
}

// run is cmd.Run, with a deadline, for a process that has a reaper.
func run(r *reaper.Reaper, cmd *exec.Cmd) error {
	exited, err := r.Start(cmd)
	if err != nil {
		return err
	}
	defer func() { _ = cmd.Process.Release() }()
	select {
	case code := <-exited:
		if code != 0 {
			return fmt.Errorf("%s exited with status %d", filepath.Base(cmd.Path), code)
		}
		return nil
	case <-time.After(time.Minute):
		return errors.Join(fmt.Errorf("%s did not finish in a minute", filepath.Base(cmd.Path)), cmd.Process.Kill())
	}
}

// LookPath finds a system program, also where PATH lacks the sbin folders.
func LookPath(name string) (string, error) {
	for _, candidate := range []string{name, "/usr/sbin/" + name, "/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed; `muster doctor` names the package", name)
}
