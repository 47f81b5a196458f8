package efs

import (
	"cmp"
	"context"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

func (s service) onFileSystem(ctx context.Context, r *wire.Request, in named) ([]policy.Request, error) {
	need := policy.Request{Resource: account.ARN(string(filesystem.ServiceEFS), r.Region, "file-system/"+idOf(in.ID))}
	f, err := s.find(ctx, r.Region, in.ID)
	if err == nil {
		need.Tags = f.Tags
	} else if !fault.Is(err, fault.KindNotFound) {
		return nil, err
	}
	return []policy.Request{need}, nil
}

func (s service) onListing(ctx context.Context, r *wire.Request, in describeInput) ([]policy.Request, error) {
	return s.onFileSystem(ctx, r, named{cmp.Or(in.ID, "*")})
}

func (s service) onTags(ctx context.Context, r *wire.Request, in listTagsInput) ([]policy.Request, error) {
	return s.onFileSystem(ctx, r, in.named)
}

// onTarget is of the mount target's file system, as a mount target has no ARN.
func (s service) onTarget(ctx context.Context, r *wire.Request, in named) ([]policy.Request, error) {
	target, err := s.findTarget(ctx, r.Region, in.ID)
	if err != nil {
		return nil, err
	}
	return s.onFileSystem(ctx, r, named{target.FileSystemID})
}

func (s service) onTargets(ctx context.Context, r *wire.Request, in describeTargetsInput) ([]policy.Request, error) {
	if in.ID != "" {
		return s.onTarget(ctx, r, named{in.ID})
	}
	return s.onFileSystem(ctx, r, named{in.FileSystemID})
}
