package local

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/muster-hpc/muster/internal/lib/diskusage"
	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/cores"
	"github.com/muster-hpc/muster/internal/provider/local/loopdisk"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// Usage implements provider.Meter.
func (p *Provider) Usage(ctx context.Context) ([]provider.Usage, error) {
	var instances []supervisor.Instance
	err := p.withSupervisor(ctx, func(session *supervisor.Session) (err error) {
		instances, err = session.List(ctx, supervisor.Filter{Measured: true})
		return err
	})
	use := cores.Use{}
	for _, instance := range instances {
		use.Add(instance.CPUs)
	}
	paths := map[string]string{supervisor.RootDisk: "/", supervisor.ScratchDisk: nodepath.Scratch}
	all := make([]provider.Usage, len(instances))
	for i, instance := range instances {
		all[i] = provider.Usage{
			InstanceID: instance.ID, ClusterID: instance.Network, Hostname: instance.Hostname, Cores: instance.Cores, CPUs: instance.CPUs,
			SharesCPUs: slices.ContainsFunc(instance.CPUs, func(cpu int) bool { return use[cpu] > 1 }),
		}
		for _, disk := range instance.Disks {
			all[i].Disks = append(all[i].Disks, provider.DiskUsage{
				Path: paths[disk.Name], Size: disk.Size, Used: disk.Used, Free: disk.Free, IsCut: disk.IsCut,
			})
		}
	}
	return all, err
}

// MeasureByUser implements provider.Meter.
func (p *Provider) MeasureByUser(ctx context.Context, stored provider.Stored) (map[int]int64, error) {
	onHost, err := diskusage.ByOwner(ctx, stored.Location)
	byUser := map[int]int64{}
	for owner, bytes := range onHost {
		byUser[max(owner-idmap.HostBase, 0)] += bytes // What the host's root has put there counts as the instance's root's.
	}
	return byUser, err
}

// GiveBackRoom implements provider.RoomKeeper.
func (p *Provider) GiveBackRoom(ctx context.Context, volume string) error {
	if err := checkID("volume name", volume); err != nil {
		return err
	}
	run := func(program string, args ...string) error {
		path, err := supervisor.LookPath(program)
		if err != nil {
			return err
		}
		if words, err := exec.CommandContext(ctx, path, args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", program, err, words)
		}
		return nil
	}
	return loopdisk.Reserved{Folder: p.dir.Volume(volume), Run: run}.GiveBack()
}

// Shortfalls has a notice for each way in which this host cannot make a node what its type says.
func (p *Provider) Shortfalls() (notices []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sizes := p.info.Sizes
	switch {
	case sizes == nil:
		return []string{"The running instances were started by an earlier Muster, so nodes still see the host's cores, memory and disk. " +
			"When no job runs, end that with `muster down` and `muster up`."}
	case idmap.Rootless():
		return nil // The cluster has a notice that nothing is capped.
	}
	if !sizes.Cpusets {
		notices = append(notices, "Nodes have a share of all the host's cores, and not cores of their own, as the host has no cpuset controller.")
	}
	if !sizes.Figures {
		notices = append(notices, "Nodes show the host's memory and load: "+sizes.WhyNoFigures+". `muster doctor` has the fix.")
	}
	if !sizes.Disks {
		notices = append(notices, "Nodes' disks have no size, and Slurm's state no room of its own, so a job can fill the host's disk: "+
			sizes.WhyNoDisks+". `muster doctor` has the fix.")
	}
	return notices
}
