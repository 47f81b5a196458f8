package local

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	cdispecs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/cdi"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// chooseGPUs picks from all those that no other instance has. The supervisor's list
// is the only record, so a GPU is free exactly when its instance is gone.
func chooseGPUs(all []string, spec provider.Spec, instances []supervisor.Instance) ([]string, error) {
	free := slices.DeleteFunc(slices.Clone(all), func(gpu string) bool {
		return slices.ContainsFunc(instances, func(other supervisor.Instance) bool {
			return other.ID != spec.ID && slices.Contains(other.GPUs, gpu)
		})
	})
	if want := spec.Placement.GPUs; want > len(free) {
		return nil, fmt.Errorf("%w: the instance needs %d of the host's %d GPUs, and other nodes leave %d",
			provider.ErrNoCapacity, want, len(all), len(free))
	}
	return free[:spec.Placement.GPUs], nil
}

// addGPUs reads the specifications anew, since a driver's upgrade rewrites them.
func (b *bundle) addGPUs(all []string) error {
	if len(b.launch.Instance.GPUs) == 0 {
		return nil
	}
	devices, err := cdi.Find(cdi.Dirs, all)
	if err != nil {
		return err
	}
	devices = slices.DeleteFunc(devices, func(d cdi.Device) bool { return !slices.Contains(b.launch.Instance.GPUs, d.Name) })
	for i, device := range devices {
		edits := []cdispecs.ContainerEdits{device.Own}
		if !slices.ContainsFunc(devices[:i], func(earlier cdi.Device) bool { return earlier.File == device.File }) {
			edits = slices.Insert(edits, 0, device.Common)
		}
		for _, edit := range edits {
			if err := b.edit(edit); err != nil {
				return fmt.Errorf("%s: %s: %w", device.File, device.Name, err)
			}
		}
		b.bind(supervisor.Bind{Device: device.Node}, path.Join(nodepath.GPUs, strconv.Itoa(i)))
	}
	return nil
}

// edit applies what a device asks of its container. It ignores additionalGids, as the device files are open to all in the instance.
func (b *bundle) edit(edits cdispecs.ContainerEdits) error {
	b.config.Process.Env = append(b.config.Process.Env, edits.Env...)
	for _, node := range edits.DeviceNodes {
		if err := b.addDevice(node); err != nil {
			return err
		}
	}
	for _, m := range edits.Mounts {
		b.config.Mounts = append(b.config.Mounts, specs.Mount{
			Source: m.HostPath, Destination: m.ContainerPath, Type: m.Type, Options: m.Options,
		})
	}
	hooks := cmp.Or(b.config.Hooks, &specs.Hooks{})
	b.config.Hooks = hooks
	stages := map[string]*[]specs.Hook{
		"prestart": &hooks.CreateRuntime, "createRuntime": &hooks.CreateRuntime, "createContainer": &hooks.CreateContainer,
		"startContainer": &hooks.StartContainer, "poststart": &hooks.Poststart,
	}
	for _, hook := range edits.Hooks {
		stage := stages[hook.HookName] // Find admits no other
		*stage = append(*stage, specs.Hook{Path: hook.Path, Args: hook.Args, Env: hook.Env, Timeout: hook.Timeout})
	}
	return nil
}

func (b *bundle) addDevice(node *cdispecs.DeviceNode) error {
	var stat unix.Stat_t
	if err := unix.Stat(cdi.HostPath(node), &stat); err != nil {
		return fmt.Errorf("find the device %s (is its driver loaded?): %w", cdi.HostPath(node), err)
	}
	kind := map[uint32]string{unix.S_IFCHR: "c", unix.S_IFBLK: "b"}[stat.Mode&unix.S_IFMT]
	if kind == "" {
		return fmt.Errorf("%s is not a device", cdi.HostPath(node))
	}
	b.config.Linux.Resources.Devices = append(b.config.Linux.Resources.Devices, specs.LinuxDeviceCgroup{
		Allow: true, Type: kind, Access: cmp.Or(node.Permissions, "rwm"),
		Major: new(int64(unix.Major(stat.Rdev))), Minor: new(int64(unix.Minor(stat.Rdev))),
	})
	b.bind(supervisor.Bind{Device: cdi.HostPath(node)}, node.Path)
	return nil
}
