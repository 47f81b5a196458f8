package image

import (
	"syscall"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// An ordinary user's namespace has no ids from 1 up, no trusted attributes and no cgroups.

// asNodeRoot has a command make its files as a node's root would. The user's
// own id is mapped too, out of the way, or the workspace could not be entered.
func asNodeRoot(attributes *syscall.SysProcAttr) {
	mapping := []syscall.SysProcIDMap{
		{ContainerID: 0, HostID: idmap.HostBase, Size: idmap.Available()},
		{ContainerID: idmap.Available(), HostID: 0, Size: 1},
	}
	attributes.Cloneflags |= syscall.CLONE_NEWUSER
	attributes.UidMappings, attributes.GidMappings, attributes.GidMappingsEnableSetgroups = mapping, mapping, true
	attributes.Credential = &syscall.Credential{}
}

// overlayOptions keep every change whole in the upper directory.
func overlayOptions() string {
	if idmap.Rootless() {
		return "index=off,userxattr" // which rules out the other two
	}
	return "index=off,metacopy=off,redirect_dir=off"
}

func opaqueAttribute() string {
	if idmap.Rootless() {
		return "user.overlay.opaque"
	}
	return "trusted.overlay.opaque"
}
