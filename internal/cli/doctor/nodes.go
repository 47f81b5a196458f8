package doctor

import (
	"context"
	"fmt"
	"os"
	"strings"
)

// These are the checks of what makes a node a machine of its size, on which jobs can run containers.

func (thisHost) tryDevice(path string) error {
	device, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return device.Close()
}

func (e exam) nodeDisks(context.Context) Check {
	const consequence = ", so nodes' disks have no size and a job can fill the host's"
	switch {
	case e.host.isRootless():
		return warning("only root can mount loop devices"+consequence, "run Muster as root")
	case !e.host.isRoot():
		return needsRoot()
	}
	for _, program := range []string{"mke2fs", "resize2fs", "e2fsck"} {
		if _, err := e.host.findProgram(program); err != nil {
			return warning(program+" is not installed"+consequence, "apt-get install e2fsprogs")
		}
	}
	if err := e.host.tryDevice("/dev/loop-control"); err != nil {
		return warning(err.Error()+consequence, "modprobe loop; in a container, mount the host's /dev")
	}
	return ok("each has its own size")
}

func (e exam) fuse(context.Context) Check {
	if !e.host.isRoot() {
		return needsRoot()
	}
	if err := e.host.tryDevice("/dev/fuse"); err != nil {
		return warning(fmt.Sprintf("%v, so nodes show the host's memory and load, and Apptainer cannot mount an image", err),
			"modprobe fuse; in a container, give it /dev/fuse")
	}
	return ok("nodes show their own memory and load, and jobs can mount images")
}

// forbiddingSettings keep a job's user from making the user namespace that every container runtime needs. Most kernels have only the first.
var forbiddingSettings = []struct{ name, forbids, allows string }{
	{"user.max_user_namespaces", "0", "65536"},
	{"kernel.unprivileged_userns_clone", "0", "1"},
	{"kernel.apparmor_restrict_unprivileged_userns", "1", "0"},
}

func (e exam) containersInJobs(context.Context) Check {
	for _, setting := range forbiddingSettings {
		value, _ := e.host.readFile("/proc/sys/" + strings.Replace(setting.name, ".", "/", 1))
		if strings.TrimSpace(value) == setting.forbids {
			return warning(fmt.Sprintf("%s is %s, so jobs cannot run Apptainer, bubblewrap or Charliecloud", setting.name, setting.forbids),
				fmt.Sprintf("sysctl -w %s=%s; keep it in /etc/sysctl.d", setting.name, setting.allows))
		}
	}
	return ok("users may make user namespaces")
}
