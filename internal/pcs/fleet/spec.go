package fleet

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

func homeVolume(clusterID string) string  { return cluster.HomeVolumePrefix + clusterID }
func stateVolume(clusterID string) string { return cluster.StateVolumePrefix + clusterID }

// specOf is what the provider is asked to launch.
func (r *reconciler) specOf(ctx context.Context, instance *cluster.Instance) (spec provider.Spec, err error) {
	spec = provider.Spec{
		Role: instance.Role,
		ID:   instance.ID, ClusterID: r.clusterID, Hostname: instance.Hostname,
		Image: r.host().StockImage, Command: r.AgentCommand,
	}
	if spec.BootFile, err = json.Marshal(r.bootOf(instance)); err != nil {
		return spec, err
	}
	switch instance.Role {
	case link.Controller:
		spec.Mounts = []provider.Mount{{Volume: stateVolume(r.clusterID), Exclusive: true, Path: slurm.StateDir}}
		spec.Ports = slurm.ControllerPorts
		return spec, nil
	case link.Compute, link.Rehearsal:
		group := r.Group(instance.Compute.GroupID)
		if group == nil {
			return spec, errors.New("its group has been deleted")
		}
		spec.Image = group.Applied.Launch.Image
		spec.Limits = provider.Resources{CPUs: group.Shape.VCPUs, MemoryMiB: group.Shape.MemoryMiB}
		spec.Placement = provider.Placement{
			InstanceType: instance.Compute.Type, Zone: instance.Compute.Placement.Zone, Spot: instance.Compute.Spot, GPUs: group.Shape.GPUs,
		}
	}
	shared, err := r.SharedMounts(ctx, instance.Region)
	spec.Mounts = append([]provider.Mount{{Volume: homeVolume(r.clusterID), Path: "/home"}}, r.attachable(shared)...)
	return spec, err
}

func (r *reconciler) bootOf(instance *cluster.Instance) link.Boot {
	boot := link.Boot{
		Role: instance.Role, InstanceID: instance.ID, Hostname: instance.Hostname, LaunchedAt: instance.LaunchedAt,
		AccountID: account.ID, ClusterID: r.clusterID, ClusterName: r.Cluster.Name, SlurmVersion: r.Cluster.Spec.Version,
		Endpoint: r.Provider.Endpoint(), Region: instance.Region, AccessKeyID: instance.ID, SecretAccessKey: instance.Secret,
		RunningSlurm: r.host().Slurm.Version.String(), Cgroups: r.host().Slurm.Cgroups, Accounts: r.Site.Roster().Accounts,
	}
	boot.ResolvesNames, boot.SignalsInterruptions = r.isOrchestrated(), r.isOrchestrated()
	boot.RoleKeyID, boot.RoleSecret = instance.RoleKey()
	if group := r.Group(instance.Compute.GroupID); group != nil {
		boot.Node = nodeOf(instance.Compute, group.Applied)
		boot.Node.Scripts = r.Scripts
		boot.Node.Scripts.Timeout = group.ScriptTimeout(r.Scripts.Timeout)
	}
	if instance.Rehearsed != nil {
		boot.Node.Lifecycle = *instance.Rehearsed
	}
	return boot
}

func nodeOf(c cluster.Compute, spec *cluster.GroupSpec) link.Node {
	return link.Node{
		GroupID: c.GroupID, GroupName: c.GroupName, InstanceType: c.Type, ImageID: c.ImageID,
		Zone: c.Placement.Zone, ZoneID: c.Placement.ZoneID, VPCID: c.Placement.VPCID, SubnetID: c.SubnetID,
		SecurityGroupIDs: c.SecurityGroupIDs, ProfileARN: c.ProfileARN, Spot: c.Spot, Tags: c.Tags,
		KeyName: c.KeyName, PublicKey: spec.Launch.PublicKey, UserData: spec.Launch.UserData(), Lifecycle: spec.Launch.Scripts(),
	}
}
