package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/test/rig"
)

// asJSON lets the SDK's request and reply types, which differ only in name, be compared.
func asJSON(values ...any) string {
	text, _ := json.Marshal(values) // the SDK's types are plain data
	return string(text)
}

// pcsKey needs a new client for a second secret of one id, as a client goes on signing with the first.
func pcsKey(id, secret string) func(*pcs.Options) {
	return func(o *pcs.Options) { o.Credentials = credentials.NewStaticCredentialsProvider(id, secret, "") }
}

func pcsRegion(region string) func(*pcs.Options) { return func(o *pcs.Options) { o.Region = region } }

// recordSuccesses stores the name of each operation that succeeds.
func recordSuccesses(names *sync.Map) func(*pcs.Options) {
	record := middleware.InitializeMiddlewareFunc("record", func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
	) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		if err == nil {
			names.Store(middleware.GetOperationName(ctx), true)
		}
		return out, metadata, err
	})
	return pcs.WithAPIOptions(func(stack *middleware.Stack) error { return stack.Initialize.Add(record, middleware.After) })
}

// pcsJourney is one cluster's life, whose steps each build on the last.
type pcsJourney struct {
	*rig.Cluster
	// succeeded has the name of each operation of which a call has succeeded.
	succeeded sync.Map
	api       *pcs.Client
	cluster   *types.Cluster
	group     *types.ComputeNodeGroup
	queue     *types.Queue
	// retries repeat the mutations so far, each with its client token, and expect its first reply.
	retries []func()
}

func (j *pcsJourney) client() *pcs.Client {
	return pcs.NewFromConfig(j.Config(), recordSuccesses(&j.succeeded))
}

func TestEveryPCSOperation(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "")
	m.Run("adopt", rig.Template, rig.Profile)
	j := &pcsJourney{Cluster: &rig.Cluster{Muster: m, Name: "journey"}}
	j.api = j.client()
	for _, step := range []func(*testing.T){j.create, j.read, j.tag, j.register, j.update, j.retry, j.delete, j.recreate, j.retry} {
		step(t)
	}

	operations := 0
	for method := range reflect.TypeOf(j.api).Methods() {
		if method.Type.IsVariadic() {
			operations++
			if _, ok := j.succeeded.Load(method.Name); !ok {
				t.Errorf("no call of %s has succeeded", method.Name)
			}
		}
	}
	equal(t, "the SDK's operations", operations, 19)
	equal(t, "the mutations that were retried", len(j.retries), 9)
}

// mutateAndKeep makes a call whose input has a client token, and keeps it to be retried.
func mutateAndKeep[In, Out any](t *testing.T, j *pcsJourney, call func(context.Context, *In, ...func(*pcs.Options)) (*Out, error), in *In) *Out {
	t.Helper()
	reflect.ValueOf(in).Elem().FieldByName("ClientToken").Set(reflect.ValueOf(new(fmt.Sprintf("%T", in))))
	first := apitest.Call(call(t.Context(), in)).OK(t)
	want := asJSON(first)
	retry := func() {
		equal(t, fmt.Sprintf("the reply to %T again", in), asJSON(apitest.Call(call(t.Context(), in)).OK(t)), want)
	}
	retry()
	j.retries = append(j.retries, retry)
	return first
}

