package store

import (
	"context"
	"errors"
)

// Peek reads from a store that is not open, without migrating or changing it.
func Peek[T any](ctx context.Context, path string, read func(*Tx) (T, error)) (T, error) {
	return peek(ctx, path, "mode=ro", read)
}

func peek[T any](ctx context.Context, path, options string, read func(*Tx) (T, error)) (value T, err error) {
	db := &DB{}
	if db.readers, err = connect(path, options, 1); err != nil {
		return value, err
	}
	value, err = Read(ctx, db, read)
	return value, errors.Join(err, db.Close())
}
