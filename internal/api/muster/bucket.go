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
	held, err := a.objectETags(ctx, in)
	if err != nil {
		return client.Empty{}, err
	}
	answer, err := ask(held)
	if err != nil {
		return client.Empty{}, err
	}
	if err := receiveFiles(ctx, tar.NewReader(markedReader{answer}), batch); err != nil {
		return client.Empty{}, err
	}
	return client.Empty{}, batch.Commit(ctx)
}

func (a api) objectETags(ctx context.Context, in client.FillRequest) (client.ObjectETags, error) {
	held := client.ObjectETags{}
	for query := (s3.Query{Prefix: in.Prefix, Limit: s3.MaxPage}); ; {
		page, err := a.Objects.List(ctx, in.Bucket, query)
		for _, object := range page.Items {
			held[object.Key] = object.ETag
		}
		if query.After = page.Next; err != nil || page.Next == (s3.Marker{}) {
			return held, err
		}
	}
}

// markedReader fails at its end, which tar would take for that of the archive.
type markedReader struct{ io.Reader }

func (r markedReader) Read(p []byte) (int, error) {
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
