package scaler

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// act carries out a plan. A step that fails does not keep the rest from being tried, and the next pass plans it again.
func (p *pass) act(ctx context.Context, plan Plan, world World) error {
	var errs []error
	// Launches come first, because jobs wait for them, unless there are nodes to reset.
	// Those have been fenced, and Slurm lifts a fence by itself, so nothing may delay the reset.
	launchFirst := len(plan.Reset) == 0
	if launchFirst {
		errs = append(errs, p.storeLaunches(ctx, plan.Launch))
	}
	// Ends are stored before Slurm is told, so that if the server dies in between, the next knows why each instance ended.
	errs = append(errs, p.storeJoinsAndEnds(ctx, plan))
	errs = append(errs, p.tellSlurm(ctx, plan))
	p.stopNodeKillers(ctx, plan, world.Jobs)
	if !launchFirst {
		errs = append(errs, p.storeLaunches(ctx, plan.Launch))
	}
	errs = append(errs, p.rejoin(ctx, plan.Rejoin, world.Nodes))
	errs = append(errs, p.storeShrinks(ctx, plan.Shrink))

	// The control loop gives Slurm a group's new size, or its old settings if a failed boot has rolled an update back.
	if len(plan.End)+len(plan.Shrink) > 0 {
		p.options.WakeInstances()
		p.options.WakeControl()
	}
	return errors.Join(errs...)
}

func (p *pass) groupNamed(name string) *cluster.Group {
	return p.Groups[slices.IndexFunc(p.Groups, func(g *cluster.Group) bool { return g.Name == name })]
}

func (p *pass) groupOfNode(node string) *cluster.Group {
	name, _ := slurm.SplitNodeName(node)
	return p.groupNamed(name)
}

// storeLaunches stores a pending instance for each launch, in one transaction, and has the instances loop launch them.
func (p *pass) storeLaunches(ctx context.Context, launches []Launch) error {
	if len(launches) == 0 {
		return nil
	}
	wanted := make([]*cluster.Instance, len(launches))
	for n, launch := range launches {
		wanted[n] = p.Cluster.NewInstance(link.Compute, launch.Node, time.Now())
		wanted[n].Reason, wanted[n].Compute = launch.Reason, p.groupOfNode(launch.Node).Compute()
	}
	_, err := p.options.Clusters.AddWhileThereIsRoom(ctx, wanted)
	p.options.WakeInstances()
	return err
}

func (p *pass) storeJoinsAndEnds(ctx context.Context, plan Plan) error {
	var progress []cluster.Progress
	for _, id := range plan.Joined {
		progress = append(progress, cluster.Progress{InstanceID: id, State: cluster.Running})
	}
	for _, end := range plan.End {
		progress = append(progress, instances.Ending(end.InstanceID, end.Reason, end.Detail))
	}
	return p.options.Clusters.Record(ctx, progress...)
}

// storeShrinks stores the groups' new numbers of nodes.
func (p *pass) storeShrinks(ctx context.Context, sizes map[string]int) error {
	var errs []error
	for name, nodes := range sizes {
		errs = append(errs, p.options.Clusters.SetGroupNodes(ctx, p.groupNamed(name).ID, nodes))
	}
	return errors.Join(errs...)
}

// rejoinEvery gives a slurmd that was restarted the time to register.
const rejoinEvery = 10 * time.Second

// rejoin restarts the slurmd of some nodes, so that it registers anew.
func (p *pass) rejoin(ctx context.Context, names []string, nodes map[string]slurm.Node) error {
	if len(names) == 0 {
		return nil
	}
	wanted := make(map[string]bool, len(names))
	for _, name := range names {
		wanted[name] = true
	}
	chosen := slices.DeleteFunc(slices.Clone(p.Instances), func(i *cluster.Instance) bool { return !wanted[i.Hostname] })

	ctx, cancel := context.WithTimeout(ctx, loop.AskTimeout)
	defer cancel()
	errs := loop.ForEach(ctx, chosen, func(ctx context.Context, _ int, i *cluster.Instance) error {
		restart := nodes[i.Hostname].Rejoin()
		switch {
		case i.State == cluster.Running: // Slurm has forgotten that it heard from the node.
			restart.StartedBefore = time.Now().Add(-rejoinEvery)
		case restart.StartedBefore.Before(p.slurmctldStartedAt): // It may have.
			restart.StartedBefore = p.slurmctldStartedAt
		}
		return p.options.Machine(i.ID).Do(ctx, link.Request{Restart: &restart}, io.Discard)
	})
	for n, i := range chosen {
		p.rejoined[i.ID] = errs[n] == nil
	}
	return errors.Join(errs...)
}
