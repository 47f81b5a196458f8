package ec2_test

import (
	"strconv"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/ec2"
	"github.com/muster-hpc/muster/internal/aws/account"
	ec2records "github.com/muster-hpc/muster/internal/aws/ec2"
)

const groupTag = "aws:pcs:compute-node-group-id"

func node(id, group string) ec2.Instance {
	return ec2.Instance{
		ID: id, Type: "c7g.large", ImageID: "ami-01", Hostname: "cpu-1", PrivateIP: "10.1.0.5", State: "running", LaunchedAt: launched, Spot: true,
		ProfileARN: "arn:aws:iam::000000000000:instance-profile/nodes", SubnetID: ec2records.DefaultSubnets(account.DefaultRegion)[1].ID,
		SecurityGroupIDs: []string{ec2records.DefaultSecurityGroupID(account.DefaultRegion)}, Tags: map[string]string{groupTag: group, "team": "cfd"},
	}
}

func (f fixture) instanceIDs(t *testing.T, filters []types.Filter) []string {
	t.Helper()
	reservations := apitest.Call(f.DescribeInstances(t.Context(), &sdk.DescribeInstancesInput{Filters: filters})).OK(t).Reservations
	return each(reservations, func(r types.Reservation) string { return *r.Instances[0].InstanceId })
}

func TestInstances(t *testing.T) {
	f, ctx := serve(t), t.Context()
	f.fleet.add(node("i-01", "pcs_a"), node("i-02", "pcs_b"))
	apitest.Equal(t, "by tag", f.instanceIDs(t, where("tag:"+groupTag, "pcs_b")), []string{"i-02"})
	apitest.Equal(t, "by an absent tag", f.instanceIDs(t, where("tag:other", "*")), nil)

	i := apitest.Call(f.DescribeInstances(ctx, &sdk.DescribeInstancesInput{InstanceIds: []string{"i-01"}})).OK(t).Reservations[0].Instances[0]
	apitest.Equal(t, "instance",
		[]any{*i.State.Code, *i.LaunchTime, *i.Placement.AvailabilityZone, *i.VpcId, *i.PrivateIpAddress, *i.SecurityGroups[0].GroupName, i.Architecture, i.InstanceLifecycle},
		[]any{int32(16), launched, "us-east-1b", ec2records.DefaultVPCID(account.DefaultRegion), "10.1.0.5", "default", types.ArchitectureValuesArm64, types.InstanceLifecycleTypeSpot})

	running := where("instance-state-name", "running")
	apitest.Call(f.TerminateInstances(ctx, &sdk.TerminateInstancesInput{InstanceIds: []string{"i-01", "i-09"}})).Fails(t, "InvalidInstanceID.NotFound", "i-09")
	apitest.Call(f.TerminateInstances(ctx, &sdk.TerminateInstancesInput{InstanceIds: []string{"cpu-1"}})).Fails(t, "InvalidInstanceID.Malformed")
	apitest.Call(f.TerminateInstances(ctx, &sdk.TerminateInstancesInput{InstanceIds: []string{"i-01"}, DryRun: new(true)})).Fails(t, "DryRunOperation")
	apitest.Equal(t, "untouched", f.instanceIDs(t, running), []string{"i-01", "i-02"})

	changes := apitest.Call(f.TerminateInstances(ctx, &sdk.TerminateInstancesInput{InstanceIds: []string{"i-01", "i-01"}})).OK(t).TerminatingInstances
	apitest.Equal(t, "changes", each(changes, func(c types.InstanceStateChange) string {
		return *c.InstanceId + " " + string(c.PreviousState.Name+" "+c.CurrentState.Name)
	}), []string{"i-01 running shutting-down"})
	apitest.Equal(t, "left", f.instanceIDs(t, running), []string{"i-02"})
}

