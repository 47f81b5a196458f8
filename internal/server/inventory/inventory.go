// Package inventory accounts for all that holds disk space: what is in use, what
// is kept after a deletion, and strays, of which the store knows nothing. It is
// the only place where a file system's files or an accounting database are erased.
package inventory

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/muster-hpc/muster/internal/api/client"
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

// Item is something that holds disk space, with what it takes to restore or erase it.
type Item struct {
	client.StorageItem

	// places has the item's volume or share on each provider that has one. Without any, Locations are the server's own files.
	places      map[string]provider.Stored
	clusterName string
}

// newItem gives an item with no locations an empty list of them, which JSON shows as [] and not as null.
func newItem(id string, kind client.StorageKind, state client.StorageState, locations ...string) *Item {
	return &Item{StorageItem: client.StorageItem{ID: id, Kind: kind, State: state, Locations: append([]string{}, locations...)}}
}

// Machine is an instance's agent. link.Machine implements it.
type Machine = slurm.PipedMachine

// Options configures an Inventory.
type Options struct {
	StateDir statedir.Dir
	// Cache holds node images.
	Cache string
	// NodeDisks are the folders of this machine in which instances have their own disks.
	NodeDisks   []string
	DB          *store.DB
	Providers   map[string]provider.ClusterProvider
	Clusters    *cluster.Service
	Fleet       *fleet.Manager
	FileSystems filesystem.Storage
	Objects     *s3.Store
	Machine     func(instanceID string) Machine
	// UserName names the owner of files, and Usage tells what instances have of this machine.
	UserName func(uid int) string
	Usage    func(context.Context) []provider.Usage
	Log      *slog.Logger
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
