package client

import (
	"time"

	"github.com/dustin/go-humanize"
)

// ListStorageRequest is the request of ListStorage. With no member set, it asks for everything.
type ListStorageRequest struct {
	// ID asks for the one item that RestoreStorage or RemoveStorage would take.
	ID string `json:"id,omitempty"`
	// DeletedBy asks, without sizes, for what a stack's last operation has deleted and is kept.
	DeletedBy string `json:"deletedBy,omitempty"`
}

// StorageList is the reply of ListStorage.
type StorageList struct {
	Items []*StorageItem `json:"items"`
}

// RestoreStorageRequest is the request of RestoreStorage.
type RestoreStorageRequest struct {
	ID string `json:"id" wire:"required"`
	// Cluster is to get accounting records.
	Cluster string `json:"cluster,omitempty"`
}

// RemoveStorageRequest is the request of RemoveStorage.
type RemoveStorageRequest struct {
	ID string `json:"id" wire:"required"`
}

// KeptDays is how long a deleted file system or accounting database is kept.
const KeptDays = 7

// StorageKind is what a StorageItem holds.
type StorageKind string

// The kinds.
const (
	StorageFileSystem StorageKind = "file-system"
	StorageHome       StorageKind = "home"
	// StorageSlurmState is a live cluster's queue, with any accounting database.
	// StorageAccounting is what a deleted one leaves of that.
	StorageSlurmState StorageKind = "slurm-state"
	StorageAccounting StorageKind = "accounting"
	StorageBucket     StorageKind = "bucket"
	// StorageObjects is content that belongs to no object.
	StorageObjects StorageKind = "objects"
	// StorageReplaced is the part of a state folder that a restore has moved aside.
	StorageReplaced StorageKind = "replaced-state"
	// StorageOwn is Muster's working files.
	StorageOwn StorageKind = "muster"
)

// StorageState is whether a StorageItem is in use.
type StorageState string

// The states. Only what is not StorageLive can be restored or removed.
const (
	StorageLive  StorageState = "live"
	StorageKept  StorageState = "kept"
	StorageStray StorageState = "stray"
)

// StorageItem is something that holds disk space.
type StorageItem struct {
	ID     string       `json:"id"`
	Kind   StorageKind  `json:"kind"`
	State  StorageState `json:"state"`
	Region string       `json:"region,omitempty"`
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
	// Holders are the few who have most of it, the largest first, if it was measured and they can be told.
	Holders []StorageHolder `json:"holders,omitempty"`
}

// StorageHolder is a user, or for nodes' disks a node.
type StorageHolder struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
}

func (h StorageHolder) String() string { return h.Name + " has " + humanize.IBytes(uint64(h.Bytes)) }

// Restored is where an item's data is in use again.
type Restored struct {
	// From is the item as it was.
	From   *StorageItem `json:"from"`
	Region string       `json:"region"`
	// FileSystemID is that of a file system, or of the one that homes have become.
	FileSystemID string `json:"fileSystemId,omitempty"`
	// Cluster has been given accounting records, among them those of so many Jobs.
	Cluster string `json:"cluster,omitempty"`
	Jobs    int    `json:"jobs,omitempty"`
}
