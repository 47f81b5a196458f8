package s3

import (
	"context"
	"slices"
	"sync"
)

// Batch stores many objects in one bucket, with far fewer transactions than a Put of each.
type Batch struct {
	store  *Store
	bucket string

	mu       sync.Mutex
	received []*Object
}

// NewBatch returns an empty batch, which the caller must Commit or Discard.
func (s *Store) NewBatch(ctx context.Context, bucket string) (*Batch, error) {
	return &Batch{store: s, bucket: bucket}, s.mayWrite(ctx, Ref{Bucket: bucket}, Condition{})
}

// Add receives an object's content, which no reader sees yet. Calls may overlap.
func (b *Batch) Add(key string, content Content) error {
	if err := checkKey(key); err != nil {
		return err
	}
	file, digests, err := b.store.receive(content)
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.received = append(b.received, &Object{Bucket: b.bucket, Key: key, File: file, Digests: digests})
	return nil
}

// commitRows keeps each transaction short, since a node's launch may be waiting behind it.
const commitRows = 100

// Commit makes what was added the bucket's objects. If it fails, some may be stored.
func (b *Batch) Commit(ctx context.Context) error {
	for some := range slices.Chunk(b.received, commitRows) {
		err := b.store.updateBucket(ctx, b.bucket, func(c *change, bucket *Bucket) error {
			for _, object := range some {
				if err := c.add(bucket, object, Condition{}); err != nil {
					return err
				}
			}
			return nil
		})
		b.received = b.received[len(some):]
		if err != nil {
			for _, object := range some {
				b.store.discard(object.File, err)
			}
			return err
		}
	}
	return nil
}

// Discard removes what was added and has not been committed.
func (b *Batch) Discard() {
	for _, object := range b.received {
		b.store.remove(object.File)
	}
	b.received = nil
}
