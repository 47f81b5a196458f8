package fsx

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// onAll is whichever file systems are asked for: on AWS a policy cannot single one out for DescribeFileSystems.
func onAll(_ context.Context, r *wire.Request, _ describeInput) ([]policy.Request, error) {
	return []policy.Request{{Resource: account.ARN(string(filesystem.ServiceFSx), r.Region, "file-system/*")}}, nil
}

func (s service) onTags(ctx context.Context, r *wire.Request, in listTagsInput) ([]policy.Request, error) {
	f, err := store.Read(ctx, s.DB, func(tx *store.Tx) (*filesystem.FileSystem, error) { return in.find(tx, r.Region) })
	if err != nil {
		return nil, err
	}
	return []policy.Request{{Resource: in.ResourceARN, Tags: f.Tags}}, nil
}