// create gives every optional member but the lifecycle actions, and expects each back.
func (j *pcsJourney) create(t *testing.T) {
	in := rig.ClusterInput(j.Name)
	in.Size, in.Tags = types.SizeMedium, map[string]string{"made": "first"}
	in.Networking.SecurityGroupIds, in.Networking.NetworkType = []string{ec2.DefaultSecurityGroupID(account.DefaultRegion)}, types.NetworkTypeIpv6
	in.SlurmConfiguration = &types.ClusterSlurmConfigurationRequest{
		ScaleDownIdleTimeInSeconds: new(int32(77)), SlurmCustomSettings: rig.Settings("KillWait=7"),
		SlurmdbdCustomSettings: []types.SlurmdbdCustomSetting{{ParameterName: new("CommitDelay"), ParameterValue: new("1")}},
		CgroupCustomSettings:   []types.CgroupCustomSetting{{ParameterName: new("MinRAMSpace"), ParameterValue: new("30")}},
		Accounting:             &types.AccountingRequest{Mode: types.AccountingModeNone, DefaultPurgeTimeInDays: new(int32(9))},
		SlurmRest:              &types.SlurmRestRequest{Mode: types.SlurmRestModeNone},
	}
	c := mutateAndKeep(t, j, j.api.CreateCluster, in).Cluster
	got, want := c.SlurmConfiguration, in.SlurmConfiguration
	equal(t, "the new cluster",
		asJSON(c.Name, c.Status, c.Size, c.Scheduler, c.Networking, got.ScaleDownIdleTimeInSeconds, got.SlurmCustomSettings, got.SlurmdbdCustomSettings, got.CgroupCustomSettings, got.Accounting, got.SlurmRest),
		asJSON(j.Name, "CREATING", in.Size, in.Scheduler, in.Networking, 77, want.SlurmCustomSettings, want.SlurmdbdCustomSettings, want.CgroupCustomSettings, want.Accounting, want.SlurmRest))
	j.Await(j.Name, "ACTIVE")

	groupIn := j.GroupInput("compute", 1, 2)
	groupIn.Tags, groupIn.PurchaseOption = in.Tags, types.PurchaseOptionSpot
	groupIn.SpotOptions = &types.SpotOptions{AllocationStrategy: types.SpotAllocationStrategyLowestPrice}
	groupIn.SlurmConfiguration = &types.ComputeNodeGroupSlurmConfigurationRequest{
		ScaleDownIdleTimeInSeconds: new(int32(88)), SlurmCustomSettings: rig.Settings("Weight=3"), GresCustomSettings: []map[string]string{{"Name": "scratch"}},
	}
	g := mutateAndKeep(t, j, j.api.CreateComputeNodeGroup, groupIn).ComputeNodeGroup
	equal(t, "the new group",
		asJSON(g.Name, g.Status, g.ClusterId, g.AmiId, g.SubnetIds, g.CustomLaunchTemplate, g.IamInstanceProfileArn,
			g.InstanceConfigs, g.ScalingConfiguration, g.PurchaseOption, g.SpotOptions, g.SlurmConfiguration),
		asJSON("compute", "CREATING", c.Id, groupIn.AmiId, groupIn.SubnetIds, groupIn.CustomLaunchTemplate, rig.Profile,
			groupIn.InstanceConfigs, groupIn.ScalingConfiguration, "SPOT", groupIn.SpotOptions, groupIn.SlurmConfiguration))
	j.Await("compute", "ACTIVE")

	queueIn := &pcs.CreateQueueInput{
		ClusterIdentifier: c.Id, QueueName: new("batch"), ComputeNodeGroupConfigurations: rig.Groups(*g.Id), Tags: in.Tags,
		SlurmConfiguration: &types.QueueSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings("Default=YES")},
	}
	q := mutateAndKeep(t, j, j.api.CreateQueue, queueIn).Queue
	equal(t, "the new queue", asJSON(q.Name, q.Status, q.ClusterId, q.ComputeNodeGroupConfigurations, q.SlurmConfiguration),
		asJSON("batch", "CREATING", c.Id, queueIn.ComputeNodeGroupConfigurations, queueIn.SlurmConfiguration))
	j.Await("batch", "ACTIVE")

	arn := "arn:aws:pcs:us-east-1:" + account.ID + ":cluster/" + *c.Id
	equal(t, "ARNs", asJSON(c.Arn, g.Arn, q.Arn), asJSON(arn, arn+"/computenodegroup/"+*g.Id, arn+"/queue/"+*q.Id))
	equal(t, "the ids are pcs_ and ten more", regexp.MustCompile(`^(pcs_[a-z0-9]{10}){3}$`).MatchString(*c.Id+*g.Id+*q.Id), true)
	equal(t, "the cluster was created during this test", time.Since(*c.CreatedAt).Abs() < time.Hour, true)
	j.cluster, j.group, j.queue = c, g, q
}

