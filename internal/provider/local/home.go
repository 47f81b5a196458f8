package local

import (
	"cmp"
	"context"
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// attach adds a mount to a launch. With Options.Home, that directory takes the
// place of the homes' volume, which stays as it is.
func (b *bundle) attach(mount provider.Mount, host supervisor.Sizes) {
	home := b.launch.Instance.Home
	switch {
	case home != "" && mount.Volume != "" && mount.Path == nodepath.Home:
		b.bind(supervisor.Bind{Volume: mount.Volume + "-own"}, nodepath.OwnHomes)
		b.bind(supervisor.Bind{HostDir: provider.HostDir{Path: home, Writable: true}, Recursive: true}, nodepath.Home)
		return
	case home != "":
		mount.Host.MapOwners = false // the instance has the host's ids already
	}
	bind := supervisor.Bind{Volume: mount.Volume, Exclusive: mount.Exclusive, Pool: mount.Pool, HostDir: mount.Host}
	if host.Disks {
		bind.Room = mount.RoomBytes
	}
	b.bind(bind, mount.Path)
}

// useHostIDs gives a container's ordinary users and groups the host's ids.
func useHostIDs(config *specs.Spec) {
	users, groups := idmap.HostIDs()
	config.Linux.UIDMappings, config.Linux.GIDMappings = idMappings(users), idMappings(groups)
	// The kernel compares the host's ids, among which these two are the ends.
	config.Linux.Sysctl[pingGroups] = fmt.Sprint(idmap.UsersGroup, idmap.LastReserved)
}

func idMappings(ranges []idmap.Range) (mappings []specs.LinuxIDMapping) {
	for _, r := range ranges {
		mappings = append(mappings, specs.LinuxIDMapping{ContainerID: r.Inside, HostID: r.Outside, Size: r.Size})
	}
	return mappings
}

// checkHomeUnchanged keeps the instances of a cluster from disagreeing on what /home is.
func (p *Provider) checkHomeUnchanged(ctx context.Context, session *supervisor.Session) error {
	instances, err := session.List(ctx, supervisor.Filter{})
	for _, instance := range instances {
		if instance.Home != p.options.Home {
			const volume = "each cluster's own"
			return fmt.Errorf("/home cannot change from %s to %s under running instances; undo the change, or run `muster down` first",
				cmp.Or(instance.Home, volume), cmp.Or(p.options.Home, volume))
		}
	}
	return err
}