func TestTags(t *testing.T) {
	f, ctx := serve(t), t.Context()
	f.fleet.add(node("i-01", "pcs_a"))
	vpc := ec2records.DefaultVPCID(account.DefaultRegion)
	tagsOf := func(id string) []string {
		tags := apitest.Call(f.DescribeTags(ctx, &sdk.DescribeTagsInput{Filters: where("resource-id", id)})).OK(t).Tags
		return each(tags, func(d types.TagDescription) string { return string(d.ResourceType) + " " + *d.Key + "=" + *d.Value })
	}
	create := func(tags []types.Tag, ids ...string) apitest.Outcome[*sdk.CreateTagsOutput] {
		return apitest.Call(f.CreateTags(ctx, &sdk.CreateTagsInput{Resources: ids, Tags: tags}))
	}
	both := []types.Tag{tag("a", ""), tag("b", "<2>")}

	create(both, vpc, "subnet-0123abcd").Fails(t, "InvalidSubnetID.NotFound")
	create(both, "vol-1").Fails(t, "InvalidID", "vol-1")
	create([]types.Tag{tag("aws:x", "")}, vpc).Fails(t, "InvalidParameterValue", "reserved")
	var many []types.Tag
	for i := range 51 {
		many = append(many, tag(strconv.Itoa(i), ""))
	}
	create(many, vpc).Fails(t, "TagLimitExceeded")
	apitest.Equal(t, "after failures", tagsOf(vpc), nil)

	create(both, vpc, "ami-01", "i-01").OK(t)
	apitest.Equal(t, "image", tagsOf("ami-01"), []string{"image a=", "image b=<2>"})
	apitest.Equal(t, "instance by its new tag", f.instanceIDs(t, where("tag:b", "<2>")), []string{"i-01"})

	apitest.Call(f.DeleteTags(ctx, &sdk.DeleteTagsInput{Resources: []string{vpc}, Tags: []types.Tag{{Key: new("a")}, tag("b", "")}})).OK(t)
	apitest.Equal(t, "a tag with another value stays", tagsOf(vpc), []string{"vpc b=<2>"})
	apitest.Call(f.DeleteTags(ctx, &sdk.DeleteTagsInput{Resources: []string{"i-01"}, Tags: []types.Tag{{Key: new(groupTag)}}})).Fails(t, "InvalidParameterValue", "reserved")
	apitest.Call(f.DeleteTags(ctx, &sdk.DeleteTagsInput{Resources: []string{"i-01"}})).OK(t)
	apitest.Equal(t, "PCS's tag stays", tagsOf("i-01"), []string{"instance " + groupTag + "=pcs_a"})
}

func TestARequestAboutOneInstanceReadsNoOther(t *testing.T) {
	f, ctx, one := serve(t), t.Context(), []string{"i-02"}
	f.fleet.add(node("i-01", "pcs_a"), node("i-02", "pcs_a"), node("i-03", "pcs_a"))
	apitest.Call(f.CreateTags(ctx, &sdk.CreateTagsInput{Resources: one, Tags: []types.Tag{tag("Name", "x")}})).OK(t)
	apitest.Call(f.DeleteTags(ctx, &sdk.DeleteTagsInput{Resources: one, Tags: []types.Tag{tag("team", "cfd")}})).OK(t)
	described := apitest.Call(f.DescribeInstances(ctx, &sdk.DescribeInstancesInput{InstanceIds: one})).OK(t).Reservations[0].Instances[0]
	apitest.Equal(t, "its tags", described.Tags, []types.Tag{tag("Name", "x"), tag(groupTag, "pcs_a")})
	apitest.Equal(t, "by a filter", f.instanceIDs(t, where("instance-id", "i-02", "i-09")), one)
	apitest.Equal(t, "tags by a filter", len(apitest.Call(f.DescribeTags(ctx, &sdk.DescribeTagsInput{Filters: where("resource-id", "i-02")})).OK(t).Tags), 2)
	apitest.Call(f.TerminateInstances(ctx, &sdk.TerminateInstancesInput{InstanceIds: one})).OK(t)
	f.fleet.mu.Lock()
	apitest.Equal(t, "instances read by six requests", f.fleet.read, 6)
	f.fleet.mu.Unlock()

	apitest.Equal(t, "by a wildcard", f.instanceIDs(t, where("instance-id", "i-02", "i-0?")), []string{"i-01", "i-02", "i-03"})
}

func TestTheFleetIsToldOnlyOfInstancesTagsThatWereStored(t *testing.T) {
	f, ctx, tags := serve(t), t.Context(), []types.Tag{tag("Name", "x")}
	f.fleet.add(node("i-01", "pcs_a"), node("i-02", "pcs_a"))

	apitest.Call(f.CreateTags(ctx, &sdk.CreateTagsInput{Resources: []string{"i-02"}, Tags: tags, DryRun: new(true)})).Fails(t, "DryRunOperation")
	apitest.Call(f.CreateTags(ctx, &sdk.CreateTagsInput{Resources: []string{"i-02", "i-09"}, Tags: tags})).Fails(t, "InvalidInstanceID.NotFound")
	apitest.Call(f.CreateTags(ctx, &sdk.CreateTagsInput{Resources: []string{"i-01", "ami-01"}, Tags: tags})).OK(t)
	apitest.Call(f.DeleteTags(ctx, &sdk.DeleteTagsInput{Resources: []string{"i-02"}})).OK(t)
	apitest.Equal(t, "told of", f.fleet.retagged, []string{"i-01", "i-02"})
}
