package muster

import (
	"context"
	"net"
	"net/netip"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// directory gives an agent its cluster's host names, unless it has that version of them already.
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

// link takes an agent's connection, and holds it for as long as the agent does.
func (a api) link(ctx context.Context, r *wire.Request, _ client.Empty) (func(net.Conn), error) {
	instance, err := a.Clusters.Instance(ctx, r.Caller.InstanceID)
	if err != nil {
		return nil, err
	}
	if instance == nil {
		return nil, fault.Denied("only an instance's agent may link, with its own key")
	}
	attend := func(ctx context.Context) {
		_ = surviving(a.Log, instance.ClusterID, func() { a.Fleet.Attend(ctx, instance) }) // a panic is logged
	}
	return func(conn net.Conn) {
		if conn == nil {
			return
		}
		// Only a controller's agent may wake its cluster's loops, and its arrival is a reason to.
		var wake func()
		if instance.Role == link.Controller {
			wake = func() { a.Fleet.Wake(instance.ClusterID) }
			wake()
		}
		if err := a.Agents.Serve(instance.ID, conn, wake, attend); err != nil {
			a.Log.Debug("link ended", "instance", instance.ID, "error", err)
		}
	}, nil
}
