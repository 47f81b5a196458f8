package rig

import (
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/provider/image"
)

// What the groups of a Cluster refer to.
const (
	Template = "lt-0123456789abcdef0"
	Profile  = "arn:aws:iam::111122223333:instance-profile/AWSPCS-test"
)

// Subnet is a default subnet of the default region.
var Subnet = ec2.DefaultSubnets(account.DefaultRegion)[0].ID

// Config is the SDK's configuration for the installation. It makes no retries.
func (m *Muster) Config() aws.Config {
	return aws.Config{
		BaseEndpoint: new(m.AWSEnv["AWS_ENDPOINT_URL"]), Region: m.AWSEnv["AWS_REGION"], RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(m.AWSEnv["AWS_ACCESS_KEY_ID"], m.AWSEnv["AWS_SECRET_ACCESS_KEY"], ""),
	}
}

// PCS returns the Go SDK's client.
func (m *Muster) PCS() *pcs.Client { return pcs.NewFromConfig(m.Config()) }

// Settings turns "Name=Value" into custom settings. With none it returns an empty list.
func Settings(pairs ...string) []types.SlurmCustomSetting {
	settings := []types.SlurmCustomSetting{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		settings = append(settings, types.SlurmCustomSetting{ParameterName: &name, ParameterValue: &value})
	}
	return settings
}

// Scaling returns a group's counts.
func Scaling(least, most int32) *types.ScalingConfigurationRequest {
	return &types.ScalingConfigurationRequest{MinInstanceCount: least, MaxInstanceCount: most}
}

// Cluster is a cluster made through the Go SDK.
type Cluster struct {
	*Muster
	Name string
}

// ClusterInput is a sound request for a small cluster.
func ClusterInput(name string) *pcs.CreateClusterInput {
	return &pcs.CreateClusterInput{
		ClusterName: &name, Size: types.SizeSmall,
		Scheduler:          &types.SchedulerRequest{Type: types.SchedulerTypeSlurm, Version: new("24.11")},
		Networking:         &types.NetworkingRequest{SubnetIds: []string{Subnet}},
		SlurmConfiguration: &types.ClusterSlurmConfigurationRequest{},
	}
}

// CreateCluster creates a cluster and waits until it is active.
func (m *Muster) CreateCluster(name string, edits ...func(*pcs.CreateClusterInput)) *Cluster {
	m.t.Helper()
	m.Run("adopt", Template, Profile)
	_, err := m.PCS().CreateCluster(m.t.Context(), edited(ClusterInput(name), edits))
	m.Check(err)
	c := &Cluster{m, name}
	m.t.Cleanup(func() {
		if m.t.Failed() {
			view := m.Try("", "exec", name, "--node", "controller", "--user", "root", "--", "sh", "-c",
				"squeue -t all; scontrol show nodes | grep -E 'NodeName|State=|Reason'; tail -n 30 /var/log/slurmctld.log")
			m.t.Logf("Slurm in %s:\n%s%s", name, view.Stdout, view.Stderr)
		}
	})
	c.Await(name, "ACTIVE")
	return c
}

// Elastic returns a new cluster whose default queue "batch" has the group "compute".
func (m *Muster) Elastic(name string, least, most int32, edits ...func(*pcs.CreateClusterInput)) *Cluster {
	m.t.Helper()
	c := m.CreateCluster(name, edits...)
	c.CreateQueue("batch", Settings("Default=YES"), c.CreateGroup("compute", least, most))
	return c
}

// IdleFor is an edit that sets a cluster's idle time.
func IdleFor(seconds int32) func(*pcs.CreateClusterInput) {
	return func(in *pcs.CreateClusterInput) { in.SlurmConfiguration.ScaleDownIdleTimeInSeconds = &seconds }
}

// OfType is an edit that gives a group an instance type.
func OfType(name string) func(*pcs.CreateComputeNodeGroupInput) {
	return func(in *pcs.CreateComputeNodeGroupInput) {
		in.InstanceConfigs = []types.InstanceConfig{{InstanceType: &name}}
	}
}

func edited[In any](in *In, edits []func(*In)) *In {
	for _, edit := range edits {
		edit(in)
	}
	return in
}

// Check ends the test at an error.
func (m *Muster) Check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("%v", err)
	}
}

// GroupInput is a sound request for a group of two-core nodes.
func (c *Cluster) GroupInput(name string, least, most int32) *pcs.CreateComputeNodeGroupInput {
	return &pcs.CreateComputeNodeGroupInput{
		ClusterIdentifier: &c.Name, ComputeNodeGroupName: &name, ScalingConfiguration: Scaling(least, most),
		InstanceConfigs: []types.InstanceConfig{{InstanceType: new("c7a.large")}},
		AmiId:           new(image.DefaultID), SubnetIds: []string{Subnet}, IamInstanceProfileArn: new(Profile),
		CustomLaunchTemplate: &types.CustomLaunchTemplate{Id: new(Template), Version: new("1")},
	}
}

// CreateGroup creates a group, waits until it is active, and returns its id.
func (c *Cluster) CreateGroup(name string, least, most int32, edits ...func(*pcs.CreateComputeNodeGroupInput)) string {
	c.t.Helper()
	out, err := c.PCS().CreateComputeNodeGroup(c.t.Context(), edited(c.GroupInput(name, least, most), edits))
	c.Check(err)
	c.Await(name, "ACTIVE")
	return *out.ComputeNodeGroup.Id
}

