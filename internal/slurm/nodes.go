package slurm

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Power is where a node is in Slurm's power-saving cycle.
type Power int

// The cycle, in order. A node whose slurmd registers goes straight to On.
const (
	Off Power = iota
	PoweringUp
	On
	PoweringDown
)

// Node is Slurm's view of a node.
type Node struct {
	Power Power
	// Allocated means that a job has the node, though it may be waiting for it to boot.
	Allocated bool
	// Completing means that a job's processes are still being cleared away.
	Completing bool
	Down       bool
	Drained    bool
	// Silent means that Slurm is waiting to hear from the node.
	Silent bool
	// RebootRequested means that `scontrol reboot` waits for the node's jobs, and RebootIssued that slurmd has been told.
	RebootRequested, RebootIssued bool
	// NextState is what Slurm is to make of the node after the reboot. It is empty if nothing is to change.
	NextState string
	// PowerUpAsked and PowerDownAsked are requests that Slurm has yet to act on.
	PowerUpAsked, PowerDownAsked bool
	Reason                       string
	// Timed means that Slurm is to resume the node by itself, as ResumeAfter asks.
	Timed bool
	// SlurmdStarted is when the last slurmd to register started, to the second.
	SlurmdStarted time.Time
	// State is in Slurm's words, such as "IDLE+CLOUD+POWERED_DOWN".
	State string
	// Features, Gres and Weight are as slurm.conf has them, or as an administrator has changed them.
	Features, Gres string
	Weight         int
}

// Rejoin is for a node that is still powering up though its slurmd has
// registered. slurmctld passes over, for good, one that started in a second
// before it began to power the node up, and Muster is often that quick.
func (n Node) Rejoin() link.Restart {
	return link.Restart{Daemon: "slurmd", StartedBefore: n.SlurmdStarted.Add(time.Second)}
}

// Busy reports whether a job would suffer if the node were ended.
func (n Node) Busy() bool { return n.Allocated || n.Completing }

func (n Node) rebooting() bool { return n.RebootRequested || n.RebootIssued }

// Drain lets the nodes' jobs finish and gives them no more.
func (c *Controller) Drain(ctx context.Context, nodes []string, reason string) error {
	return c.update(ctx, nodes, "state=drain", "reason="+reason)
}

// Resume puts drained nodes that are up back in service.
func (c *Controller) Resume(ctx context.Context, nodes []string) error {
	return c.update(ctx, nodes, "state=resume", noReason)
}

// Release puts nodes that are off back in service. Resume would leave them
// Silent, and slurmctld then loses the use of them at its next reconfiguration.
func (c *Controller) Release(ctx context.Context, nodes []string) error {
	return c.update(ctx, nodes, "state=idle", noReason)
}

// PowerDown has Slurm power the nodes down once it knows them to be idle.
func (c *Controller) PowerDown(ctx context.Context, nodes []string) error {
	return c.update(ctx, nodes, "state=power_down")
}

// Relabel changes only the nodes' reason.
func (c *Controller) Relabel(ctx context.Context, nodes []string, reason string) error {
	return c.update(ctx, nodes, "reason="+reason)
}

// Fence keeps new jobs off nodes and, unlike a drain, harms none that waits for them to boot. It is
// only for the moment before a reset, as Slurm lifts it when a slurmd answers, and as a power-down begins or ends.
func (c *Controller) Fence(ctx context.Context, nodes []string) error {
	return c.update(ctx, nodes, "state=noresp")
}

// RemoveFromPartitions keeps new jobs off a group's nodes for good. No state of a node
// would do: a drain fails the jobs that wait for it to boot, and a Fence does not last.
func (c *Controller) RemoveFromPartitions(ctx context.Context, group string) error {
	live, err := c.liveConfig(ctx, showPartitions)
	if live == nil {
		return err
	}
	for name, partition := range live.Partitions {
		if members := InGroups(namesIn(partition.Get("Nodes")), group); len(members) > 0 {
			_, failure := c.run(ctx, "scontrol", "update", "partitionname="+name, "nodes-="+strings.Join(members, ","))
			err = errors.Join(err, failure)
		}
	}
	return err
}

// nowhere is an address to which a TCP connection fails at once, with no packet sent.
const nowhere = "255.255.255.255"

// Disconnect has slurmctld forget the addresses of nodes whose instances are dead,
// until it has powered them down. It would otherwise spend ten seconds trying to
// order each to end its jobs. The jobs' other nodes would wait for that, and the
// order could reach the node's next instance and end a job's next run.
func (c *Controller) Disconnect(ctx context.Context, nodes []string) error {
	return c.update(ctx, nodes, "nodeaddr="+strings.Join(slices.Repeat([]string{nowhere}, len(nodes)), ","))
}

// resetScript takes the nodes and their reason.
//
// Down comes first: on a node that is not, Slurm would wait for the dead slurmd
// to confirm that its jobs have ended. The hook ends the prologs that wait for
// the nodes: a job that gets a second prolog while its first runs never starts.
var resetScript = `
scontrol update nodename="$1" state=down reason="$2" && scontrol update nodename="$1" state=power_down_force
code=$?
` + HookSuspend.path() + ` "$1"
exit $code`

// Reset tells Slurm that the nodes have no instance. They end up down and powered off. The
// unbegun jobs are sent back first. Of the rest, those that allow it are requeued, and the others fail.
func (c *Controller) Reset(ctx context.Context, nodes []string, reason string, unbegun []Job) error {
	return c.sendBackThen(ctx, unbegun, "sh", "-c", resetScript, "reset", strings.Join(nodes, ","), reason)
}

func (c *Controller) update(ctx context.Context, nodes []string, changes ...string) error {
	_, err := c.run(ctx, updateArgs(nodes, changes...)...)
	return err
}

func updateArgs(nodes []string, changes ...string) []string {
	return append([]string{"scontrol", "update", "nodename=" + strings.Join(nodes, ",")}, changes...)
}