func (j *pcsJourney) get(t *testing.T, cluster, group, queue string) (*types.Cluster, *types.ComputeNodeGroup, *types.Queue) {
	t.Helper()
	ctx := t.Context()
	return apitest.Call(j.api.GetCluster(ctx, &pcs.GetClusterInput{ClusterIdentifier: &cluster})).OK(t).Cluster,
		apitest.Call(j.api.GetComputeNodeGroup(ctx, &pcs.GetComputeNodeGroupInput{ClusterIdentifier: &cluster, ComputeNodeGroupIdentifier: &group})).OK(t).ComputeNodeGroup,
		apitest.Call(j.api.GetQueue(ctx, &pcs.GetQueueInput{ClusterIdentifier: &cluster, QueueIdentifier: &queue})).OK(t).Queue
}

func (j *pcsJourney) read(t *testing.T) {
	ctx := t.Context()
	c, g, q := j.get(t, j.Name, "compute", "batch")
	equal(t, "by id and by name", asJSON(j.get(t, *j.cluster.Id, *j.group.Id, *j.queue.Id)), asJSON(c, g, q))
	j.cluster = c

	apitest.Equal(t, "clusters", apitest.Call(j.api.ListClusters(ctx, nil)).OK(t).Clusters,
		[]types.ClusterSummary{{Name: c.Name, Id: c.Id, Arn: c.Arn, Status: "ACTIVE", CreatedAt: c.CreatedAt, ModifiedAt: c.ModifiedAt}})
	apitest.Equal(t, "groups", apitest.Call(j.api.ListComputeNodeGroups(ctx, &pcs.ListComputeNodeGroupsInput{ClusterIdentifier: c.Id})).OK(t).ComputeNodeGroups,
		[]types.ComputeNodeGroupSummary{{Name: g.Name, Id: g.Id, Arn: g.Arn, ClusterId: c.Id, Status: "ACTIVE", CreatedAt: g.CreatedAt, ModifiedAt: g.ModifiedAt}})
	apitest.Equal(t, "queues", apitest.Call(j.api.ListQueues(ctx, &pcs.ListQueuesInput{ClusterIdentifier: c.Name})).OK(t).Queues,
		[]types.QueueSummary{{Name: q.Name, Id: q.Id, Arn: q.Arn, ClusterId: c.Id, Status: "ACTIVE", CreatedAt: q.CreatedAt, ModifiedAt: q.ModifiedAt}})
}

func (j *pcsJourney) tag(t *testing.T) {
	ctx := t.Context()
	const awkward = `é '"; DROP TABLE clusters; $(x)`
	for _, arn := range []*string{j.cluster.Arn, j.group.Arn, j.queue.Arn} {
		tags := func() map[string]string {
			return apitest.Call(j.api.ListTagsForResource(ctx, &pcs.ListTagsForResourceInput{ResourceArn: arn})).OK(t).Tags
		}
		apitest.Equal(t, "tags from the create", tags(), map[string]string{"made": "first"})
		apitest.Call(j.api.TagResource(ctx, &pcs.TagResourceInput{ResourceArn: arn, Tags: map[string]string{"made": "", "gone": "soon", awkward: awkward}})).OK(t)
		apitest.Call(j.api.UntagResource(ctx, &pcs.UntagResourceInput{ResourceArn: arn, TagKeys: []string{"gone", "never"}})).OK(t)
		apitest.Equal(t, "tags", tags(), map[string]string{"made": "", awkward: awkward})
	}
}

