package provider

import (
	"context"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/ids"
)

// Shares keeps the files of shared file systems.
type Shares interface {
	// EnsureShare creates a share, empty and owned by the instances' root, or
	// replaces its label. Running instances see it only if the provider has LiveShares.
	EnsureShare(ctx context.Context, share Share) error

	// DeleteShare takes a share, live or kept, out of its pool and discards its
	// files, even if they are in use. A missing share is not an error.
	DeleteShare(ctx context.Context, pool, name string) error
}

// LateShares is what a provider has besides if it lacks LiveShares.
type LateShares interface {
	// LacksShare reports whether a share was made after an instance that has its pool was launched.
	LacksShare(ctx context.Context, instanceID, name string) (bool, error)
}

// Volumes keeps data that outlives instances, and accounts for the disk that it and the shares take.
type Volumes interface {
	// DeleteVolume discards a volume's data. It fails while an instance has the
	// volume. A missing volume is not an error.
	DeleteVolume(ctx context.Context, name string) error

	// ListStorage returns every volume and share that has a place on a disk, kept shares included.
	ListStorage(ctx context.Context) ([]Stored, error)

	// Measure returns how many bytes of disk something takes. That may take long.
	Measure(ctx context.Context, stored Stored) (int64, error)

	// RenameStorage makes a volume or a share the share of another name. Instances
	// that have its files mounted keep them. It does nothing if from is missing,
	// so repeats are harmless, and otherwise fails if the other name is taken.
	RenameStorage(ctx context.Context, from Storage, pool, name string) error
}

// Mount attaches one of a volume, a pool and a directory of the host's.
type Mount struct {
	// Volume is made on first use, empty and owned by the instance's root. It
	// may be shared, and outlives its instances.
	Volume string
	// Exclusive promises that only one instance at a time has the volume.
	Exclusive bool
	// RoomBytes asks that an Exclusive volume always have about that much free, which nothing else can take. See RoomKeeper.
	RoomBytes int64
	// Pool holds shares, those made later too. An instance can change their
	// files, but cannot add, remove or relabel a share.
	Pool string
	Host HostDir
	Path string
}

// HostDir is a directory of the operator's. A provider never deletes it or
// changes its owners, and no program in it gains privileges on an instance.
type HostDir struct {
	Path     string `json:"path"`
	Writable bool   `json:"writable,omitempty"`
	// MapOwners gives ordinary users and groups their ids of the host. The
	// host's root and system accounts are never an instance's.
	MapOwners bool `json:"mapOwners,omitempty"`
}

// Share is the storage of one shared file system. It outlives all instances.
type Share struct {
	Pool  string
	Name  string
	Label []byte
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
