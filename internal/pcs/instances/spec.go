package instances

import (
	"context"
	"errors"
	"slices"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/hostusers"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// SpecOptions is what the server adds to every launch.
type SpecOptions struct {
	// AgentCommand is the first process of every instance.
	AgentCommand []string
	// Site has the accounts of every instance.
	Site *hostusers.Site
	// Scripts has the time limit of a group that sets none.
	Scripts link.ScriptSettings
	// SharedMounts returns what attaches a region's file systems to an instance.
	SharedMounts func(ctx context.Context, region string) ([]provider.Mount, error)
}

// stateRoom is the free space that Slurm's state and accounting always have, whatever jobs do to the rest of the disk.
const stateRoom = 512 << 20

func homeVolume(clusterID string) string  { return cluster.HomeVolumePrefix + clusterID }
func stateVolume(clusterID string) string { return cluster.StateVolumePrefix + clusterID }

// spec is what the provider is asked to launch.
func (a *launchAttempt) spec(ctx context.Context) (spec provider.Spec, err error) {
	record, c := a.record, a.family.Cluster
	spec = provider.Spec{
		ID: record.ID, ClusterID: c.ID, Role: record.Role, Hostname: record.Hostname,
		Image: a.options.Clusters.HostOf(c).StockImage, Command: a.options.Specs.AgentCommand,
	}
	switch record.Role {
	case link.Controller:
		spec.Mounts = []provider.Mount{{Volume: stateVolume(c.ID), Exclusive: true, RoomBytes: stateRoom, Path: slurm.StateDir}}
		spec.Ports = slurm.ControllerPorts
	case cluster.VolumeReader:
		spec.Role = link.Login
		spec.Mounts = []provider.Mount{{Volume: a.volume, Exclusive: true, Path: slurm.StateDir}}
	case link.Compute, link.Rehearsal:
		group, compute := a.family.Group(record.Compute.GroupID), record.Compute
		if group == nil {
			return spec, errors.New("its group has been deleted")
		}
		spec.Image = group.Applied.Launch.Image
		spec.Limits = provider.Resources{CPUs: group.Shape.VCPUs, MemoryMiB: group.Shape.MemoryMiB}
		spec.Size = provider.Size{
			Cores: group.Shape.Cores, DiskBytes: a.options.Clusters.DiskBytes(group), ScratchBytes: a.options.Clusters.ScratchBytes(compute.Type),
		}
		spec.Placement = provider.Placement{
			InstanceType: compute.Type, Zone: compute.Placement.Zone, Spot: compute.Spot, GPUs: group.Shape.GPUs,
		}
		spec.Mounts, err = a.userMounts(ctx)
	default:
		spec.Size.DiskBytes = a.options.Clusters.DiskBytes(nil)
		spec.Mounts, err = a.userMounts(ctx)
	}
	if err != nil {
		return spec, err
	}
	spec.BootFile, err = a.boot(spec).File()
	return spec, err
}

// userMounts are those of an instance on which users work. They name storage of the cluster's provider. A group's
// own provider must reach that or refuse the launch, as a node without its users' homes would fail every job.
func (a *launchAttempt) userMounts(ctx context.Context) ([]provider.Mount, error) {
	shared, err := a.options.Specs.SharedMounts(ctx, a.record.Region)
	mounts := append([]provider.Mount{{Volume: homeVolume(a.record.ClusterID), Path: "/home"}}, shared...)
	if !a.provider.Capabilities().HostFolders { // The cluster has a notice of what is left out.
		mounts = slices.DeleteFunc(mounts, func(m provider.Mount) bool { return m.Host.Path != "" })
	}
	return mounts, err
}

// boot is the boot file, which tells the agent all that it must know before it can ask the server.
func (a *launchAttempt) boot(spec provider.Spec) link.Boot {
	record, c, specs := a.record, a.family.Cluster, a.options.Specs
	group := a.family.Group(record.Compute.GroupID)
	host := a.options.Clusters.HostOf(c)
	if group != nil {
		host = a.options.Clusters.HostOfGroup(c, group)
	}
	capabilities := a.provider.Capabilities()
	boot := link.Boot{
		Role: spec.Role, InstanceID: record.ID, Hostname: record.Hostname, LaunchedAt: record.LaunchedAt,
		AccountID: account.ID, ClusterID: c.ID, ClusterName: c.Name, SlurmVersion: c.Spec.Version,
		Endpoint: a.provider.Endpoint(), Region: record.Region, AccessKeyID: record.ID, SecretAccessKey: record.Secret,
		RunningSlurm: host.Slurm.Version.String(), Accounts: specs.Site.Roster().Accounts,
		Cgroups: host.Slurm.Cgroups && !host.Slurm.CgroupsV1, CgroupsV1: host.Slurm.CgroupsV1,
		OwnCores: host.Slurm.OwnCores && capabilities.OwnCores, SizedDisks: capabilities.SizedDisks,
		ResolvesNames: capabilities.AgentsResolveNames, SignalsInterruptions: capabilities.SignalsInterruptions,
	}
	boot.RoleKeyID, boot.RoleSecret = record.RoleKey()
	if spec.Role != link.Controller {
		boot.SSHKey = specs.Site.ClusterSSHKey(c.Region, c.Name)
	}
	if group != nil {
		boot.Node = nodeOf(record.Compute, group.Applied)
		boot.Node.Cores, boot.Node.MemoryMiB, boot.Node.HasScratch = group.Shape.Cores, group.Shape.MemoryMiB, spec.Size.ScratchBytes > 0
		boot.Node.Scripts = specs.Scripts
		boot.Node.Scripts.Timeout = group.ScriptTimeout(specs.Scripts.Timeout)
	}
	if record.Rehearsed != nil {
		boot.Node.Lifecycle = *record.Rehearsed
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