func (j *pcsJourney) register(t *testing.T) {
	j.UntilRunning("compute-1")
	var node, login link.Boot
	j.Check(json.Unmarshal([]byte(j.RootSh("compute-1", "cat /opt/muster/boot.json")), &node))
	j.Check(json.Unmarshal([]byte(j.RootSh("login", "cat /opt/muster/boot.json")), &login))
	register := func(cluster string, options ...func(*pcs.Options)) apitest.Outcome[*pcs.RegisterComputeNodeGroupInstanceOutput] {
		return apitest.Call(j.client().RegisterComputeNodeGroupInstance(t.Context(),
			&pcs.RegisterComputeNodeGroupInstanceInput{ClusterIdentifier: &cluster, BootstrapId: &node.InstanceID}, options...))
	}
	own := pcsKey(node.AccessKeyID, node.SecretAccessKey)

	authKey := j.cluster.SlurmConfiguration.AuthKey
	secret := apitest.Call(secretsmanager.NewFromConfig(j.Config()).GetSecretValue(t.Context(),
		&secretsmanager.GetSecretValueInput{SecretId: authKey.SecretArn, VersionId: authKey.SecretVersion})).OK(t).SecretString
	equal(t, "the node has the secret's key", j.RootSh("compute-1", "base64 -w0 /etc/slurm/slurm.key") == *secret, true)
	got := register(j.Name, own).OK(t)
	equal(t, "the registration",
		asJSON(got.NodeID, *got.SharedSecret == *secret, got.Endpoints, got.ClusterName, got.ComputeNodeGroupId, got.ComputeNodeGroupName, got.SchedulerVersion),
		asJSON("compute-1", true, j.cluster.Endpoints, j.Name, j.group.Id, "compute", "24.11"))
	equal(t, "the endpoint", asJSON(got.Endpoints[0].Type, got.Endpoints[0].Port), asJSON("SLURMCTLD", "6817"))

	register(j.Name).Fails(t, "AccessDeniedException", "with its own key")
	register(j.Name, pcsKey(login.AccessKeyID, login.SecretAccessKey)).Fails(t, "AccessDeniedException")
	register(j.Name, pcsKey(node.RoleKeyID, node.RoleSecret)).Fails(t, "AccessDeniedException")
	register(j.Name, pcsKey(node.AccessKeyID, login.SecretAccessKey)).Fails(t, "InvalidSignatureException")
	register(j.Name, own, pcsRegion("eu-west-1")).Fails(t, "AccessDeniedException")
	register("pcs_another", own).Fails(t, "AccessDeniedException", "does not belong")
	apitest.Call(j.api.DeleteQueue(t.Context(), &pcs.DeleteQueueInput{ClusterIdentifier: &j.Name, QueueIdentifier: j.queue.Id}, own)).Fails(t, "AccessDeniedException")

	j.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{ScalingConfiguration: rig.Scaling(0, 0)})
	j.UntilRunning()
	register(j.Name, own).Fails(t, "UnrecognizedClientException")
}

// update changes one member of each resource: what is left out must stay, and an empty list must clear.
func (j *pcsJourney) update(t *testing.T) {
	c := mutateAndKeep(t, j, j.api.UpdateCluster, &pcs.UpdateClusterInput{
		ClusterIdentifier: &j.Name, Scheduler: &types.UpdateSchedulerRequest{Version: new("25.05")},
		SlurmConfiguration: &types.UpdateClusterSlurmConfigurationRequest{CgroupCustomSettings: []types.CgroupCustomSetting{}},
	}).Cluster
	j.Await(j.Name, "ACTIVE")
	g := mutateAndKeep(t, j, j.api.UpdateComputeNodeGroup, &pcs.UpdateComputeNodeGroupInput{
		ClusterIdentifier: &j.Name, ComputeNodeGroupIdentifier: new("compute"), ScalingConfiguration: rig.Scaling(0, 3),
		SlurmConfiguration: &types.UpdateComputeNodeGroupSlurmConfigurationRequest{ScaleDownIdleTimeInSeconds: new(int32(-1))},
	}).ComputeNodeGroup
	j.Await("compute", "ACTIVE")
	q := mutateAndKeep(t, j, j.api.UpdateQueue, &pcs.UpdateQueueInput{
		ClusterIdentifier: &j.Name, QueueIdentifier: new("batch"), SlurmConfiguration: &types.UpdateQueueSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings()},
	}).Queue
	j.Await("batch", "ACTIVE")
	equal(t, "statuses", asJSON(c.Status, g.Status, q.Status), asJSON("UPDATING", "UPDATING", "UPDATING"))

	c, g, q = j.get(t, j.Name, "compute", "batch")
	j.cluster.SlurmConfiguration.CgroupCustomSettings, j.group.SlurmConfiguration.ScaleDownIdleTimeInSeconds = nil, nil
	equal(t, "the cluster", asJSON(c.Scheduler.Version, c.SlurmConfiguration), asJSON("25.05", j.cluster.SlurmConfiguration))
	equal(t, "the group", asJSON(g.ScalingConfiguration, g.SlurmConfiguration, g.SpotOptions), asJSON(rig.Scaling(0, 3), j.group.SlurmConfiguration, j.group.SpotOptions))
	equal(t, "the queue", asJSON(q.ComputeNodeGroupConfigurations, q.SlurmConfiguration), asJSON(rig.Groups(*g.Id), nil))
}

