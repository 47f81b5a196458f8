package diagnosis

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// ExplainGroup says why a group launches nothing, or that nothing stops it.
func (f Facts) ExplainGroup(g *cluster.Group) Explanation {
	members := f.members(g)
	e := Explanation{
		Summary: fmt.Sprintf("The group %s is %s, with %d of at most %d nodes.", g.Name, g.Status, len(members), g.Spec.Scaling.Max),
		Causes:  append(f.obstacles(g), f.booting(members)...),
	}
	switch scaling := g.Spec.Scaling; {
	case f.SlurmErr != nil:
		e.Causes = append(e.Causes, f.slurmIsAway())
	case len(e.Causes) > 0, len(f.stoppages()) > 0:
	case len(members) >= scaling.Max:
		e.Causes = []Cause{{Text: "It is at its maximum.", Fix: "For more nodes, raise its maxInstanceCount."}}
	case f.QueueOver(g.ID) == nil:
		e.Causes = []Cause{{Text: "It is in no queue, so no job can ask for its nodes.", Fix: "Add it to a queue, or raise its minInstanceCount."}}
	default:
		e.Causes = []Cause{{Text: "Nothing stops it. It launches a node when Slurm gives that to a job."}}
	}
	return e
}

func (f Facts) slurmIsAway() Cause {
	return Cause{
		Text: fmt.Sprintf("Slurm does not answer (%v), so nothing is launched or ended.", f.SlurmErr),
		Fix:  fmt.Sprintf("Read its log: `muster exec %s --node controller --user root -- tail /var/log/slurmctld.log`.", f.Cluster.Name),
	}
}

func (f Facts) members(g *cluster.Group) []*cluster.Instance {
	return slices.DeleteFunc(slices.Clone(f.Instances), func(i *cluster.Instance) bool { return i.Role != link.Compute || i.Compute.GroupID != g.ID })
}

// obstacles is what keeps some or all of a group's nodes from jobs.
func (f Facts) obstacles(g *cluster.Group) (causes []Cause) {
	for _, note := range g.CapacityNotes(time.Now()) {
		causes = append(causes, Cause{Text: note})
	}
	for _, e := range g.Errors {
		causes = append(causes, Cause{Text: fmt.Sprintf("The group %s is %s: %s.", g.Name, g.Status, strings.TrimSuffix(e.Message, "."))})
	}
	if g.Rollback != nil && !slices.ContainsFunc(g.Errors, func(e cluster.ErrorInfo) bool { return e.Message == g.Rollback.Message() }) {
		causes = append(causes, Cause{Text: g.Rollback.Message(), InstanceID: g.Rollback.InstanceID})
	}
	if g.Spec.Scaling.Max == 0 {
		causes = append(causes, Cause{Text: fmt.Sprintf("The group %s has a maximum of 0.", g.Name), Fix: "Raise its maxInstanceCount."})
	}
	if g.Boots.Breaker.Failures > 0 {
		causes = append(causes, f.failedBoots(g))
	}
	return append(causes, f.heldNodes(g)...)
}

func (f Facts) failedBoots(g *cluster.Group) Cause {
	breaker, names := g.Boots.Breaker, f.Cluster.Name+" "+g.Name
	cause := Cause{InstanceID: breaker.InstanceID}
	_, _, cause.Output = f.lastStep(breaker.InstanceID)
	cause.Fix = fmt.Sprintf("`muster logs %s %s` shows the whole boot, and `muster rehearse %s --script FILE` tries a fix.", f.Cluster.Name, breaker.InstanceID, names)
	if breaker.Paused() {
		cause.Text = fmt.Sprintf("Launches of the group %s are paused after %s.", g.Name, breaker.Tally())
		cause.Fix += fmt.Sprintf(" Then update the group, or run `muster resume %s`.", names)
	} else {
		cause.Text = fmt.Sprintf("The group %s has had %d of the %d failed boots in a row that would pause it.", g.Name, breaker.Failures, cluster.PauseAfter)
	}
	cause.Text += fmt.Sprintf(" On %s, %s.", breaker.Node, breaker.Detail)
	return cause
}

const capacityFix = "Muster tries again within a minute. To run sooner, ask for fewer nodes, or give the queue another group."

// heldNodes has a cause for each reason for which nodes are out of service.
func (f Facts) heldNodes(g *cluster.Group) (causes []Cause) {
	held := map[string][]string{}
	for index := 1; index <= g.Nodes; index++ {
		name := slurm.NodeName(g.Name, index)
		if node := f.Nodes[name]; node.OutOfService() && (!node.HeldByMuster() || !g.Boots.Breaker.Paused()) {
			held[node.Reason] = append(held[node.Reason], name)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(held)) {
		first := held[reason][0]
		cause := Cause{Text: fmt.Sprintf("%s out of service: %s.", nodesAre(held[reason]), strings.TrimPrefix(reason, slurm.ReasonPrefix))}
		if f.Nodes[first].HeldByAdmin() {
			cause.Fix = fmt.Sprintf("Muster leaves that standing. To undo it: `muster undrain %s %s`.", f.Cluster.Name, first)
		} else if strings.HasPrefix(reason, slurm.ReasonPrefix+slurm.NoCapacity) {
			cause.Fix = capacityFix
		}
		causes = append(causes, cause)
	}
	return causes
}

func nodesAre(names []string) string {
	if len(names) == 1 {
		return names[0] + " is"
	}
	return fmt.Sprintf("%s and %d more are", names[0], len(names)-1)
}

// booting tells of the instances that Slurm has not yet heard from, and what the oldest is doing.
func (f Facts) booting(instances []*cluster.Instance) []Cause {
	instances = slices.DeleteFunc(slices.Clone(instances), func(i *cluster.Instance) bool { return !i.State.Before(cluster.Running) })
	if len(instances) == 0 {
		return nil
	}
	slices.SortStableFunc(instances, func(a, b *cluster.Instance) int { return a.LaunchedAt.Compare(b.LaunchedAt) })
	var names []string
	for _, i := range instances {
		names = append(names, i.Hostname)
	}
	cause := Cause{
		Text: nodesAre(names) + " booting.", InstanceID: instances[0].ID,
		Fix: fmt.Sprintf("`muster logs -f %s %s` follows the boot.", f.Cluster.Name, names[0]),
	}
	if step, running, output := f.lastStep(instances[0].ID); running {
		cause.Text += fmt.Sprintf(" The %s step %q has run for %s.", step.Stage, step.Name, time.Since(step.Time).Round(time.Second))
		cause.Output = output
	}
	return []Cause{cause}
}
