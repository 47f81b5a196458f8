package agent

import (
	"context"
	"io"
	"net"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// startController serves slurmctld, which the server starts.
func (a *agent) startController(ctx context.Context) error {
	nodes := newNodeWatch(func(ctx context.Context) (map[string]slurm.Node, error) { return slurm.ReadNodes(ctx, a) }, a.poke)
	go nodes.run(ctx)
	go a.settleCrashes(ctx)
	downs := new(slurm.DownKeeper)
	hearOfDowns, hearOfReasons := a.keepDowns(ctx, downs), a.keepReasons(ctx)
	a.keepSpools(ctx, func(message link.Message) {
		if node, ok := slurm.NodeHeardFrom(message); ok {
			nodes.heard(node)
		}
		hearOfDowns(message)
		hearOfReasons(message)
	})
	return a.serveHooks(ctx, nodes, downs)
}

// serveHooks answers slurmctld's hooks in the background. They carry no orders
// to the server, which works from Slurm's own state; so a hook that runs twice,
// or while the server is away, does no harm.
func (a *agent) serveHooks(ctx context.Context, nodes *nodeWatch, downs *slurm.DownKeeper) error {
	for _, file := range slurm.HookFiles() {
		if err := writeFile(file); err != nil {
			return err
		}
	}
	listener, err := net.Listen("tcp", slurm.HookAddress)
	if err != nil {
		return err
	}
	go acceptAll(ctx, listener, func(conn net.Conn) { a.serveHook(ctx, conn, nodes, downs) })
	return nil
}

func (a *agent) serveHook(ctx context.Context, conn net.Conn, nodes *nodeWatch, downs *slurm.DownKeeper) {
	defer func() { // these fail only for a hook that Slurm has killed
		_, _ = io.WriteString(conn, slurm.HookAnswer)
		_ = conn.Close()
	}()
	call, err := slurm.ReadHookCall(conn)
	if err != nil {
		a.log.Warn("hook", "error", err) // Slurm's own timers still start the job
	}
	if call.Hook != slurm.HookProlog {
		nodes.forget(call.Nodes)
		if call.Hook == slurm.HookSuspend {
			nodes.dismiss(call.Nodes)
		}
		a.poke()
		return
	}
	ctx, cancel := context.WithTimeout(ctx, slurm.ResumeTimeout)
	defer cancel()
	go func() { // Slurm kills the prolog of a cancelled job
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	}()
	if !a.recovery.admit(ctx, call.Run.Ref) {
		return
	}
	turnedBack, err := downs.TurnBackFromDownNode(ctx, a, call)
	if err != nil {
		a.log.Warn("cannot keep a job off a node that an administrator has set down", "error", err)
	} else if turnedBack {
		return
	}
	up := nodes.await(ctx, call.Nodes)
	if up && call.HasScript {
		if err := a.recovery.logLaunch(call.Run); err != nil {
			a.log.Warn("cannot log a job's launch", "error", err)
		}
	}
}
