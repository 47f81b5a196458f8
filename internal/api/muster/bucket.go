package muster

import (
	"archive/tar"
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// FillRequest is the request of FillBucket, which is a conversation. Its one
// question is a Holdings, and the answer is a tar archive of the files to store,
// each named by its key.
type FillRequest struct {
	Bucket string `json:"bucket" wire:"required"`
	Prefix string `json:"prefix"`
}

// Holdings is the ETag of each object under a prefix, by key.
type Holdings map[string]string

func (a api) fillBucket(ctx context.Context, region string, in FillRequest, ask asker[Holdings]) (empty, error) {
	if err := a.Objects.CreateBucket(ctx, in.Bucket, region); err != nil && !fault.Is(err, fault.KindExists) {
		return empty{}, err
	}
	batch, err := a.Objects.NewBatch(ctx, in.Bucket)
	if err != nil {
		return empty{}, err
	}
	defer batch.Discard()
	held, err := a.holdings(ctx, in)
	if err != nil {
		return empty{}, err
	}
	answer, err := ask(held)
	if err != nil {
		return empty{}, err
	}
	if err := receiveFiles(ctx, tar.NewReader(markedReader{answer}), batch); err != nil {
		return empty{}, err
	}
	return empty{}, batch.Commit(ctx)
}

func (a api) holdings(ctx context.Context, in FillRequest) (Holdings, error) {
	held := Holdings{}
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
