package pcs

import (
	"context"
	"encoding/base64"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

type launchTemplate struct {
	ID      string `json:"id" wire:"required"`
	Version string `json:"version" wire:"required"`
}

type scaling struct {
	Min int `json:"minInstanceCount" wire:"required"`
	Max int `json:"maxInstanceCount" wire:"required"`
}

type instanceConfig struct {
	Type string `json:"instanceType"`
}

type spotOptions struct {
	Strategy *string `json:"allocationStrategy,omitempty" wire:"nonempty"`
}

type groupSlurm struct {
	IdleSeconds *int               `json:"scaleDownIdleTimeInSeconds,omitempty"`
	Settings    []setting          `json:"slurmCustomSettings,omitempty"`
	Gres        []slurm.GresRecord `json:"gresCustomSettings,omitempty"`
}

// groupOptions are the members that are optional in a create, an update and a reply alike.
type groupOptions struct {
	AMI            *string     `json:"amiId,omitempty"`
	PurchaseOption *string     `json:"purchaseOption,omitempty"`
	Spot           spotOptions `json:"spotOptions,omitzero"`
	Slurm          groupSlurm  `json:"slurmConfiguration,omitzero"`
	Lifecycle      *lifecycle  `json:"nodeLifecycleActions,omitempty"`
}

func (o groupOptions) change() cluster.GroupChange {
	return cluster.GroupChange{
		AMI: o.AMI, PurchaseOption: o.PurchaseOption, SpotStrategy: o.Spot.Strategy, Lifecycle: o.Lifecycle.domain(),
		IdleSeconds: o.Slurm.IdleSeconds, Settings: settingsIn(o.Slurm.Settings), Gres: given(o.Slurm.Gres),
	}
}

// groupBasics are the members that a create must have. A reply has them
// too, but for the template of a group that a stack made without one.
type groupBasics struct {
	SubnetIDs  []string         `json:"subnetIds" wire:"required"`
	Template   launchTemplate   `json:"customLaunchTemplate,omitzero" wire:"required"`
	ProfileARN string           `json:"iamInstanceProfileArn" wire:"required"`
	Scaling    scaling          `json:"scalingConfiguration" wire:"required"`
	Instances  []instanceConfig `json:"instanceConfigs" wire:"required"`
}

type groupShape struct {
	summary
	groupBasics
	groupOptions
	Errors []errorInfo `json:"errorInfo,omitempty"`
}

type groupReply struct {
	Group groupShape `json:"computeNodeGroup"`
}

func replyWithGroup(g *cluster.Group, err error) (groupReply, error) {
	if err != nil {
		return groupReply{}, err
	}
	spec, launch := g.Spec, g.Spec.Launch
	shape := groupShape{
		summary: summaryOf(&g.Resource),
		groupBasics: groupBasics{
			spec.SubnetIDs, launchTemplate(launch.Template), launch.ProfileARN, scaling(spec.Scaling),
			each(g.InstanceTypes, func(name string) instanceConfig { return instanceConfig{name} }),
		},
		groupOptions: groupOptions{
			AMI: unlessZero(launch.AMI), PurchaseOption: &spec.PurchaseOption,
			Spot: spotOptions{unlessZero(spec.SpotStrategy)}, Lifecycle: lifecycleOf(launch.Lifecycle),
		},
		Errors: errorsOf(g.ErrorInfo()),
	}
	if spec.IdleSeconds != 0 || len(spec.Settings)+len(spec.Gres) > 0 {
		shape.Slurm = groupSlurm{unlessZero(spec.IdleSeconds), settingsOut(spec.Settings), spec.Gres}
	}
	return groupReply{shape}, nil
}

func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

type createGroupRequest struct {
	mutation
	inCluster
	Name string `json:"computeNodeGroupName" wire:"required"`
	groupBasics
	groupOptions
	Tags map[string]string `json:"tags"`
}

func (a api) createGroup(ctx context.Context, r *wire.Request, in createGroupRequest) (groupReply, error) {
	change := in.change()
	change.SubnetIDs, change.ProfileARN = &in.SubnetIDs, &in.ProfileARN
	change.Template, change.Scaling = (*cluster.TemplateRef)(&in.Template), (*cluster.Scaling)(&in.Scaling)
	return replyWithGroup(a.clusters.CreateGroup(ctx, in.call(r), cluster.NewGroup{
		Cluster: in.Cluster, Name: in.Name, Tags: in.Tags, GroupChange: change,
		InstanceTypes: each(in.Instances, func(c instanceConfig) string { return c.Type }),
	}))
}

type groupRef struct {
	inCluster
	Group string `json:"computeNodeGroupIdentifier" wire:"required"`
}

func (g groupRef) child() cluster.Child {
	return cluster.Child{Cluster: g.Cluster, Identifier: g.Group}
}

func (a api) getGroup(ctx context.Context, r *wire.Request, in groupRef) (groupReply, error) {
	return replyWithGroup(a.clusters.GetGroup(ctx, r.Region, in.child()))
}

type updateGroupRequest struct {
	mutation
	groupRef
	groupOptions
	SubnetIDs  []string        `json:"subnetIds"`
	Template   *launchTemplate `json:"customLaunchTemplate"`
	ProfileARN *string         `json:"iamInstanceProfileArn"`
	Scaling    *scaling        `json:"scalingConfiguration"`
}

func (a api) updateGroup(ctx context.Context, r *wire.Request, in updateGroupRequest) (groupReply, error) {
	change := in.change()
	change.SubnetIDs, change.ProfileARN = given(in.SubnetIDs), in.ProfileARN
	change.Template, change.Scaling = (*cluster.TemplateRef)(in.Template), (*cluster.Scaling)(in.Scaling)
	return replyWithGroup(a.clusters.UpdateGroup(ctx, in.call(r), in.child(), change))
}

type deleteGroupRequest struct {
	mutation
	groupRef
}

func (a api) deleteGroup(ctx context.Context, r *wire.Request, in deleteGroupRequest) (empty, error) {
	return empty{}, a.clusters.DeleteGroup(ctx, in.call(r), in.child())
}

type groupList struct {
	Groups    []summary `json:"computeNodeGroups"`
	NextToken string    `json:"nextToken,omitempty"`
}

func (a api) listGroups(ctx context.Context, r *wire.Request, in childListRequest) (groupList, error) {
	page, err := a.clusters.ListGroups(ctx, r.Region, in.Cluster, in.domain())
	return groupList{each(page.Items, func(g *cluster.Group) summary { return summaryOf(&g.Resource) }), page.Next}, err
}

type registerRequest struct {
	inCluster
	BootstrapID string `json:"bootstrapId" wire:"required"`
}

type registerReply struct {
	NodeID           string     `json:"nodeID"`
	SharedSecret     string     `json:"sharedSecret"`
	Endpoints        []endpoint `json:"endpoints"`
	ClusterName      string     `json:"clusterName"`
	GroupID          string     `json:"computeNodeGroupId"`
	GroupName        string     `json:"computeNodeGroupName"`
	SchedulerVersion string     `json:"schedulerVersion"`
	Lifecycle        *lifecycle `json:"nodeLifecycleActions,omitempty"`
	// NextSharedSecret is Muster's own: PCS never has a node join in the midst of a rotation.
	NextSharedSecret string `json:"nextSharedSecret,omitempty"`
}

func (a api) register(ctx context.Context, r *wire.Request, in registerRequest) (registerReply, error) {
	node, err := a.clusters.Register(ctx, r.Region, r.Caller.InstanceID, in.Cluster, in.BootstrapID)
	if err != nil {
		return registerReply{}, err
	}
	return registerReply{
		NodeID: node.Node, SharedSecret: base64.StdEncoding.EncodeToString(node.Key), Endpoints: endpointsOf(node.Cluster),
		ClusterName: node.Cluster.Name, GroupID: node.Group.ID, GroupName: node.Group.Name,
		SchedulerVersion: node.Cluster.Applied.Version, Lifecycle: lifecycleOf(node.Group.Applied.Launch.Lifecycle),
		NextSharedSecret: base64.StdEncoding.EncodeToString(node.NextKey),
	}, nil
}
