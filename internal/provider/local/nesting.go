package local

import (
	"path"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	cdispecs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/muster-hpc/muster/internal/lib/disk"
)

// nestingDevices let a user mount a container's image, and give it a network. Distributions open both to all users.
var nestingDevices = []string{"/dev/fuse", "/dev/net/tun"}

// allowContainers lets an instance's users run containers of their own.
func (b *bundle) allowContainers() error {
	for _, device := range nestingDevices {
		if !disk.Exists(device) { // `muster doctor` tells of that
			continue
		}
		if err := b.addDevice(&cdispecs.DeviceNode{Path: device, Permissions: "rw"}); err != nil {
			return err
		}
	}
	// A user may mount a new /proc or /sys only if the instance has one with nothing mounted over its files
	// (mount_too_revealing, in the kernel). These two serve for that, and the last mount hides them.
	const whole = "/dev/.whole"
	flags := []string{"nosuid", "nodev", "noexec"}
	b.config.Mounts = append(b.config.Mounts,
		specs.Mount{Type: "proc", Source: "proc", Destination: path.Join(whole, "proc"), Options: flags},
		specs.Mount{Type: "sysfs", Source: "sysfs", Destination: path.Join(whole, "sys"), Options: append(flags, "ro")},
		specs.Mount{Type: "tmpfs", Source: "tmpfs", Destination: whole, Options: append(flags, "ro", "size=4k", "mode=0")},
	)
	return nil
}
