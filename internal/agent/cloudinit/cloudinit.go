// Package cloudinit carries out a launch template's user data, which protocol/userdata has read.
//
// It follows cloud-init's rules and keeps its paths, but does not run it:
// Python's start-up alone takes longer than a node's whole cold start.
package cloudinit

import (
	"bytes"
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/muster-hpc/muster/internal/protocol/userdata"
)

// Step is a command to run as root. Its failure is recorded, and the boot goes on.
type Step struct {
	// Name is short, and unique in the boot.
	Name string
	Args []string
	// Env adds to the agent's own settings.
	Env []string
}

// Steps come before the node registers (Early) and after (Late).
type Steps struct{ Early, Late []Step }

const (
	userDataPath = userdata.InstanceDir + "/user-data.txt"
	perPath      = "/usr/local/bin/cloud-init-per"
)

// perScript stands in for the command that boothooks use to run something once.
//
//go:embed cloud-init-per.sh
var perScript []byte

// Unpack writes the scripts of user data below root, which is "/" on a node, and returns the steps of this boot.
// It starts no process. With an error it still returns the steps that it could read.
func Unpack(root string, userData []byte, instanceID string, firstBoot bool) (Steps, error) {
	if len(userData) == 0 {
		return Steps{}, nil
	}
	p := userdata.Parse(userData)
	if err := makeInstanceDir(root, instanceID); err != nil {
		return Steps{}, err
	}
	errs := []error{p.Faults(), writeWhole(filepath.Join(root, userDataPath), userData, 0o600)}
	usesPer := func(t userdata.Task) bool { return bytes.Contains(t.Script, []byte(filepath.Base(perPath))) }
	if slices.ContainsFunc(p.Tasks, usesPer) {
		errs = append(errs, writeWhole(filepath.Join(root, perPath), perScript, 0o755))
	}
	var steps Steps
	for _, t := range p.Tasks {
		if !firstBoot && !t.EveryBoot {
			continue
		}
		step := Step{Name: t.Name, Args: t.Args, Env: []string{"INSTANCE_ID=" + instanceID}}
		if t.Script != nil {
			step.Args = []string{filepath.Join(root, t.Args[0])}
			if err := writeWhole(step.Args[0], t.Script, 0o700); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		if t.Late {
			steps.Late = append(steps.Late, step)
		} else {
			steps.Early = append(steps.Early, step)
		}
	}
	return steps, errors.Join(errs...)
}

func makeInstanceDir(root, instanceID string) error {
	link, target := filepath.Join(root, userdata.InstanceDir), filepath.Join("instances", instanceID)
	if err := os.MkdirAll(filepath.Join(filepath.Dir(link), target), 0o755); err != nil {
		return err
	}
	_ = os.Remove(link) // an image may hold the link of the machine that it was made on
	return os.Symlink(target, link)
}

func writeWhole(path string, content []byte, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// A child forked while the file is open would make it too busy to execute.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, content, mode)
}
