// Package inventory accounts for all that holds disk space: what is in use, what
// is kept after a deletion, and strays, of which the store knows nothing. It is
// the only place where a file system's files or an accounting database are erased.
package inventory

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/internal/slurm"
)

// KeptDays is how long a deleted file system or accounting database is kept.
const KeptDays = 7

// Kind is what an Item holds.
type Kind string

// The kinds.
const (
	FileSystem Kind = "file-system"
	Home       Kind = "home"
	// SlurmState is a live cluster's queue, with any accounting database. Accounting is what a deleted one leaves of that.
	SlurmState Kind = "slurm-state"
	Accounting Kind = "accounting"
	Bucket     Kind = "bucket"
	// Objects is content that belongs to no object.
	Objects Kind = "objects"
	// Replaced is the part of a state folder that a restore has moved aside.
	Replaced Kind = "replaced-state"
	// Own is Muster's working files.
	Own Kind = "muster"
)

// State is whether an Item is in use.
type State string

// The states. Only what is not Live can be restored or removed.
const (
	Live  State = "live"
	Kept  State = "kept"
	Stray State = "stray"
)

// Item is something that holds disk space. `muster storage list --json` prints
// it, so members may be added, never changed.
type Item struct {
	ID     string `json:"id"`
	Kind   Kind   `json:"kind"`
	State  State  `json:"state"`
	Region string `json:"region,omitempty"`
	// ResourceID is the id of the file system, cluster or bucket whose data this is or was.
	ResourceID string `json:"resourceId,omitempty"`
	// Owner is such as "cluster lab" or "stack demo", or empty if there is none or it is not known.
	Owner string `json:"owner"`
	// Bytes is nil if it was not measured.
	Bytes     *int64    `json:"bytes"`
	DeletedAt time.Time `json:"deletedAt,omitzero"`
	// ExpiresAt is zero for what stays until it is removed.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// Locations are paths on the server's machine, or names of Kubernetes claims.
	Locations []string `json:"locations"`

	// places has the item's volume or share on each provider that has one. Without any, Locations are the server's own files.
	places      map[string]provider.Stored
	clusterName string
}

// Machine is an instance's agent. link.Machine implements it.
type Machine = slurm.PipedMachine

// Options configures an Inventory.
type Options struct {
	Home statedir.Dir
	// Cache holds node images.
	Cache       string
	DB          *store.DB
	Providers   map[string]provider.ClusterProvider
	Clusters    *cluster.Service
	Fleet       *fleet.Manager
	FileSystems filesystem.Storage
	Objects     *s3.Store
	Machine     func(instanceID string) Machine
	Log         *slog.Logger
}

// Inventory lists, restores and erases. Its methods are safe for concurrent use.
type Inventory struct {
	options Options
	// changing keeps an item from being erased while it is restored.
	changing sync.Mutex
}

// New returns an Inventory, which erases nothing until it is told to.
func New(options Options) *Inventory { return &Inventory{options: options} }

// explain makes a failure one that the API shows, as the operator can often mend its cause.
func explain(err error, what string) error {
	if _, shown := errors.AsType[*fault.Error](err); shown || err == nil {
		return err
	}
	return fault.Conflict(fault.Resource{Type: "storage"}, "%s: %v", what, err)
}
