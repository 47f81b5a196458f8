package inventory

import "github.com/muster-hpc/muster/internal/api/client"

// Kind is client.StorageKind.
type Kind = client.StorageKind

// These are the client's.
const (
	FileSystem = client.StorageFileSystem
	Accounting = client.StorageAccounting
	Kept       = client.StorageKept
)
