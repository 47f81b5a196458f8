package stack

import (
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// Deleted stacks stay readable by their ARNs within both of these bounds. The count is for each region.
const (
	maxDeletedStacks = 200
	maxDeletedAge    = 90 * 24 * time.Hour
)

func pruneDeleted(tx *store.Tx, region string, now time.Time) error {
	all, err := stacks.List(tx, region)
	if err != nil {
		return err
	}
	deleted := slices.DeleteFunc(all, func(s *Stack) bool { return s.Status != DeleteComplete })
	slices.SortFunc(deleted, func(a, b *Stack) int { return b.DeletedAt.Compare(a.DeletedAt) })
	for i, s := range deleted {
		if i < maxDeletedStacks && now.Sub(s.DeletedAt) < maxDeletedAge {
			continue
		}
		if err := errors.Join(stacks.Delete(tx, s.ID), deployments.DeleteScope(tx, s.ID), events.DeleteScope(tx, s.ID)); err != nil {
			return err
		}
	}
	return nil
}
