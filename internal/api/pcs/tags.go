package pcs

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/wire"
)

type resourceRef struct {
	ARN string `json:"resourceArn" wire:"required"`
}

type tagList struct {
	Tags map[string]string `json:"tags" wire:"required"`
}

type tagRequest struct {
	resourceRef
	tagList
}

func (a api) tag(ctx context.Context, r *wire.Request, in tagRequest) (empty, error) {
	return empty{}, a.clusters.Tag(ctx, r.Region, in.ARN, in.Tags)
}

type untagRequest struct {
	resourceRef
	Keys []string `json:"tagKeys" wire:"required"`
}

func (a api) untag(ctx context.Context, r *wire.Request, in untagRequest) (empty, error) {
	return empty{}, a.clusters.Untag(ctx, r.Region, in.ARN, in.Keys)
}

func (a api) listTags(ctx context.Context, r *wire.Request, in resourceRef) (tagList, error) {
	tags, err := a.clusters.Tags(ctx, r.Region, in.ARN)
	if tags == nil {
		tags = map[string]string{}
	}
	return tagList{tags}, err
}