func (j *pcsJourney) retry(t *testing.T) {
	before := asJSON(j.get(t, j.Name, "compute", "batch"))
	j.Kill()
	j.Up()
	for _, retry := range j.retries {
		retry()
	}
	equal(t, "the resources after the retries", asJSON(j.get(t, j.Name, "compute", "batch")), before)
}

func (j *pcsJourney) delete(t *testing.T) {
	ctx := t.Context()
	cluster := pcs.DeleteClusterInput{ClusterIdentifier: &j.Name}
	group := pcs.DeleteComputeNodeGroupInput{ClusterIdentifier: &j.Name, ComputeNodeGroupIdentifier: new("compute")}
	apitest.Call(j.api.DeleteCluster(ctx, new(cluster))).Fails(t, "ConflictException", "queue batch", "compute node group compute")
	apitest.Call(j.api.DeleteComputeNodeGroup(ctx, new(group))).Fails(t, "ConflictException", "the queue batch")
	mutateAndKeep(t, j, j.api.DeleteQueue, &pcs.DeleteQueueInput{ClusterIdentifier: &j.Name, QueueIdentifier: new("batch")})
	j.Await("batch", "GONE")
	apitest.Call(j.api.DeleteCluster(ctx, new(cluster))).Fails(t, "ConflictException", "compute node group compute")
	mutateAndKeep(t, j, j.api.DeleteComputeNodeGroup, &group)
	j.Await("compute", "GONE")
	mutateAndKeep(t, j, j.api.DeleteCluster, &cluster)
	j.Await(j.Name, "GONE")

	apitest.Call(j.api.DeleteCluster(ctx, &pcs.DeleteClusterInput{ClusterIdentifier: &j.Name})).Fails(t, "ResourceNotFoundException")
	apitest.Call(j.api.ListTagsForResource(ctx, &pcs.ListTagsForResourceInput{ResourceArn: j.queue.Arn})).Fails(t, "ResourceNotFoundException")
	apitest.Call(secretsmanager.NewFromConfig(j.Config()).GetSecretValue(ctx,
		&secretsmanager.GetSecretValueInput{SecretId: j.cluster.SlurmConfiguration.AuthKey.SecretArn})).Fails(t, "ResourceNotFoundException")
}

// recreate makes resources of the old names, which the retried updates and deletes must leave alone.
func (j *pcsJourney) recreate(*testing.T) { j.Elastic(j.Name, 0, 1) }

