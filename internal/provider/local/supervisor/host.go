package supervisor

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/reaper"
	"github.com/muster-hpc/muster/internal/provider/local/figures"
)

// figuresFolder is on the stage, where no instance's id can have its name.
var figuresFolder = filepath.Join(stagePath, ".figures")

// FigurePath is where the supervisor serves one of an instance's figures.Files.
func FigurePath(id, name string) string { return filepath.Join(figuresFolder, id, name) }

// newRuntime finds out what the host can give to instances, and notes that in info.
func newRuntime(dir Dir, children *reaper.Reaper, info *Info) runc {
	r := runc{dir: dir, reaper: children, disks: newDisks(dir, children)}
	r.hasClocks = runTool(children, "unshare", "--time", "--fork", "true") == nil
	info.Sizes = &Sizes{}
	if idmap.Rootless() {
		return r // An ordinary user has no cgroups and no loop devices.
	}
	var err error
	r.figures, err = figures.Mount(figuresFolder)
	info.Sizes.Figures, info.Sizes.WhyNoFigures = err == nil, words(err)

	// A disk that is full for now is no lack of the host's.
	err = r.disks.probe()
	hasDisks := err == nil || errors.Is(err, unix.ENOSPC)
	info.Sizes.Disks, info.Sizes.WhyNoDisks = hasDisks, words(err)

	info.Sizes.Cpusets = cgroup.HasCpusets(dir.Label())
	// The agent needs FUSE to let Slurm use version 1.
	info.Sizes.CgroupsV1 = cgroup.CanDelegateV1() && info.Sizes.Figures
	return r
}

func words(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// startClocks returns what goes before runc's command, so that a container's clocks start from 0 as a machine's do.
// Booted is the moment from which they then count. runc can do this itself only from version 1.2.
func (r runc) startClocks() (prefix []string, booted time.Time, err error) {
	var boottime, monotonic unix.Timespec
	err = errors.Join(unix.ClockGettime(unix.CLOCK_BOOTTIME, &boottime), unix.ClockGettime(unix.CLOCK_MONOTONIC, &monotonic))
	if err != nil || !r.hasClocks {
		return nil, time.Now().Add(-time.Duration(boottime.Nano())), err
	}
	unshare, err := LookPath("unshare")
	prefix = []string{unshare, "--time", "--fork", fmt.Sprint("--boottime=", -boottime.Sec), fmt.Sprint("--monotonic=", -monotonic.Sec)}
	return prefix, time.Now().Add(-time.Duration(boottime.Nsec)), err
}
