package fsx_test

import (
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/fsx"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/fsx"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/provider/memory"
)

func request(typ types.FileSystemType, lustre *types.CreateFileSystemLustreConfiguration) *sdk.CreateFileSystemInput {
	return &sdk.CreateFileSystemInput{
		FileSystemType: typ, StorageCapacity: new(int32(1200)), LustreConfiguration: lustre,
		SubnetIds: []string{ec2.DefaultSubnets(account.DefaultRegion)[0].ID},
	}
}

func TestFileSystems(t *testing.T) {
	ctx, db, shares := t.Context(), apitest.DB(t), memory.New(memory.Options{})
	config := apitest.Serve(t, "fsx", fsx.New(filesystem.Storage{DB: db, Shares: shares}, apitest.Log(t)))
	client := sdk.NewFromConfig(config)
	describe := func(id string) apitest.Outcome[*sdk.DescribeFileSystemsOutput] {
		return apitest.Call(client.DescribeFileSystems(ctx, &sdk.DescribeFileSystemsInput{FileSystemIds: []string{id}}))
	}
	create := request("LUSTRE", &types.CreateFileSystemLustreConfiguration{DeploymentType: "PERSISTENT_2", PerUnitStorageThroughput: new(int32(125))})
	create.ClientRequestToken = new("token")
	made := apitest.Call(client.CreateFileSystem(ctx, create)).OK(t).FileSystem
	id := *made.FileSystemId

	t.Run("Lustre", func(t *testing.T) {
		apitest.Equal(t, "described", describe(id).OK(t).FileSystems[0], *made)
		apitest.Equal(t, "names", []any{*made.DNSName, len(*made.LustreConfiguration.MountName), *made.LustreConfiguration.PerUnitStorageThroughput},
			[]any{id + ".fsx.us-east-1.amazonaws.com", 8, int32(125)})
		if share, _ := shares.Share(account.DefaultRegion, id); !strings.Contains(string(share.Label), "LustreConfiguration.PerUnitStorageThroughput") {
			t.Errorf("the label %s has no notice of the throughput", share.Label)
		}
		apitest.Equal(t, "a repeat", apitest.Call(client.CreateFileSystem(ctx, create)).OK(t).FileSystem, made)
		create.StorageCapacity = new(int32(2400))
		apitest.Call(client.CreateFileSystem(ctx, create)).Fails(t, "IncompatibleParameterError", id)
	})

	t.Run("OpenZFS", func(t *testing.T) {
		in := request("OPENZFS", nil)
		apitest.Call(client.CreateFileSystem(ctx, in)).Fails(t, "BadRequest", "OpenZFSConfiguration")
		in.OpenZFSConfiguration = &types.CreateFileSystemOpenZFSConfiguration{DeploymentType: "SINGLE_AZ_2", ThroughputCapacity: new(int32(160))}
		zfs := apitest.Call(client.CreateFileSystem(ctx, in)).OK(t).FileSystem
		apitest.Equal(t, "its parts", []any{(*zfs.OpenZFSConfiguration.RootVolumeId)[:6], zfs.LustreConfiguration == nil}, []any{"fsvol-", true})
	})

	t.Run("an adopted id", func(t *testing.T) {
		describe("fs-0123abcd").Fails(t, "FileSystemNotFound", "muster adopt fs-0123abcd")
		apitest.Equal(t, "adoption", db.Update(ctx, func(tx *store.Tx) error {
			_, _, err := adopt.ID(tx, account.DefaultRegion, "fs-0123abcd")
			return err
		}), nil)
		apitest.Equal(t, "its mount name", *describe("fs-0123abcd").OK(t).FileSystems[0].LustreConfiguration.MountName, "fsx")
	})

	t.Run("refusals", func(t *testing.T) {
		apitest.Call(client.CreateFileSystem(ctx, request("WINDOWS", nil))).Fails(t, "BadRequest", "LUSTRE or OPENZFS")
		linked := request("LUSTRE", &types.CreateFileSystemLustreConfiguration{ImportPath: new("s3://data")})
		apitest.Call(client.CreateFileSystem(ctx, linked)).Fails(t, "BadRequest", "ImportPath", "aws s3 sync")
		lost := request("LUSTRE", nil)
		lost.SubnetIds = []string{"subnet-0123abcd"}
		apitest.Call(client.CreateFileSystem(ctx, lost)).Fails(t, "InvalidNetworkSettings", "muster adopt")
		role := sdk.NewFromConfig(apitest.WithKey(config, apitest.RoleKey, apitest.Secret))
		apitest.Call(role.DescribeFileSystems(ctx, nil)).OK(t)
		apitest.Call(role.DeleteFileSystem(ctx, &sdk.DeleteFileSystemInput{FileSystemId: &id})).Fails(t, "AccessDeniedException")
	})

	t.Run("tags", func(t *testing.T) {
		tags := []types.Tag{{Key: new("a"), Value: new("1")}, {Key: new("b"), Value: new("")}}
		apitest.Call(client.TagResource(ctx, &sdk.TagResourceInput{ResourceARN: made.ResourceARN, Tags: tags})).OK(t)
		apitest.Call(client.UntagResource(ctx, &sdk.UntagResourceInput{ResourceARN: made.ResourceARN, TagKeys: []string{"a"}})).OK(t)
		apitest.Equal(t, "tags", apitest.Call(client.ListTagsForResource(ctx, &sdk.ListTagsForResourceInput{ResourceARN: made.ResourceARN})).OK(t).Tags, tags[1:])
		apitest.Call(client.ListTagsForResource(ctx, &sdk.ListTagsForResourceInput{ResourceARN: &id})).Fails(t, "ResourceNotFound")
	})

	t.Run("deletion", func(t *testing.T) {
		remove := &sdk.DeleteFileSystemInput{FileSystemId: &id, LustreConfiguration: &types.DeleteFileSystemLustreConfiguration{SkipFinalBackup: new(false)}}
		apitest.Call(client.DeleteFileSystem(ctx, remove)).Fails(t, "BadRequest", "no backups")
		remove.LustreConfiguration = nil
		apitest.Call(client.DeleteFileSystem(ctx, remove)).OK(t)
		describe(id).Fails(t, "FileSystemNotFound")
		_, stored := shares.Share(account.DefaultRegion, id)
		apitest.Equal(t, "its storage remains", stored, false)
	})
}
