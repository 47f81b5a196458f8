package supervisor

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/lib/reaper"
)

// runCommand is cmd.Run, with a deadline, for a process that has a reaper.
func runCommand(r *reaper.Reaper, cmd *exec.Cmd) error {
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
