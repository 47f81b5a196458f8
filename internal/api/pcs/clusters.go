package pcs

import (
	"cmp"
	"context"
	"strconv"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

type scheduler struct {
	Type    string `json:"type" wire:"required"`
	Version string `json:"version" wire:"required"`
}

type networking struct {
	SubnetIDs        []string `json:"subnetIds"`
	SecurityGroupIDs []string `json:"securityGroupIds,omitempty"`
	Type             string   `json:"networkType,omitempty" wire:"nonempty"`
}

type clusterSlurm struct {
	IdleSeconds *int        `json:"scaleDownIdleTimeInSeconds"`
	Settings    []setting   `json:"slurmCustomSettings,omitempty"`
	Slurmdbd    []setting   `json:"slurmdbdCustomSettings,omitempty"`
	Cgroup      []setting   `json:"cgroupCustomSettings,omitempty"`
	Accounting  *accounting `json:"accounting"`
	REST        *slurmREST  `json:"slurmRest"`
}

type accounting struct {
	PurgeDays *int          `json:"defaultPurgeTimeInDays"`
	Mode      *cluster.Mode `json:"mode"`
}

type slurmREST struct {
	Mode *cluster.Mode `json:"mode"`
}

func (s clusterSlurm) change() cluster.Change {
	change := cluster.Change{IdleSeconds: s.IdleSeconds, Settings: settingsIn(s.Settings), Slurmdbd: settingsIn(s.Slurmdbd), Cgroup: settingsIn(s.Cgroup)}
	if s.Accounting != nil {
		change.Accounting, change.PurgeDays = s.Accounting.Mode, s.Accounting.PurgeDays
	}
	if s.REST != nil {
		change.REST = s.REST.Mode
	}
	return change
}

type endpoint struct {
	Type    string `json:"type"`
	Address string `json:"privateIpAddress"`
	Port    string `json:"port"`
}

func endpointsOf(c *cluster.Cluster) (all []endpoint) {
	for _, e := range c.Endpoints() {
		all = append(all, endpoint{e.Type, c.ControllerAddress, strconv.Itoa(e.Port)})
	}
	return all
}

type secretVersion struct {
	ARN     string `json:"secretArn"`
	Version string `json:"secretVersion"`
}

type clusterShape struct {
	summary
	Scheduler scheduler    `json:"scheduler"`
	Size      cluster.Size `json:"size"`
	Slurm     struct {
		clusterSlurm
		AuthKey secretVersion `json:"authKey"`
		JWT     struct {
			Key secretVersion `json:"jwtKey"`
		} `json:"jwtAuth,omitzero"`
	} `json:"slurmConfiguration"`
	Networking networking  `json:"networking"`
	Endpoints  []endpoint  `json:"endpoints,omitempty"`
	Errors     []errorInfo `json:"errorInfo,omitempty"`
}

type clusterReply struct {
	Cluster clusterShape `json:"cluster"`
}

func replyWithCluster(c *cluster.Cluster, err error) (clusterReply, error) {
	if err != nil {
		return clusterReply{}, err
	}
	spec := c.Spec
	shape := clusterShape{
		summary: summaryOf(&c.Resource), Scheduler: scheduler{"SLURM", spec.Version}, Size: c.Size,
		Networking: networking(c.Networking), Endpoints: endpointsOf(c), Errors: errorsOf(c.Errors),
	}
	shape.Networking.Type = cmp.Or(shape.Networking.Type, "IPV4")
	shape.Slurm.clusterSlurm = clusterSlurm{
		&spec.IdleSeconds, settingsOut(spec.Settings), settingsOut(spec.Slurmdbd), settingsOut(spec.Cgroup),
		&accounting{&spec.PurgeDays, &spec.Accounting}, &slurmREST{&spec.REST},
	}
	shape.Slurm.AuthKey.ARN, shape.Slurm.AuthKey.Version = c.KeyARN, c.KeyVersion
	if spec.REST == cluster.ModeStandard {
		shape.Slurm.JWT.Key = secretVersion(c.TokenKey)
	}
	return clusterReply{shape}, nil
}

type createClusterRequest struct {
	mutation
	Name       string            `json:"clusterName" wire:"required"`
	Scheduler  scheduler         `json:"scheduler" wire:"required"`
	Size       cluster.Size      `json:"size" wire:"required"`
	Networking networking        `json:"networking" wire:"required"`
	Slurm      clusterSlurm      `json:"slurmConfiguration"`
	Tags       map[string]string `json:"tags"`
}

func (a api) createCluster(ctx context.Context, r *wire.Request, in createClusterRequest) (clusterReply, error) {
	change := in.Slurm.change()
	change.Version = &in.Scheduler.Version
	// An update has the same shape, but may leave these out.
	if in.Slurm.Accounting != nil && change.Accounting == nil {
		return clusterReply{}, fault.Invalid("slurmConfiguration.accounting.mode", "is required")
	}
	if in.Slurm.REST != nil && change.REST == nil {
		return clusterReply{}, fault.Invalid("slurmConfiguration.slurmRest.mode", "is required")
	}
	return replyWithCluster(a.clusters.CreateCluster(ctx, in.call(r), cluster.NewCluster{
		Name: in.Name, Scheduler: in.Scheduler.Type, Size: in.Size, Networking: cluster.Networking(in.Networking), Tags: in.Tags, Change: change,
	}))
}

func (a api) getCluster(ctx context.Context, r *wire.Request, in inCluster) (clusterReply, error) {
	return replyWithCluster(a.clusters.GetCluster(ctx, r.Region, in.Cluster))
}

type updateClusterRequest struct {
	mutation
	inCluster
	Slurm     clusterSlurm `json:"slurmConfiguration"`
	Scheduler struct {
		Version *string `json:"version" wire:"required"`
	} `json:"scheduler"`
}

func (a api) updateCluster(ctx context.Context, r *wire.Request, in updateClusterRequest) (clusterReply, error) {
	change := in.Slurm.change()
	change.Version = in.Scheduler.Version
	return replyWithCluster(a.clusters.UpdateCluster(ctx, in.call(r), in.Cluster, change))
}

type deleteClusterRequest struct {
	mutation
	inCluster
}

func (a api) deleteCluster(ctx context.Context, r *wire.Request, in deleteClusterRequest) (empty, error) {
	return empty{}, a.clusters.DeleteCluster(ctx, in.call(r), in.Cluster)
}

type clusterList struct {
	Clusters  []summary `json:"clusters"`
	NextToken string    `json:"nextToken,omitempty"`
}

func (a api) listClusters(ctx context.Context, r *wire.Request, in paging) (clusterList, error) {
	page, err := a.clusters.ListClusters(ctx, r.Region, in.domain())
	return clusterList{each(page.Items, func(c *cluster.Cluster) summary { return summaryOf(&c.Resource) }), page.Next}, err
}
