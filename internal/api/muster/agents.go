package muster

import (
	"context"
	"net/netip"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func (a api) directory(ctx context.Context, r *wire.Request, in link.DirectoryRequest) (link.Directory, error) {
	if r.Caller.InstanceID == "" {
		return link.Directory{}, fault.Denied("only an instance's agent may ask for its cluster's names, with its own key")
	}
	address, _ := netip.ParseAddr(in.Address) // it is only a hint
	directory, err := a.Fleet.Directory(ctx, r.Caller.InstanceID, address)
	reply := link.Directory{Version: directory.Version, Dismissed: directory.Dismissed}
	if in.Version != directory.Version {
		reply.Hosts = directory.Hosts
	}
	return reply, err
}
