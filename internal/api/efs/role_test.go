package efs_test

import (
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/efs"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/efs"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/provider/memory"
)

func TestARoleDescribesTheFileSystemsThatItsPolicyNames(t *testing.T) {
	const denied = "AccessDeniedException"
	role, ctx := new(apitest.Role), t.Context()
	config := apitest.ServeTo(t, "elasticfilesystem", efs.New(filesystem.Storage{DB: apitest.DB(t), Shares: memory.New(memory.Options{})}, apitest.Log(t)), role)
	operator, job := sdk.NewFromConfig(config), sdk.NewFromConfig(apitest.WithKey(config, apitest.RoleKey, apitest.Secret))
	own := apitest.Call(operator.CreateFileSystem(ctx, &sdk.CreateFileSystemInput{})).OK(t)
	other := apitest.Call(operator.CreateFileSystem(ctx, &sdk.CreateFileSystemInput{})).OK(t)
	role.Set(t, apitest.Allow("elasticfilesystem:Describe*", *own.FileSystemArn))

	apitest.Call(job.DescribeFileSystems(ctx, &sdk.DescribeFileSystemsInput{FileSystemId: own.FileSystemId})).OK(t)
	apitest.Call(job.DescribeMountTargets(ctx, &sdk.DescribeMountTargetsInput{FileSystemId: own.FileSystemId})).OK(t)
	apitest.Call(job.DescribeMountTargets(ctx, &sdk.DescribeMountTargetsInput{FileSystemId: other.FileSystemId})).Fails(t, denied, *other.FileSystemArn)
	apitest.Call(job.DescribeFileSystems(ctx, nil)).Fails(t, denied, "elasticfilesystem:DescribeFileSystems", "file-system/*")
}
