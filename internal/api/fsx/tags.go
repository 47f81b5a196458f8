package fsx

import (
	"context"
	"path"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// typeTagged marks a fault about an ARN, for which FSx has a code of its own.
const typeTagged = "tagged-resource"

// tag differs from account.Tag in that an empty value is sent.
type tag struct{ Key, Value string }

func tagsOf(f *filesystem.FileSystem) (tags []tag) {
	for _, t := range account.SortedTags(f.Tags) {
		tags = append(tags, tag(t))
	}
	return tags
}

type tagged struct {
	ResourceARN string `wire:"required"`
}

func (t tagged) find(tx *store.Tx, region string) (*filesystem.FileSystem, error) {
	f, err := filesystem.GetFileSystem(tx, region, filesystem.ServiceFSx, path.Base(t.ResourceARN))
	if fault.Is(err, fault.KindNotFound) || err == nil && f.ARN(filesystem.ServiceFSx) != t.ResourceARN {
		return nil, fault.NotFound(fault.Resource{Type: typeTagged, ID: t.ResourceARN},
			"%.200q is not the ARN of an FSx file system in %s; DescribeFileSystems gives each one's ResourceARN", t.ResourceARN, region)
	}
	return f, err
}

func (s service) changeTags(ctx context.Context, region string, resource tagged, add []account.Tag, remove []string) (empty, error) {
	return empty{}, s.DB.Update(ctx, func(tx *store.Tx) error {
		f, err := resource.find(tx, region)
		if err != nil {
			return err
		}
		return filesystem.TagFileSystem(tx, region, filesystem.ServiceFSx, f.ID, add, remove)
	})
}

type tagInput struct {
	tagged
	Tags []account.Tag `wire:"required"`
}

func (s service) tag(ctx context.Context, r *wire.Request, in tagInput) (empty, error) {
	return s.changeTags(ctx, r.Region, in.tagged, in.Tags, nil)
}

type untagInput struct {
	tagged
	TagKeys []string `wire:"required"`
}

func (s service) untag(ctx context.Context, r *wire.Request, in untagInput) (empty, error) {
	return s.changeTags(ctx, r.Region, in.tagged, nil, in.TagKeys)
}

type listTagsInput struct {
	tagged
	paging
}

type listTagsOutput struct {
	Tags      []tag
	NextToken string `json:",omitempty"`
}

func (s service) listTags(ctx context.Context, r *wire.Request, in listTagsInput) (out listTagsOutput, err error) {
	f, err := store.Read(ctx, s.DB, func(tx *store.Tx) (*filesystem.FileSystem, error) { return in.find(tx, r.Region) })
	if err == nil {
		out.Tags, out.NextToken, err = account.Page(tagsOf(f), func(t tag) string { return t.Key }, "NextToken", in.NextToken, in.MaxResults)
	}
	return out, err
}
