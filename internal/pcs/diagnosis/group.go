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
	members := f.instancesWhere(func(i *cluster.Instance) bool { return i.Role == link.Compute && i.Compute.GroupID == g.ID })
	e := Explanation{
		Summary: fmt.Sprintf("The group %s is %s, with %d of at most %d nodes.", g.Name, g.Status, len(members), g.Spec.Scaling.Max),
		Causes:  append(f.obstacles(g), f.booting(members)...),
	}
	switch {
	case f.SlurmErr != nil:
		e.Causes = append(e.Causes, f.slurmIsAway())
	case len(e.Causes) > 0 || len(f.criticalProblems()) > 0:
		// There is a cause already, or WithProblems will add one.
	case len(members) >= g.Spec.Scaling.Max:
		e.Causes = []Cause{{Text: "It is at its maximum.", Fix: "For more nodes, raise its maxInstanceCount."}}
	case f.QueueOver(g.ID) == nil:
		e.Causes = []Cause{{
			Text: "It is in no queue, so no job can ask for its nodes.",
			Fix:  "Add it to a queue, or raise its minInstanceCount.",
		}}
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

// obstacles returns what keeps some or all of a group's nodes from jobs.
func (f Facts) obstacles(g *cluster.Group) (causes []Cause) {
	for _, note := range g.CapacityNotes(time.Now()) {
		causes = append(causes, Cause{Text: note})
	}
	for _, e := range g.Errors {
		causes = append(causes, Cause{Text: fmt.Sprintf("The group %s is %s: %s.", g.Name, g.Status, strings.TrimSuffix(e.Message, "."))})
	}
	// A rollback is one of the group's errors until its next update, and is told only once.
	if g.Rollback != nil && !slices.ContainsFunc(g.Errors, func(e cluster.ErrorInfo) bool { return e.Message == g.Rollback.Message() }) {
		causes = append(causes, Cause{Text: g.Rollback.Message(), InstanceID: g.Rollback.InstanceID})
	}
	if g.Spec.Scaling.Max == 0 {
		causes = append(causes, Cause{Text: fmt.Sprintf("The group %s has a maximum of 0.", g.Name), Fix: "Raise its maxInstanceCount."})
	}
	if g.Boots.Breaker.Failures > 0 {
		causes = append(causes, f.failedBoots(g))
	}
	return slices.Concat(causes, f.shutdownScripts(g), f.nodesOutOfService(g))
}

// shutdownScripts names the nodes that can have no job until their shutdown scripts have ended.
func (f Facts) shutdownScripts(g *cluster.Group) []Cause {
	ending := f.instancesWhere(func(i *cluster.Instance) bool { return i.Compute.GroupID == g.ID && i.Shutdown != nil })
	if len(ending) == 0 {
		return nil
	}
	var names []string
	for _, i := range ending {
		names = append(names, i.Hostname)
	}
	first := ending[0]
	return []Cause{{
		Text:       fmt.Sprintf("%s running the shutdown script, which may take up to %s.", nodesAre(names), first.Shutdown.Timeout),
		Fix:        fmt.Sprintf("Jobs can use a node again after that. `muster logs -f %s %s` follows the script.", f.Cluster.Name, first.ID),
		InstanceID: first.ID,
	}}
}

const capacityFix = "Muster tries again within a minute. To run sooner, ask for fewer nodes, or give the queue another group."

// nodesOutOfService returns a cause for each reason for which some of a group's nodes are drained or down.
func (f Facts) nodesOutOfService(g *cluster.Group) (causes []Cause) {
	byReason := map[string][]string{}
	for index := 1; index <= g.Nodes; index++ {
		name := slurm.NodeName(g.Name, index)
		node := f.Nodes[name]
		// Muster takes a paused group's nodes out of service, which failedBoots has explained.
		explained := node.HeldByMuster() && g.Boots.Breaker.Paused()
		if node.OutOfService() && !explained {
			byReason[node.Reason] = append(byReason[node.Reason], name)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		first := byReason[reason][0]
		cause := Cause{Text: fmt.Sprintf("%s out of service: %s.", nodesAre(byReason[reason]), strings.TrimPrefix(reason, slurm.ReasonPrefix))}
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
