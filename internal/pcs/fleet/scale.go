package fleet

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// afterActing is the wait before a plan's effect is looked at. It is not zero,
// so that a change which Slurm accepts and does not make cannot spin the loop.
const afterActing = 50 * time.Millisecond

// scale observes, plans and acts once.
func (r *reconciler) scale(ctx context.Context) (wait time.Duration, err error) {
	noticeErr := r.giveNotice(ctx)
	mayScale, recoveryWait := r.helpRecovery(ctx)
	if !mayScale {
		return recoveryWait, noticeErr
	}
	r.foreseeShortages(ctx)
	world, plan, err := r.plan(ctx)
	if err != nil {
		return plan.LookAgain, errors.Join(noticeErr, err)
	}
	wait = min(plan.LookAgain, recoveryWait, r.guard(ctx, world.Nodes))
	if plan.Acts() {
		r.pauseGroups(r.Instances, plan.End)
		wait, err = afterActing, r.act(ctx, plan, world.Nodes)
	}
	soon, restartErr := r.hastenRestarts(ctx)
	return min(wait, soon), errors.Join(noticeErr, err, restartErr)
}

// act launches first, because jobs are waiting for that, unless there are nodes to reset: their fence may not outlast the launches.
func (r *reconciler) act(ctx context.Context, plan Plan, nodes map[string]slurm.Node) (err error) {
	tend := func() error {
		return errors.Join(r.recordJoins(ctx, plan), r.mark(ctx, plan.End), r.tellSlurm(ctx, plan))
	}
	if len(plan.Reset) > 0 {
		err = errors.Join(tend(), r.launchNodes(ctx, plan))
	} else {
		err = errors.Join(r.launchNodes(ctx, plan), tend())
	}
	return errors.Join(err, r.rejoin(ctx, plan, nodes), r.shrink(ctx, plan))
}

// mostTurnsAhead is enough to drain a node, take its jobs off it and let them
// start again, and keeps a cluster that is never quiet from starving its operations.
const mostTurnsAhead = 4

// scaleAhead gives scaling a turn before a try at an operation or a rotation,
// which may take minutes: between any two tries, and before the first too if an
// instance is dead or about to be taken away, as its jobs cannot wait.
func (r *reconciler) scaleAhead(ctx context.Context) (acted bool, err error) {
	slow := func(p *cluster.Resource) bool { return p.Status != cluster.Deleting }
	started := func(i *cluster.Instance) bool { return i.ID == r.controllerID && i.State == cluster.Running }
	doomed := func(i *cluster.Instance) bool {
		return i.Role == link.Compute && i.State == cluster.Running && (r.death(i.ID) != "" || !r.interruptAt(i).IsZero())
	}
	workWaits := slices.ContainsFunc(r.InProgress(), slow) || r.rotationIsDue() || r.operated && r.failures > 0
	if workWaits && r.turnsAhead < mostTurnsAhead && slices.ContainsFunc(r.Instances, started) && (r.operated || slices.ContainsFunc(r.Instances, doomed)) {
		began := time.Now()
		wait, err := r.scale(ctx)
		if !r.hinderedSince.IsZero() { // this time is not the operation's
			r.hinderedSince = r.hinderedSince.Add(time.Since(began))
		}
		if err != nil { // the operation may be the cure
			r.turnsAhead = mostTurnsAhead
			return true, err
		} else if wait <= afterActing {
			r.turnsAhead++
			return true, nil
		}
	}
	r.turnsAhead = 0
	return false, nil
}

func (r *reconciler) plan(ctx context.Context) (World, Plan, error) {
	nodes, err := r.scheduler.Nodes(ctx)
	world := r.world(nodes, err == nil)
	plan := MakePlan(world)
	if !plan.NeedsJobs {
		return world, plan, err
	}
	// Without the fence, a job could be given a node between the reading and the reset, and die of it.
	if err = ifAny(ctx, sortedValues(plan.Reset), r.scheduler.Fence); err == nil {
		world.Jobs, err = r.scheduler.Jobs(ctx)
	}
	world.Observed, world.JobsKnown = err == nil, true
	return world, MakePlan(world), err
}

// drainOutdated keeps new jobs off the nodes that an update of a group will
// replace or drop, so that this is so by the time that the update is reported done.
func (r *reconciler) drainOutdated(ctx context.Context, updated *cluster.Resource) {
	g := r.Group(updated.ID)
	if g == nil || g.Status != cluster.Updating || len(r.instancesWhere(func(i *cluster.Instance) bool { return i.Compute.GroupID == g.ID })) == 0 {
		return
	}
	nodes, err := r.scheduler.Nodes(ctx)
	defer func(applied *cluster.GroupSpec) { g.Applied = applied }(g.Applied)
	g.Applied = &g.Spec
	if err = errors.Join(err, byReason(ctx, MakePlan(r.world(nodes, err == nil)).Drain, r.scheduler.Drain)); err != nil {
		r.Log.Warn("draining is left to a later pass", "group", g.Name, "error", err) // Slurm has the update, so it must not fail now
	}
}

