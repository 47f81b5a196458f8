package local

import (
	"cmp"
	"os"
	"path"
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"k8s.io/utils/cpuset"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/cdi"
	"github.com/muster-hpc/muster/internal/provider/local/cores"
	"github.com/muster-hpc/muster/internal/provider/local/figures"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// hostTopology is that of the CPUs which the server may use, so `taskset` and systemd's CPUAffinity keep nodes off the others.
func hostTopology() (cores.Topology, error) {
	allowed, err := cgroup.AllowedCPUs()
	if err != nil {
		return nil, err
	}
	return cores.ReadTopology(os.DirFS("/"), allowed)
}

// chooseCPUs picks a node's CPUs, given its GPUs and all other instances.
func (p *Provider) chooseCPUs(spec provider.Spec, gpus []string, others []supervisor.Instance) ([]int, error) {
	use := cores.Use{}
	for _, other := range others {
		use.Add(other.CPUs)
	}
	request := cores.Request{CPUs: spec.Size.Cores, VCPUs: max(spec.Limits.CPUs, spec.Size.Cores)}
	if len(gpus) == 0 {
		return p.topology.Allot(request, use), nil
	}
	devices, err := cdi.Find(cdi.Dirs, p.options.GPUs)
	if err != nil {
		return nil, err
	}
	for _, device := range devices {
		var stat unix.Stat_t
		if !slices.Contains(gpus, device.Name) || unix.Stat(device.Node, &stat) != nil { // the launch tells of a missing device
			continue
		}
		if node, known := cores.NUMAOfDevice(os.DirFS("/"), unix.Major(stat.Rdev), unix.Minor(stat.Rdev)); known {
			request.Near = append(request.Near, node)
		}
	}
	return p.topology.Allot(request, use), nil
}

// ownMemoryMiB is the most that a controller or the built-in login instance may use, on a host with twice as much.
const ownMemoryMiB = 16 << 10

// capsOf returns what an instance is held to. Muster's own instances have
// no Limits, so that they take nothing from the nodes' Capacity, but are capped too.
func (p *Provider) capsOf(spec provider.Spec) provider.Resources {
	caps := spec.Limits
	caps.MemoryMiB = cmp.Or(caps.MemoryMiB, min(ownMemoryMiB, p.capacity.MemoryMiB/2))
	if spec.Role == link.Login {
		caps.CPUs = cmp.Or(caps.CPUs, max(2, p.capacity.CPUs/2))
	}
	return caps
}

// addSize gives a container what makes it a machine of its size, as far as the host can.
func (b *bundle) addSize(size provider.Size, caps provider.Resources, host supervisor.Sizes) {
	launch, config := b.launch, b.config
	if cpus := launch.Instance.CPUs; len(cpus) > 0 {
		// No quota goes with them, as it would only add stalls.
		config.Linux.Resources.CPU = &specs.LinuxCPU{Cpus: cpuset.New(cpus...).String()}
	}
	config.Linux.Resources.Pids.Limit = new(int64(link.MaxNodeProcesses(size.Cores)))
	if host.Figures {
		launch.MemoryBytes = int64(caps.MemoryMiB) << 20
		for _, name := range figures.Files {
			config.Mounts = append(config.Mounts, bindMount(supervisor.FigurePath(launch.Instance.ID, name), "/proc/"+name))
		}
	}
	if host.Disks && size.DiskBytes > 0 {
		launch.Disks = append(launch.Disks, supervisor.Disk{Name: supervisor.RootDisk, Bytes: size.DiskBytes})
		// These do not go through the overlay. Users then cannot take the room that is kept for
		// the node's logs, and can put overlays of their own there, as container runtimes do.
		for _, folder := range supervisor.TemporaryFolders {
			config.Mounts = append(config.Mounts, bindMount(path.Join(supervisor.DiskPath(supervisor.RootDisk), folder), folder))
		}
	}
	if host.Disks && size.ScratchBytes > 0 {
		launch.Disks = append(launch.Disks, supervisor.Disk{Name: supervisor.ScratchDisk, Bytes: size.ScratchBytes})
		config.Mounts = append(config.Mounts, bindMount(supervisor.DiskPath(supervisor.ScratchDisk), nodepath.Scratch))
	}
}
