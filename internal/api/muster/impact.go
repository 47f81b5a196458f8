package muster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/slurm"
)

// addImpact works out what a plan's changes mean for the nodes, jobs and data that there are now.
func (a api) addImpact(ctx context.Context, plan *client.Plan) error {
	plan.Nodes, plan.Jobs, plan.Data = []client.NodeImpact{}, []client.JobImpact{}, []client.DataImpact{}
	byID := map[string]client.Change{}
	for _, change := range plan.Changes {
		if change.ID != "" {
			byID[change.ID] = change
		}
	}
	snapshots, err := a.snapshots(ctx)
	if err != nil {
		return err
	}
	for _, change := range plan.Changes {
		plan.Data = append(plan.Data, a.dataImpacts(ctx, change, snapshots)...)
	}
	jobs := askEach(ctx, a.Log, snapshots,
		func(ctx context.Context, snapshot *cluster.Snapshot) client.JobImpact {
			return a.jobImpact(ctx, snapshot, byID)
		},
		func(snapshot *cluster.Snapshot, err error) client.JobImpact {
			return client.JobImpact{Cluster: snapshot.Cluster.Name, IDs: []int{}, Error: err.Error()}
		})
	for i, snapshot := range snapshots {
		for _, g := range snapshot.Groups {
			change, err := a.changeForNodes(ctx, g, byID[g.ARN()], byID[g.Spec.Launch.Template.ID])
			if err != nil {
				return err
			}
			plan.Nodes = append(plan.Nodes, nodeImpacts(snapshot, g, change)...)
		}
		if len(jobs[i].IDs) > 0 || jobs[i].Error != "" {
			plan.Jobs = append(plan.Jobs, jobs[i])
		}
	}
	return nil
}

// removes reports whether the resource that there is now would, or might, be deleted.
func removes(c client.Change) bool {
	return !c.Retained && (c.Action == client.ActionDelete || c.Action == client.ActionReplace || c.Action == client.ActionMayReplace)
}

// launchProperties are the properties of a node group that make up cluster.GroupSpec.Revision.
var launchProperties = []string{
	"AmiId", "CustomLaunchTemplate", "IamInstanceProfileArn", "LaunchTemplateMode", "NodeLifecycleActions",
	"PurchaseOption", "SecurityGroupIds", "SshKeyName",
}

// changeForNodes returns a group's change as its nodes would see it, given the change to its launch template.
func (a api) changeForNodes(ctx context.Context, g *cluster.Group, change, ofTemplate client.Change) (client.Change, error) {
	newVersion := ofTemplate.Action == client.ActionReplace ||
		slices.ContainsFunc(ofTemplate.Properties, func(p client.PropertyChange) bool {
			return p.Name == "LaunchTemplateData" && !p.Unknown
		})
	properties := change.Properties
	change.Properties = nil
	for _, p := range properties {
		var ami string
		if p.Name == "CustomLaunchTemplate" && newVersion { // its number is not known, but it will differ
			p.Unknown = false
		} else if p.Name == "AmiId" && json.Unmarshal(p.After, &ami) == nil {
			isAlias, err := store.Read(ctx, a.DB, func(tx *store.Tx) (bool, error) { return ec2.ImageAlias(tx, ami) })
			if err != nil {
				return change, err
			}
			if running := g.Spec.Launch.Image; ami == running || isAlias && running == image.DefaultID {
				continue
			}
		}
		change.Properties = append(change.Properties, p)
	}
	return change, nil
}

func nodeImpacts(snapshot *cluster.Snapshot, g *cluster.Group, change client.Change) (impacts []client.NodeImpact) {
	var nodes []string
	for _, i := range snapshot.Instances {
		if i.Role == link.Compute && i.Compute.GroupID == g.ID && i.State.Before(cluster.Terminating) {
			nodes = append(nodes, i.Hostname)
		}
	}
	indexOf := func(node string) int { _, index := slurm.SplitNodeName(node); return index }
	slices.SortFunc(nodes, func(a, b string) int { return cmp.Compare(indexOf(a), indexOf(b)) })
	add := func(nodes []string, fate client.Fate, certain bool, reason string) {
		if len(nodes) > 0 {
			impacts = append(impacts, client.NodeImpact{
				Cluster: snapshot.Cluster.Name, Group: g.Name, Nodes: nodes, Fate: fate, Certain: certain, Reason: reason,
			})
		}
	}
	switch {
	case removes(change) && change.Action == client.ActionDelete:
		add(nodes, client.FateEnded, true, "the group is deleted")
		return impacts
	case removes(change):
		add(nodes, client.FateEnded, change.Action == client.ActionReplace, "the group is replaced")
		return impacts
	case change.Action == client.ActionReplace: // it is retained, as it is
		return nil
	}

	var causes []string
	certain := false
	for _, p := range change.Properties {
		var scaling struct{ MaxInstanceCount json.Number }
		if slices.Contains(launchProperties, p.Name) {
			causes, certain = append(causes, p.Name), certain || !p.Unknown
		} else if p.Name == "ScalingConfiguration" && json.Unmarshal(p.After, &scaling) == nil {
			most, err := scaling.MaxInstanceCount.Int64()
			surplus := slices.IndexFunc(nodes, func(node string) bool { return int64(indexOf(node)) > most })
			if err == nil && surplus >= 0 {
				add(nodes[surplus:], client.FateDrained, true, fmt.Sprintf("the maximum falls to %d", most))
				nodes = nodes[:surplus]
			}
		}
	}
	if len(causes) > 0 {
		add(nodes, client.FateReplaced, certain, "of a change to "+strings.Join(causes, " and "))
	}
	return impacts
}

func (a api) jobImpact(ctx context.Context, snapshot *cluster.Snapshot, byID map[string]client.Change) client.JobImpact {
	impact := client.JobImpact{Cluster: snapshot.Cluster.Name, IDs: []int{}}
	var queues, groups []string
	for _, q := range snapshot.Queues {
		if removes(byID[q.ARN()]) {
			queues = append(queues, q.Name)
		}
	}
	for _, g := range snapshot.Groups {
		if removes(byID[g.ARN()]) {
			groups = append(groups, g.Name)
		}
	}
	controller := a.controllerOf(snapshot)
	if controller == nil || len(queues)+len(groups) == 0 {
		return impact
	}
	jobs, err := controller.Jobs(ctx)
	if err != nil {
		impact.Error = err.Error()
	}
	for _, job := range jobs {
		if job.ConfinedTo(queues...) || len(slurm.InGroups(job.NodeNames(), groups...)) > 0 {
			impact.IDs = append(impact.IDs, job.ID)
		}
	}
	slices.Sort(impact.IDs)
	return impact
}
