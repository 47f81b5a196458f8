package agent

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/cgroupv1"
	"github.com/muster-hpc/muster/internal/agent/systemd"
	"github.com/muster-hpc/muster/internal/slurm"
)

const cgroupRoot = "/sys/fs/cgroup"

// prepareCgroups returns the folder of the node's cgroups, or "" if it cannot make any.
func (a *agent) prepareCgroups() (folder string, err error) {
	switch {
	case a.boot.Cgroups:
		return cgroupRoot, divideCgroup()
	case !a.boot.CgroupsV1:
		return "", nil
	}
	folder = cgroupRoot
	if systemd.Running() { // It has a hierarchy of its own there, without controllers.
		folder = "/run/muster/cgroup-v1"
	}
	if err := cgroupv1.Mount(folder); err != nil {
		return "", err
	}
	return folder, cgroupv1.Mirror(folder, slurm.CgroupV1Mirror)
}

// divideCgroup does for slurmd what systemd would. A cgroup that has processes
// cannot pass controllers to its children, so the agent first moves into a leaf.
func divideCgroup() error {
	if err := makeStepCgroups(); err != nil {
		return err
	}
	if systemd.Running() {
		return nil // it has enabled the controllers, for the sake of the agent's unit
	}
	leaf := filepath.Join(cgroupRoot, "init.scope")
	if err := os.MkdirAll(leaf, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(leaf, "cgroup.procs"), []byte(strconv.Itoa(os.Getpid())), 0); err != nil {
		return err
	}
	controllers, err := os.ReadFile(filepath.Join(cgroupRoot, "cgroup.controllers"))
	if err != nil {
		return err
	}
	enable := []byte("+" + strings.Join(strings.Fields(string(controllers)), " +"))
	for _, dir := range []string{".", filepath.Dir(slurm.StepCgroup)} {
		if err := os.WriteFile(filepath.Join(cgroupRoot, dir, "cgroup.subtree_control"), enable, 0); err != nil {
			return err
		}
	}
	return nil
}

// makeStepCgroups makes the cgroup for jobs under both names that slurmd may
// look for. One built with --enable-multiple-slurmd, as Debian's is, puts its
// node's name first.
func makeStepCgroups() error {
	node, err := os.Hostname()
	if err != nil {
		return err
	}
	slice, scope := filepath.Split(filepath.Join(cgroupRoot, slurm.StepCgroup))
	return errors.Join(os.MkdirAll(slice+scope, 0o755), os.MkdirAll(slice+node+"_"+scope, 0o755))
}