// UpdateGroup updates a group and waits until it is active.
func (c *Cluster) UpdateGroup(name string, in pcs.UpdateComputeNodeGroupInput) {
	c.t.Helper()
	in.ClusterIdentifier, in.ComputeNodeGroupIdentifier = &c.Name, &name
	_, err := c.PCS().UpdateComputeNodeGroup(c.t.Context(), &in)
	c.Check(err)
	c.Await(name, "ACTIVE")
}

// Groups returns a queue's list of groups.
func Groups(ids ...string) []types.ComputeNodeGroupConfiguration {
	list := []types.ComputeNodeGroupConfiguration{}
	for _, id := range ids {
		list = append(list, types.ComputeNodeGroupConfiguration{ComputeNodeGroupId: &id})
	}
	return list
}

// CreateQueue creates a queue and waits until it is active.
func (c *Cluster) CreateQueue(name string, settings []types.SlurmCustomSetting, groupIDs ...string) {
	c.t.Helper()
	_, err := c.PCS().CreateQueue(c.t.Context(), &pcs.CreateQueueInput{
		ClusterIdentifier: &c.Name, QueueName: &name, ComputeNodeGroupConfigurations: Groups(groupIDs...),
		SlurmConfiguration: &types.QueueSlurmConfigurationRequest{SlurmCustomSettings: settings},
	})
	c.Check(err)
	c.Await(name, "ACTIVE")
}

// Resource returns the cluster itself, or its group or queue, as `muster status` shows it.
// Its status is "GONE" if there is none of that name.
func (c *Cluster) Resource(name string) client.Resource {
	c.t.Helper()
	var status client.Status
	c.JSON(&status, "status")
	for _, found := range status.Clusters {
		all := []client.Resource{found.Resource}
		for _, g := range found.Groups {
			all = append(all, g.Resource)
		}
		for _, q := range found.Queues {
			all = append(all, q.Resource)
		}
		for _, r := range all {
			if found.Name == c.Name && r.Name == name {
				return r
			}
		}
	}
	return client.Resource{Status: "GONE"}
}

// Await waits for a resource's operation to end, which must leave it with the given status.
func (c *Cluster) Await(name, status string) {
	c.t.Helper()
	var r client.Resource
	Until(c.t, name+"'s operation to end", func() string {
		if r = c.Resource(name); r.Status.InProgress() {
			return string(r.Status)
		}
		return ""
	})
	if string(r.Status) != status {
		c.t.Fatalf("%s is %s, want %s: %q", name, r.Status, status, r.Errors)
	}
}

// Sh runs a script on the login node as the default user. It must succeed.
func (c *Cluster) Sh(script string) string {
	c.t.Helper()
	return c.Run("exec", c.Name, "--", "bash", "-ec", script)
}

// RootSh runs a script as root on a node, or on "controller" or "login". It must succeed.
func (c *Cluster) RootSh(node, script string) string {
	c.t.Helper()
	return c.Run("exec", c.Name, "--node", node, "--user", "root", "--", "bash", "-ec", script)
}

// UntilSh waits for a script on the login node to print want.
func (c *Cluster) UntilSh(script, want string) {
	c.t.Helper()
	UntilEqual(c.t, "the output of `"+script+"`", want, func() string {
		result := c.Try("", "exec", c.Name, "--", "bash", "-c", script)
		return result.Stdout + result.Stderr
	})
}

// Hold submits a job that runs until Release, waits for it to start, and returns its id.
func (c *Cluster) Hold(sbatchFlags string) string {
	c.t.Helper()
	id := c.Sh(`sbatch --parsable ` + sbatchFlags + ` --wrap 'touch started-$SLURM_JOB_ID; until [ -e release-$SLURM_JOB_ID ]; do sleep 0.2; done'`)
	c.UntilSh("ls started-"+id, "started-"+id)
	return id
}

// Release lets a held job end, and checks that it completed without ever being restarted.
func (c *Cluster) Release(id string) {
	c.t.Helper()
	c.Sh("touch release-" + id)
	c.UntilSh(JobOutcome(id), "COMPLETED 0")
}

// JobOutcome is a script that prints a job's state and how often it was restarted.
func JobOutcome(id string) string {
	return fmt.Sprintf("squeue -h -t all -j %s -O state,restartcnt | xargs", id)
}

// Nodes runs `muster nodes`.
func (c *Cluster) Nodes(flags ...string) (nodes []client.Node) {
	c.t.Helper()
	c.JSON(&nodes, append([]string{"nodes", c.Name}, flags...)...)
	return nodes
}

// UntilRunning waits until the cluster's live instances are exactly those of the named nodes, all running and
// with an address. A kubelet may report a Pod's address a moment after the node's first job has started.
func (c *Cluster) UntilRunning(names ...string) {
	c.t.Helper()
	UntilEqual(c.t, "the live nodes", strings.Join(names, " "), func() string {
		var live []string
		for _, node := range c.Nodes() {
			described := strings.TrimSuffix(node.Name+":"+string(node.State), ":running")
			if node.Address == "" {
				described += ":no-address"
			}
			live = append(live, described)
		}
		return strings.Join(live, " ")
	})
}
