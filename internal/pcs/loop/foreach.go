package loop

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/lib/panics"
)

// Parallelism is how many calls of one kind are made at once, to a provider or to agents.
const Parallelism = 16

// ForEach calls work for each item, several at once and each under panics.Catch. It returns their errors, in the items' order.
func ForEach[T any](ctx context.Context, items []T, work func(ctx context.Context, index int, item T) error) []error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(Parallelism)
	for index, item := range items {
		group.Go(func() error {
			errs[index] = panics.Catch(func() error { return work(ctx, index, item) })
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	return errs
}