func (r *reconciler) groupNamed(name string) *cluster.Group {
	return r.Groups[slices.IndexFunc(r.Groups, func(g *cluster.Group) bool { return g.Name == name })]
}

func (r *reconciler) launchNodes(ctx context.Context, plan Plan) error {
	first, rest := r.splitAtLastShortage(plan.Launch)
	added, err := r.addInstances(ctx, first)
	if err != nil {
		return err
	}
	failed, err := r.launch(ctx, slices.Concat(added, r.instancesWithIDs(plan.Relaunch)))
	live := slices.Concat(r.Instances, added)
	r.pauseGroups(live, failed)

	rest = slices.DeleteFunc(rest, func(launch Launch) bool { return time.Now().Before(r.pauses[r.groupOfNode(launch.Node).ID].until) })
	if err != nil || len(rest) == 0 {
		return err
	}
	if added, err = r.addInstances(ctx, rest); err != nil {
		return err
	}
	alsoFailed, err := r.launch(ctx, added)
	r.pauseGroups(slices.Concat(live, added), slices.Concat(failed, alsoFailed))
	return err
}

// splitAtLastShortage keeps back the launches that would take a group more than
// one past the size at which it lately ran out of room. That one shows whether
// there is more room now, so a try that fails leaves one record, and not hundreds.
func (r *reconciler) splitAtLastShortage(launches []Launch) (first, rest []Launch) {
	sizes := map[string]int{}
	for _, i := range r.Instances {
		if i.Role == link.Compute && i.State.Before(cluster.Terminating) {
			sizes[i.Compute.GroupID]++
		}
	}
	probed := map[string]bool{}
	for _, launch := range launches {
		id := r.groupOfNode(launch.Node).ID
		if probed[id] {
			rest = append(rest, launch)
			continue
		}
		first = append(first, launch)
		sizes[id]++
		p := r.pauses[id]
		probed[id] = p != nil && p.shortage && time.Since(p.until) < longestPause && sizes[id] > p.fits
	}
	return first, rest
}

func (r *reconciler) groupOfNode(node string) *cluster.Group {
	name, _ := slurm.SplitNodeName(node)
	return r.groupNamed(name)
}

func (r *reconciler) addInstances(ctx context.Context, launches []Launch) ([]*cluster.Instance, error) {
	if len(launches) == 0 {
		return nil, nil
	}
	wanted := make([]*cluster.Instance, len(launches))
	for n, launch := range launches {
		wanted[n] = r.Cluster.NewInstance(link.Compute, launch.Node, time.Now())
		wanted[n].Reason, wanted[n].Compute = launch.Reason, r.groupOfNode(launch.Node).Compute()
	}
	return r.Clusters.AddWhileThereIsRoom(ctx, wanted)
}

func (r *reconciler) instancesWithIDs(ids []string) []*cluster.Instance {
	wanted := setOf(ids)
	return r.instancesWhere(func(i *cluster.Instance) bool { return wanted[i.ID] })
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// rejoinEvery gives a slurmd that was restarted the time to register.
const rejoinEvery = 10 * time.Second

func (r *reconciler) rejoin(ctx context.Context, plan Plan, nodes map[string]slurm.Node) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	wanted := setOf(plan.Rejoin)
	instances := r.instancesWhere(func(i *cluster.Instance) bool { return wanted[i.Hostname] })
	return errors.Join(inParallel(ctx, instances, func(ctx context.Context, _ int, i *cluster.Instance) error {
		restart := nodes[i.Hostname].Rejoin()
		if i.State == cluster.Running { // Slurm has forgotten that it heard from the node
			restart.StartedBefore = time.Now().Add(-rejoinEvery)
		}
		return r.Machine(i.ID).Do(ctx, link.Request{Restart: &restart}, io.Discard)
	})...)
}

func (r *reconciler) recordJoins(ctx context.Context, plan Plan) error {
	var news []cluster.Progress
	grown := map[string]bool{}
	for _, instance := range r.instancesWithIDs(plan.Joined) {
		joined := cluster.Progress{InstanceID: instance.ID, State: cluster.Running}
		if address := r.found[instance.ID].Address; address.IsValid() {
			joined.Address = address.String()
		}
		news, grown[instance.Compute.GroupID] = append(news, joined), true
	}
	for groupID := range grown {
		r.noteGrowth(groupID)
	}
	return r.Clusters.Record(ctx, news...)
}

// shrink only stores the new count; the next pass gives it to Slurm.
func (r *reconciler) shrink(ctx context.Context, plan Plan) error {
	var errs []error
	for name, nodes := range plan.Shrink {
		errs = append(errs, r.Clusters.SetGroupNodes(ctx, r.groupNamed(name).ID, nodes))
	}
	return errors.Join(errs...)
}
