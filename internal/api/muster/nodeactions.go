package muster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// intervene runs an action on a cluster's Slurm, and has the scaler and the views read its outcome.
func (a api) intervene(
	ctx context.Context, region, name string, act func(*cluster.Snapshot, *slurm.Controller) (string, error),
) (client.Outcome, error) {
	snapshot, err := a.findSnapshot(ctx, region, name)
	if err != nil {
		return client.Outcome{}, err
	}
	controller := a.controllerOf(snapshot)
	if controller == nil {
		return client.Outcome{}, slurmIsAway(snapshot, errNoController)
	}
	message, err := act(snapshot, controller)
	controller.Reader().Forget()
	a.Fleet.Wake(snapshot.Cluster.ID)
	return client.Outcome{Message: message}, err
}

// target is a node as a fresh read shows it, with the means to act on it.
type target struct {
	slurm.Node
	snapshot   *cluster.Snapshot
	controller *slurm.Controller
}

// onNode is intervene for an action on one node.
func (a api) onNode(ctx context.Context, r *wire.Request, in client.NodeRequest, act func(target) (string, error)) (client.Outcome, error) {
	return a.intervene(ctx, r.Region, in.Cluster, func(snapshot *cluster.Snapshot, controller *slurm.Controller) (string, error) {
		nodes, err := controller.Nodes(ctx)
		if err != nil {
			return "", slurmIsAway(snapshot, err)
		}
		node, known := nodes[in.Node] // so that no list of nodes, nor ALL, reaches scontrol
		if !known {
			return "", noSuchNode(snapshot, in.Node, slices.Sorted(maps.Keys(nodes)))
		}
		return act(target{node, snapshot, controller})
	})
}

func noSuchNode(snapshot *cluster.Snapshot, name string, known []string) error {
	return fault.NotFound(fault.Resource{Type: "Node", ID: name},
		"the cluster %s has no node %.80q%s; `muster exec %[1]s -- sinfo -N` lists them",
		snapshot.Cluster.Name, name, fault.Suggest(name, known))
}

func refusedBySlurm(err error) error {
	if err == nil {
		return nil
	}
	return fault.Conflict(fault.Resource{}, "Slurm did not take the change: %v", err)
}

const maxReasonBytes = 256

func (a api) drainNode(ctx context.Context, r *wire.Request, in client.DrainRequest) (client.Outcome, error) {
	if len(in.Reason) > maxReasonBytes {
		return client.Outcome{}, fault.Invalid("reason", "must have at most %d bytes, not %d", maxReasonBytes, len(in.Reason))
	}
	return a.onNode(ctx, r, in.NodeRequest, func(node target) (_ string, err error) {
		var unbegun []slurm.Job
		message := in.Node + " is drained, and takes no job until it is undrained."
		switch {
		case node.Power == slurm.On && node.PowerDownAsked:
			return "", fault.Conflict(fault.Resource{}, "%s is about to be powered down, which lifts any drain; drain it after that",
				in.Node)
		case node.Busy() && node.Power != slurm.On:
			if unbegun, err = jobsWaitingFor(ctx, node, in.Node); err != nil {
				return "", err
			}
			message = in.Node + " is drained. The jobs that were waiting for it to boot are back in the queue."
		case node.Busy():
			message = in.Node + " is draining: its jobs run on, and it takes no more."
		}
		return message, refusedBySlurm(node.controller.DrainForOperator(ctx, in.Node,
			cmp.Or(strings.TrimSpace(in.Reason), "drained"), unbegun))
	})
}

// jobsWaitingFor returns the jobs of a node that is booting, if they can all go back to the queue.
func jobsWaitingFor(ctx context.Context, node target, name string) ([]slurm.Job, error) {
	jobs, err := node.controller.Jobs(ctx)
	if err != nil {
		return nil, slurmIsAway(node.snapshot, err)
	}
	jobs = slices.DeleteFunc(jobs, func(job slurm.Job) bool {
		return job.State != slurm.JobConfiguring || !slices.Contains(job.NodeNames(), name)
	})
	for _, job := range jobs {
		if job.Interactive {
			return nil, fault.Conflict(fault.Resource{},
				"Slurm would end job %s, an srun or salloc that waits for %s to boot; drain the node once it is up, or cancel the job",
				job.Label, name)
		}
	}
	return jobs, nil
}

// whyNotUndrain says why a node that is out of service cannot be put back, or is "".
func whyNotUndrain(node slurm.Node) string {
	switch {
	case node.HeldByMuster():
		return "Muster holds it, and lifts that when the cause has gone: " + strings.TrimPrefix(node.Reason, slurm.ReasonPrefix)
	case node.PowerDownAsked:
		return "it is being replaced, and returns to service after that"
	}
	return ""
}

func (a api) undrainNode(ctx context.Context, r *wire.Request, in client.NodeRequest) (client.Outcome, error) {
	return a.onNode(ctx, r, in, func(node target) (string, error) {
		if !node.OutOfService() {
			return in.Node + " is in service already.", nil
		}
		if why := whyNotUndrain(node.Node); why != "" {
			return "", fault.Conflict(fault.Resource{}, "%s cannot be undrained: %s", in.Node, why)
		}
		return in.Node + " is back in service.", refusedBySlurm(node.controller.Undrain(ctx, in.Node, node.Node))
	})
}

func (a api) replaceNode(ctx context.Context, r *wire.Request, in client.ReplaceRequest) (client.Outcome, error) {
	if in.Node == loginHost {
		return a.replaceLogin(ctx, r, in)
	}
	const next = " The node gets a new instance when it is next needed."
	return a.onNode(ctx, r, in.NodeRequest, func(node target) (string, error) {
		instance, err := node.snapshot.InstanceNamed(in.Node)
		switch {
		case err != nil:
			return "", fault.Conflict(fault.Resource{}, "%s has no instance to replace; its next one will be new", in.Node)
		case in.Now:
			return "The instance of " + in.Node + " is being terminated." + next, a.terminateNow(ctx, instance)
		case node.Power != slurm.On:
			return "", fault.Conflict(fault.Resource{}, "%s is booting or stopping; wait for that, or replace it at once (--now)", in.Node)
		}
		return "The instance of " + in.Node + " ends once it has no job." + next, refusedBySlurm(node.controller.Recycle(ctx, in.Node))
	})
}

// loginHost is the built-in login instance, which is no node of Slurm's.
const loginHost = "login"

// replaceLogin is how the instance whose sshd is published gets a refreshed image.
func (a api) replaceLogin(ctx context.Context, r *wire.Request, in client.ReplaceRequest) (client.Outcome, error) {
	snapshot, err := a.findSnapshot(ctx, r.Region, in.Cluster)
	if err != nil {
		return client.Outcome{}, err
	}
	instance, err := snapshot.InstanceNamed(loginHost)
	if err != nil {
		return client.Outcome{}, err
	}
	if !in.Now {
		return client.Outcome{}, fault.Conflict(fault.Resource{},
			"replacing the login instance ends its sessions, with the srun and salloc jobs that they run, though no batch job; "+
				"add --now to go ahead")
	}
	err = a.terminateNow(ctx, instance)
	a.Fleet.Wake(snapshot.Cluster.ID)
	return client.Outcome{Message: "The login instance is being replaced."}, err
}

func (a api) terminateNow(ctx context.Context, instance *cluster.Instance) error {
	return a.Clusters.Record(ctx, cluster.Progress{
		InstanceID: instance.ID, State: cluster.Terminating, Reason: cluster.ReplacementRequested,
		Detail: "an operator had it replaced at once",
	})
}
