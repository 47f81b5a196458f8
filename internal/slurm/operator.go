package slurm

import (
	"context"
	"strings"
)

// What an operator asks of Slurm through Muster stands, as if it had been typed into scontrol.

// DrainForOperator drains a node with a reason that Muster will not lift. The jobs that wait
// for it to boot are sent back first, as Slurm would take the node for failed under them.
func (c *Controller) DrainForOperator(ctx context.Context, node, reason string, unbegun []Job) error {
	// The prefix keeps the text from reading as one of Muster's reasons, or of Slurm's own.
	reason = "operator: " + strings.TrimPrefix(Reason(reason), ReasonPrefix)
	return c.sendBackThen(ctx, unbegun, updateArgs([]string{node}, "state=drain", "reason="+reason)...)
}

// Undrain puts a node that is drained or down back in service, whatever its power.
func (c *Controller) Undrain(ctx context.Context, name string, node Node) error {
	if node.Power == Off {
		return c.Release(ctx, []string{name})
	}
	if node.Down || node.RebootIssued { // Only a resume ends a reboot; see reboots.go.
		return c.Resume(ctx, []string{name})
	}
	// Resume would also cut short a node's powering down.
	return c.update(ctx, []string{name}, "state=undrain", noReason)
}

// Recycle drains a node, powers it down once its jobs have ended, and then puts it back in service.
func (c *Controller) Recycle(ctx context.Context, node string) error {
	return c.update(ctx, []string{node}, "state=power_down_asap")
}
