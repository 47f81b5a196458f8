package efs_test

import (
	"errors"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/efs"
	"github.com/aws/aws-sdk-go-v2/service/efs/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/efs"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/provider/memory"
)

func TestFileSystems(t *testing.T) {
	ctx, shares := t.Context(), memory.New(memory.Options{})
	config := apitest.Serve(t, "elasticfilesystem", efs.New(filesystem.Storage{DB: apitest.DB(t), Shares: shares}, apitest.Log(t)))
	client := sdk.NewFromConfig(config)
	create := &sdk.CreateFileSystemInput{CreationToken: new("a b/c"), Encrypted: new(true), Tags: []types.Tag{{Key: new("Name"), Value: new("home")}}}
	made := apitest.Call(client.CreateFileSystem(ctx, create)).OK(t)
	id := made.FileSystemId
	apitest.Call(client.CreateFileSystem(ctx, &sdk.CreateFileSystemInput{})).OK(t)

	t.Run("describe", func(t *testing.T) {
		for _, in := range []*sdk.DescribeFileSystemsInput{{FileSystemId: id}, {FileSystemId: made.FileSystemArn}, {CreationToken: create.CreationToken}} {
			found := apitest.Call(client.DescribeFileSystems(ctx, in)).OK(t).FileSystems
			apitest.Equal(t, "found", []any{len(found), *found[0].Name, *found[0].Encrypted}, []any{1, "home", true})
		}
		first := apitest.Call(client.DescribeFileSystems(ctx, &sdk.DescribeFileSystemsInput{MaxItems: new(int32(1))})).OK(t)
		rest := apitest.Call(client.DescribeFileSystems(ctx, &sdk.DescribeFileSystemsInput{Marker: first.NextMarker})).OK(t)
		apitest.Equal(t, "pages", []any{len(first.FileSystems), len(rest.FileSystems), rest.NextMarker == nil}, []any{1, 1, true})
	})

	t.Run("refusals", func(t *testing.T) {
		_, err := client.CreateFileSystem(ctx, create)
		if exists, ok := errors.AsType[*types.FileSystemAlreadyExists](err); !ok || *exists.FileSystemId != *id {
			t.Errorf("a repeat gave %v, want the first one's id", err)
		}
		apitest.Call(client.CreateFileSystem(ctx, &sdk.CreateFileSystemInput{PerformanceMode: "fast", ThroughputMode: "provisioned", AvailabilityZoneName: new("x")})).
			Fails(t, "BadRequest", "PerformanceMode", "ProvisionedThroughputInMibps", "us-east-1a")
		apitest.Call(client.DescribeFileSystems(ctx, &sdk.DescribeFileSystemsInput{FileSystemId: new("fs-0123abcd")})).Fails(t, "FileSystemNotFound", "muster adopt")
		apitest.Call(client.DescribeFileSystems(ctx, &sdk.DescribeFileSystemsInput{Marker: new("x")})).Fails(t, "BadRequest", "Marker")
		apitest.Call(client.DescribeMountTargets(ctx, &sdk.DescribeMountTargetsInput{AccessPointId: new("fsap-1")})).Fails(t, "BadRequest", "AccessPointId")
		apitest.Call(client.CreateAccessPoint(ctx, &sdk.CreateAccessPointInput{FileSystemId: id})).Fails(t, "UnknownOperationException", "access-points")
	})

	t.Run("nodes' keys", func(t *testing.T) {
		role := sdk.NewFromConfig(apitest.WithKey(config, apitest.RoleKey, apitest.Secret))
		apitest.Call(role.DescribeFileSystems(ctx, nil)).OK(t)
		apitest.Call(role.DeleteFileSystem(ctx, &sdk.DeleteFileSystemInput{FileSystemId: id})).Fails(t, "AccessDeniedException")
		instance := sdk.NewFromConfig(apitest.WithKey(config, apitest.InstanceKey, apitest.Secret))
		apitest.Call(instance.DescribeFileSystems(ctx, nil)).Fails(t, "AccessDeniedException")
	})

	t.Run("tags", func(t *testing.T) {
		empty := []types.Tag{{Key: new("empty"), Value: new("")}}
		apitest.Call(client.TagResource(ctx, &sdk.TagResourceInput{ResourceId: id, Tags: append(empty, types.Tag{Key: new("a & b"), Value: new("c")})})).OK(t)
		apitest.Call(client.UntagResource(ctx, &sdk.UntagResourceInput{ResourceId: id, TagKeys: []string{"a & b", "Name"}})).OK(t)
		apitest.Equal(t, "tags", apitest.Call(client.ListTagsForResource(ctx, &sdk.ListTagsForResourceInput{ResourceId: id})).OK(t).Tags, empty)
	})

	t.Run("mount targets and deletion", func(t *testing.T) {
		in := &sdk.CreateMountTargetInput{FileSystemId: id, SubnetId: &ec2.DefaultSubnets(account.DefaultRegion)[1].ID}
		target := apitest.Call(client.CreateMountTarget(ctx, in)).OK(t)
		apitest.Call(client.CreateMountTarget(ctx, in)).Fails(t, "MountTargetConflict", *target.MountTargetId)
		apitest.Call(client.CreateMountTarget(ctx, &sdk.CreateMountTargetInput{FileSystemId: id, SubnetId: new("subnet-0123abcd")})).Fails(t, "SubnetNotFound")
		listed := apitest.Call(client.DescribeMountTargets(ctx, &sdk.DescribeMountTargetsInput{FileSystemId: id})).OK(t).MountTargets
		apitest.Equal(t, "the target", []string{*listed[0].IpAddress, *listed[0].AvailabilityZoneName}, []string{"172.31.16.4", "us-east-1b"})
		groups := apitest.Call(client.DescribeMountTargetSecurityGroups(ctx, &sdk.DescribeMountTargetSecurityGroupsInput{MountTargetId: target.MountTargetId})).OK(t)
		apitest.Equal(t, "default groups", len(groups.SecurityGroups), 1)

		remove := &sdk.DeleteFileSystemInput{FileSystemId: id}
		apitest.Call(client.DeleteFileSystem(ctx, remove)).Fails(t, "FileSystemInUse", *target.MountTargetId)
		_, before := shares.Share(account.DefaultRegion, *id)
		apitest.Call(client.DeleteMountTarget(ctx, &sdk.DeleteMountTargetInput{MountTargetId: target.MountTargetId})).OK(t)
		apitest.Call(client.DeleteFileSystem(ctx, remove)).OK(t)
		apitest.Call(client.DeleteFileSystem(ctx, remove)).Fails(t, "FileSystemNotFound")
		_, after := shares.Share(account.DefaultRegion, *id)
		apitest.Equal(t, "storage before and after", []bool{before, after}, []bool{true, false})
	})
}
