package ec2_test

import (
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/ec2"
	"github.com/muster-hpc/muster/internal/aws/account"
	ec2records "github.com/muster-hpc/muster/internal/aws/ec2"
)

func TestRole(t *testing.T) {
	operator, ctx := serve(t), t.Context()
	own, peer, stranger := node(apitest.InstanceID, "pcs_a"), node("i-02", "pcs_a"), node("i-03", "pcs_b")
	own.ClusterID, peer.ClusterID, stranger.ClusterID = apitest.ClusterID, apitest.ClusterID, "pcs_other"
	operator.fleet.add(own, peer, stranger)
	role := operator
	role.Client = sdk.NewFromConfig(apitest.WithKey(operator.config, apitest.RoleKey, apitest.Secret))

	apitest.Equal(t, "instances", role.instanceIDs(t, nil), []string{own.ID, peer.ID})
	tags := apitest.Call(role.DescribeTags(ctx, &sdk.DescribeTagsInput{Filters: where("key", "team")})).OK(t).Tags
	apitest.Equal(t, "tagged", each(tags, func(d types.TagDescription) string { return *d.ResourceId }), []string{own.ID, peer.ID})

	create := func(key string, ids ...string) apitest.Outcome[*sdk.CreateTagsOutput] {
		return apitest.Call(role.CreateTags(ctx, &sdk.CreateTagsInput{Resources: ids, Tags: []types.Tag{tag(key, "x")}}))
	}
	const denied = "UnauthorizedOperation"
	create("Name", own.ID, peer.ID).Fails(t, denied, peer.ID)
	create("Name", ec2records.DefaultVPCID(account.DefaultRegion)).Fails(t, denied)
	create("aws:pcs:cluster-id", own.ID).Fails(t, "InvalidParameterValue", "reserved")
	apitest.Equal(t, "named after refusals", operator.instanceIDs(t, where("tag:Name", "x")), nil)
	create("Name", own.ID).OK(t)
	apitest.Equal(t, "named", operator.instanceIDs(t, where("tag:Name", "x")), []string{own.ID})

	apitest.Call(role.DeleteTags(ctx, &sdk.DeleteTagsInput{Resources: []string{peer.ID}})).Fails(t, denied)
	apitest.Call(role.DeleteTags(ctx, &sdk.DeleteTagsInput{Resources: []string{own.ID}})).OK(t)
	apitest.Equal(t, "with users' tags", operator.instanceIDs(t, where("tag:team", "*")), []string{peer.ID, stranger.ID})
	apitest.Equal(t, "with PCS's tags", len(operator.instanceIDs(t, where("tag:"+groupTag, "*"))), 3)

	apitest.Call(role.TerminateInstances(ctx, &sdk.TerminateInstancesInput{InstanceIds: []string{own.ID}})).Fails(t, denied, "TerminateInstances")
	apitest.Call(role.CreateKeyPair(ctx, &sdk.CreateKeyPairInput{KeyName: new("k")})).Fails(t, denied, "CreateKeyPair")
}

func TestARoleChangesTheTagsThatItsPolicyNames(t *testing.T) {
	const denied = "UnauthorizedOperation"
	role, ctx, own, instances := new(apitest.Role), t.Context(), node(apitest.InstanceID, "pcs_a"), new(fleet)
	own.ClusterID = apitest.ClusterID
	instances.add(own)
	noImages := func() ([]ec2.Image, error) { return nil, nil }
	config := apitest.ServeTo(t, "ec2", ec2.New(apitest.DB(t), nil, noImages, instances, apitest.Log(t)), role)
	job, ids := sdk.NewFromConfig(apitest.WithKey(config, apitest.RoleKey, apitest.Secret)), []string{own.ID}
	role.Set(t, apitest.Allow("ec2:DescribeSubnets", "*"), `{"Effect": "Allow", "Action": "ec2:*Tags", "Resource": "arn:aws:ec2:*:*:instance/*",
		"Condition": {"ForAllValues:StringEquals": {"aws:TagKeys": "Name"}, "StringEquals": {"ec2:ResourceTag/`+groupTag+`": "pcs_a"}}}`)

	apitest.Call(job.CreateTags(ctx, &sdk.CreateTagsInput{Resources: ids, Tags: []types.Tag{tag("Name", "x")}})).OK(t)
	apitest.Call(job.CreateTags(ctx, &sdk.CreateTagsInput{Resources: ids, Tags: []types.Tag{tag("Name", "x"), tag("team", "x")}})).Fails(t, denied, "ec2:CreateTags", ":instance/"+own.ID)
	apitest.Call(job.DeleteTags(ctx, &sdk.DeleteTagsInput{Resources: ids})).Fails(t, denied, "ec2:DeleteTags")
	apitest.Call(job.DeleteTags(ctx, &sdk.DeleteTagsInput{Resources: ids, Tags: []types.Tag{{Key: new("Name")}}})).OK(t)
	apitest.Call(job.DescribeSubnets(ctx, nil)).OK(t)
	apitest.Call(job.DescribeTags(ctx, &sdk.DescribeTagsInput{DryRun: new(true)})).Fails(t, denied, "ec2:DescribeTags on resource: *")
}

func TestOnlyARehearsalSeesItself(t *testing.T) {
	operator, ctx := serve(t), t.Context()
	own, other, peer := node(apitest.InstanceID, "pcs_a"), node("i-02", "pcs_a"), node("i-03", "pcs_a")
	own.ClusterID, other.ClusterID, peer.ClusterID = apitest.ClusterID, apitest.ClusterID, apitest.ClusterID
	own.Rehearsal, other.Rehearsal = true, true
	operator.fleet.add(own, other, peer)
	role := operator
	role.Client = sdk.NewFromConfig(apitest.WithKey(operator.config, apitest.RoleKey, apitest.Secret))

	apitest.Call(role.CreateTags(ctx, &sdk.CreateTagsInput{Resources: []string{own.ID}, Tags: []types.Tag{tag("Name", "x")}})).OK(t)
	apitest.Equal(t, "what it sees", role.instanceIDs(t, nil), []string{own.ID, peer.ID})
	apitest.Equal(t, "what it finds by its tag", role.instanceIDs(t, where("tag:Name", "x")), []string{own.ID})
	apitest.Equal(t, "what an operator sees", operator.instanceIDs(t, nil), []string{peer.ID})
	apitest.Call(operator.TerminateInstances(ctx, &sdk.TerminateInstancesInput{InstanceIds: []string{own.ID}})).Fails(t, "InvalidInstanceID.NotFound")
}
