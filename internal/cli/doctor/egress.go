package doctor

import (
	"context"
	"os"
)

const tunPath = "/dev/net/tun"

func (thisHost) tryTunnel() error {
	device, err := os.OpenFile(tunPath, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return device.Close()
}

// slirp checks all that egress nat needs. The host's firewall has no part in it, as nothing is forwarded.
func (e exam) slirp(ctx context.Context) Check {
	const onlyNone = ", so only --egress none works"
	if !e.host.isRoot() {
		return needsRoot()
	}
	if err := e.host.tryTunnel(); err != nil {
		fix := "modprobe tun; in a container, give it the device " + tunPath
		if e.host.isRootless() {
			fix = "as root, modprobe tun and chmod 666 " + tunPath
		}
		return warning(err.Error()+onlyNone, fix)
	}
	return e.program(ctx, "slirp4netns", warning("not installed"+onlyNone, "apt-get install slirp4netns"))
}
