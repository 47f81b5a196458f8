package muster

import (
	"archive/tar"
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

func (a api) fillBucket(ctx context.Context, region string, in client.FillRequest, ask asker[client.ObjectETags]) (client.Empty, error) {
	if err := a.Objects.CreateBucket(ctx, in.Bucket, region); err != nil && !fault.Is(err, fault.KindExists) {
		return client.Empty{}, err
	}
	batch, err := a.Objects.NewBatch(ctx, in.Bucket)
	if err != nil {
		return client.Empty{}, err
	}
	defer batch.Discard()
	tags, err := a.objectETags(ctx, in)
	if err != nil {
		return client.Empty{}, err
	}
	answer, err := ask(tags)
	if err != nil {
		return client.Empty{}, err
	}
	if err := receiveFiles(ctx, tar.NewReader(endlessReader{answer}), batch); err != nil {
		return client.Empty{}, err
	}
	return client.Empty{}, batch.Commit(ctx)
}

func (a api) objectETags(ctx context.Context, in client.FillRequest) (client.ObjectETags, error) {
	tags := client.ObjectETags{}
	for query := (s3.Query{Prefix: in.Prefix, Limit: s3.MaxPage}); ; {
		page, err := a.Objects.List(ctx, in.Bucket, query)
		for _, object := range page.Items {
			tags[object.Key] = object.ETag
		}
		query.After = page.Next
		if err != nil || page.Next == (s3.Marker{}) {
			return tags, err
		}
	}
}

// endlessReader reports the end of the caller's connection as a failure. Package tar would take it
// for the end of the archive, and a part of the files would be stored as if it were all.
type endlessReader struct{ io.Reader }

func (r endlessReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil {
		err = errCallerGone
	}
	return n, err
}

// The time of a small file is all in waiting for the disk, so many wait together.
const (
	smallFileBytes = 1 << 20
	filesAtOnce    = 32
)

func receiveFiles(ctx context.Context, archive *tar.Reader, batch *s3.Batch) (err error) {
	writing, ctx := errgroup.WithContext(ctx)
	writing.SetLimit(filesAtOnce)
	defer func() {
		if failed := writing.Wait(); failed != nil {
			err = failed
		}
	}()
	for ctx.Err() == nil {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Size > smallFileBytes {
			if err := batch.Add(header.Name, s3.Content{Body: archive, Size: header.Size}); err != nil {
				return err
			}
			continue
		}
		content := make([]byte, header.Size)
		if _, err := io.ReadFull(archive, content); err != nil {
			return err
		}
		writing.Go(func() error { return batch.Add(header.Name, s3.Bytes(content)) })
	}
	return ctx.Err()
}
