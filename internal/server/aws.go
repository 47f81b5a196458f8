package server

import (
	"context"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/ec2"
	"github.com/muster-hpc/muster/internal/api/iam"
	"github.com/muster-hpc/muster/internal/api/secrets"
	ssmapi "github.com/muster-hpc/muster/internal/api/ssm"
	"github.com/muster-hpc/muster/internal/api/sts"
	"github.com/muster-hpc/muster/internal/aws/ssm"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// addAWSServices adds the APIs of EC2, IAM, STS, Secrets Manager and SSM, which keep nothing but records in the store.
func (s *server) addAWSServices(context.Context) error {
	s.services["ec2"] = ec2.New(s.db, s.types, s.ec2Images, ec2Fleet{s.clusters, s.fleet}, s.Log)
	s.services["iam"] = iam.New(s.db, s.Log)
	s.services["sts"] = sts.New(s.db, s.keys, s.Log)
	s.services["secretsmanager"] = secrets.New(s.db, s.clusters.RotateSecret, s.Log)
	s.services[ssmapi.SigningName] = ssmapi.New(s.parameters(), s.Log)
	return nil
}

func (s *server) parameters() ssm.Parameters {
	return ssm.Parameters{DB: s.db, StockImage: s.backends.byDefault().host.StockImage}
}

// ec2Images lists the images in the cache, and then those that only a provider has.
func (s *server) ec2Images() ([]ec2.Image, error) {
	cached, err := s.images.List()
	var images []ec2.Image
	for _, image := range cached {
		images = append(images, ec2.Image{
			ID: image.ID, Name: image.Name, SlurmVersion: image.SlurmVersion, Architecture: image.Architecture, CreatedAt: image.CreatedAt,
		})
	}
	for _, image := range s.backends.images() {
		if !includesImage(images, image.ID) {
			images = append(images, image)
		}
	}
	return images, err
}

func (s *server) hasImage(id string) (bool, error) {
	found, err := s.images.Get(id)
	if fault.Is(err, fault.KindNotFound) {
		return includesImage(s.backends.images(), id), nil
	}
	return found.ID == id, err // Get also finds an image by its name
}

func includesImage(images []ec2.Image, id string) bool {
	return slices.ContainsFunc(images, func(image ec2.Image) bool { return image.ID == id })
}

// ec2Fleet shows the instances of node groups as EC2's. As on AWS, controllers are not among them.
type ec2Fleet struct {
	clusters *cluster.Service
	manager  *fleet.Manager
}

var ec2States = map[cluster.InstanceState]string{
	cluster.Pending: "pending", cluster.Booting: "pending", cluster.Registered: "running", cluster.Running: "running",
	cluster.Terminating: "shutting-down", cluster.Terminated: "terminated",
}

func (f ec2Fleet) Instances(ctx context.Context, region string, ids []string) (all []ec2.Instance, err error) {
	instances, err := f.recent(ctx, region, ids)
	for _, instance := range instances {
		if instance.Role == link.Compute || instance.Role == link.Rehearsal {
			all = append(all, ec2Instance(instance))
		}
	}
	return all, err
}

func (f ec2Fleet) recent(ctx context.Context, region string, ids []string) (all []*cluster.Instance, err error) {
	if len(ids) > 0 {
		return f.clusters.RecentInstancesWithIDs(ctx, region, ids)
	}
	clusters, err := f.clusters.AllClusters(ctx)
	for _, c := range clusters {
		if c.Region != region {
			continue
		}
		instances, err := f.clusters.RecentInstances(ctx, c.ID)
		if err != nil {
			return nil, err
		}
		all = append(all, instances...)
	}
	return all, err
}

func ec2Instance(i *cluster.Instance) ec2.Instance {
	c := i.Compute
	instance := ec2.Instance{
		ID: i.ID, ClusterID: i.ClusterID, Type: c.Type, ImageID: c.ImageID, SubnetID: c.SubnetID,
		Hostname: i.Hostname, PrivateIP: i.Address,
		KeyName: c.KeyName, ProfileARN: c.ProfileARN, SecurityGroupIDs: c.SecurityGroupIDs, Spot: c.Spot,
		State: ec2States[i.State], LaunchedAt: i.LaunchedAt, Tags: c.Tags, Rehearsal: i.Role == link.Rehearsal,
	}
	if !i.State.Before(cluster.Terminating) {
		instance.Reason = strings.TrimSuffix(string(i.Reason)+": "+i.Detail, ": ")
	}
	return instance
}

func (f ec2Fleet) Terminate(ctx context.Context, region string, ids []string) error {
	return f.clusters.TerminateInstances(ctx, region, ids)
}

func (f ec2Fleet) TagsChanged(id string) { f.manager.TagsChanged(id) }
