package efs

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// tag differs from account.Tag in that an empty value is sent.
type tag struct{ Key, Value string }

func tagsOf(f *filesystem.FileSystem) []tag {
	tags := []tag{}
	for _, t := range account.SortedTags(f.Tags) {
		tags = append(tags, tag(t))
	}
	return tags
}

func (s service) changeTags(ctx context.Context, region, name string, add []account.Tag, remove []string) (empty, error) {
	return empty{}, s.DB.Update(ctx, func(tx *store.Tx) error {
		return filesystem.TagFileSystem(tx, region, filesystem.ServiceEFS, idOf(name), add, remove)
	})
}

type tagInput struct {
	named
	Tags []account.Tag `wire:"required"`
}

func (s service) tag(ctx context.Context, r *wire.Request, in tagInput) (empty, error) {
	return s.changeTags(ctx, r.Region, in.ID, in.Tags, nil)
}

type untagInput struct {
	named
	Keys []string `json:"-" rest:"tagKeys"`
}

func (s service) untag(ctx context.Context, r *wire.Request, in untagInput) (empty, error) {
	return s.changeTags(ctx, r.Region, in.ID, nil, in.Keys)
}

type listTagsInput struct {
	named
	MaxResults int    `json:"-" rest:"MaxResults"`
	NextToken  string `json:"-" rest:"NextToken"`
}

type listTagsOutput struct {
	Tags      []tag
	NextToken string `json:",omitempty"`
}

func (s service) listTags(ctx context.Context, r *wire.Request, in listTagsInput) (out listTagsOutput, err error) {
	f, err := s.find(ctx, r.Region, in.ID)
	if err == nil {
		out.Tags, out.NextToken, err = account.Page(tagsOf(f), func(t tag) string { return t.Key }, "NextToken", in.NextToken, in.MaxResults)
	}
	return out, err
}