func TestConcurrentCreatesRegionsAndPaging(t *testing.T) {
	t.Parallel()
	m, ctx := rig.Start(t, ""), t.Context()
	api := m.PCS()
	const west = "eu-west-1"

	// Four calls race for each name: with one token for "alpha", so all succeed, and without for "beta", so one does.
	var calls errgroup.Group
	var ids sync.Map
	for i := range 9 {
		in, region := rig.ClusterInput("alpha"), account.DefaultRegion
		switch i / 4 {
		case 0:
			in.ClientToken = new("one-token")
		case 1:
			in.ClusterName = new("beta")
		default:
			in.ClientToken, in.Networking.SubnetIds, region = new("one-token"), []string{ec2.DefaultSubnets(west)[0].ID}, west
		}
		calls.Go(func() error {
			out, err := api.CreateCluster(ctx, in, pcsRegion(region))
			if err == nil {
				if first, _ := ids.LoadOrStore(region+*in.ClusterName, *out.Cluster.Id); first != *out.Cluster.Id {
					return fmt.Errorf("%s was created twice", *in.ClusterName)
				}
			} else if *in.ClusterName == "beta" && strings.Contains(err.Error(), "ConflictException") {
				return nil
			}
			return err
		})
	}
	m.Check(calls.Wait())

	listed := func(region string) (pages []string) {
		for paginator := pcs.NewListClustersPaginator(api, &pcs.ListClustersInput{MaxResults: new(int32(1))}); paginator.HasMorePages(); {
			page := ""
			for _, c := range apitest.Call(paginator.NextPage(ctx, pcsRegion(region))).OK(t).Clusters {
				page += fmt.Sprintln(*c.Name, c.Status, strings.Split(*c.Arn, ":")[3])
			}
			pages = append(pages, page)
		}
		return slices.Sorted(slices.Values(pages))
	}
	rig.UntilEqual(t, "the clusters", asJSON([]string{"alpha ACTIVE us-east-1\n", "beta ACTIVE us-east-1\n"}, []string{"alpha ACTIVE eu-west-1\n"}, []string{""}),
		func() string { return asJSON(listed(account.DefaultRegion), listed(west), listed("us-west-2")) })
	western := apitest.Call(api.GetCluster(ctx, &pcs.GetClusterInput{ClusterIdentifier: new("alpha")}, pcsRegion(west))).OK(t).Cluster
	equal(t, "the default network type", western.Networking.NetworkType, types.NetworkTypeIpv4)
	apitest.Call(api.GetCluster(ctx, &pcs.GetClusterInput{ClusterIdentifier: western.Id})).Fails(t, "ResourceNotFoundException", "us-east-1")
	apitest.Call(api.ListTagsForResource(ctx, &pcs.ListTagsForResourceInput{ResourceArn: western.Arn})).Fails(t, "ResourceNotFoundException")
	apitest.Call(api.CreateCluster(ctx, rig.ClusterInput("gamma"), pcsRegion(west))).Fails(t, "ValidationException", rig.Subnet)

	m.Run("adopt", rig.Template, rig.Profile)
	beta := &rig.Cluster{Muster: m, Name: "beta"}
	var group *types.ComputeNodeGroup
	for i := range 11 {
		name := fmt.Sprint("item", i)
		group = apitest.Call(api.CreateComputeNodeGroup(ctx, beta.GroupInput(name, 0, 0))).OK(t).ComputeNodeGroup
		apitest.Call(api.CreateQueue(ctx, &pcs.CreateQueueInput{ClusterIdentifier: &beta.Name, QueueName: &name})).OK(t)
	}
	groups := apitest.Call(api.ListComputeNodeGroups(ctx, &pcs.ListComputeNodeGroupsInput{ClusterIdentifier: &beta.Name})).OK(t)
	rest := apitest.Call(api.ListComputeNodeGroups(ctx, &pcs.ListComputeNodeGroupsInput{ClusterIdentifier: &beta.Name, NextToken: groups.NextToken})).OK(t)
	equal(t, "pages of groups", asJSON(len(groups.ComputeNodeGroups), len(rest.ComputeNodeGroups), rest.ComputeNodeGroups[0].Name, rest.NextToken), asJSON(10, 1, "item10", nil))
	listQueues := func(size int32, token *string) apitest.Outcome[*pcs.ListQueuesOutput] {
		return apitest.Call(api.ListQueues(ctx, &pcs.ListQueuesInput{ClusterIdentifier: &beta.Name, MaxResults: &size, NextToken: token}))
	}
	queues := listQueues(7, listQueues(4, nil).OK(t).NextToken).OK(t)
	equal(t, "the second page of queues", asJSON(len(queues.Queues), queues.Queues[0].Name, queues.NextToken), asJSON(7, "item4", nil))
	listQueues(101, nil).Fails(t, "ValidationException", "maxResults")
	listQueues(10, groups.NextToken).Fails(t, "ValidationException", "nextToken")
	apitest.Call(api.GetComputeNodeGroup(ctx, &pcs.GetComputeNodeGroupInput{ClusterIdentifier: new("alpha"), ComputeNodeGroupIdentifier: group.Id})).
		Fails(t, "ResourceNotFoundException", "alpha has no compute node group")
}
