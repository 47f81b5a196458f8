package provider

import (
	"context"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/ids"
)

// Storer is the part of a Provider that accounts for its volumes and shares.
type Storer interface {
	// ListStorage returns every volume and share that has a place on a disk, kept shares included.
	ListStorage(ctx context.Context) ([]Stored, error)

	// Measure returns how many bytes of disk something takes. That may take long.
	Measure(ctx context.Context, stored Stored) (int64, error)

	// RenameStorage makes a volume or a share the share of another name. Instances
	// that have its files mounted keep them. It does nothing if from is missing,
	// so repeats are harmless, and otherwise fails if the other name is taken.
	RenameStorage(ctx context.Context, from Storage, pool, name string) error
}

// Storage names either a volume, or a share of a pool.
type Storage struct {
	// Volume may be listed with a hyphen for each underscore. Every method takes either spelling.
	Volume      string
	Pool, Share string
}

// Stored is an entry of ListStorage.
type Stored struct {
	Storage
	// Location tells an operator where it is: a path, or the name of a claim.
	Location string
}

// KeptName returns a new name under which to keep a share's files. No instance can mount a share of such a name.
func KeptName(share string) string { return share + "." + ids.Lower(6) }

// SplitKeptName returns the name that a share had before it was kept, or else the one that it has.
func SplitKeptName(share string) (original string, kept bool) {
	original, _, kept = strings.Cut(share, ".")
	return original, kept
}
