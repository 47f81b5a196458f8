package muster

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// execPatience is how long a command waits for its instance to come up.
const execPatience = 30 * time.Second

// exec joins the caller's connection to a command on an instance.
func (a api) exec(ctx context.Context, r *wire.Request, in client.ExecRequest) (func(net.Conn), error) {
	if in.Command.User == "" {
		return nil, fault.Invalid("command.user", "is required")
	}
	c, err := a.findCluster(ctx, r.Region, in.Cluster)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, execPatience)
	defer cancel()
	command, err := a.startCommand(ctx, c, in)
	if err != nil {
		return nil, err
	}
	return func(user net.Conn) {
		defer func() { _ = command.Close() }()
		if user == nil {
			return
		}
		go func() {
			_, _ = io.Copy(command, user) // however either side ends, the other is closed
			_ = command.Close()
		}()
		_, _ = io.Copy(user, command)
		_ = user.Close()
	}, nil
}

// startCommand chooses its target anew while that does not answer: after a
// restart, the store may still name an instance that has gone.
func (a api) startCommand(ctx context.Context, c *cluster.Cluster, in client.ExecRequest) (net.Conn, error) {
	for {
		instance, err := a.awaitTarget(ctx, c, in.Node)
		if err != nil {
			return nil, err
		}
		try, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		command, err := a.Agents.Open(try, instance.ID, link.Request{Exec: &in.Command})
		cancel()
		if err == nil {
			return command, nil
		}
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < time.Second || !errors.Is(err, context.DeadlineExceeded) {
			return nil, fault.Conflict(fault.Resource{}, "%s does not answer: %v", instance.Hostname, err)
		}
	}
}

// awaitTarget waits only for a login node, which is certain to come.
func (a api) awaitTarget(ctx context.Context, c *cluster.Cluster, node string) (*cluster.Instance, error) {
	for {
		snapshot, err := a.snapshot(ctx, c)
		if err != nil {
			return nil, err
		}
		if node != "" {
			return snapshot.InstanceNamed(node)
		}
		if instance, err := snapshot.LoginInstance(); instance != nil || err != nil {
			return instance, err
		}
		if !retry.Sleep(ctx, 20*time.Millisecond) {
			return nil, fault.Conflict(fault.Resource{}, "the login node of %s has not come up in %s; the server's log says why",
				c.Name, execPatience)
		}
	}
}
