package provider

import "context"

// Meter is what a provider has besides if its instances share one host's cores and disk.
type Meter interface {
	// Usage describes every instance. It reads no files of theirs, so it is quick.
	Usage(ctx context.Context) ([]Usage, error)
	// MeasureByUser is Volumes.Measure for each owner, by their id on an instance.
	MeasureByUser(ctx context.Context, stored Stored) (map[int]int64, error)
}

// Usage is what one instance has of its host.
type Usage struct {
	InstanceID, ClusterID, Hostname string
	// CPUs are the host's numbers of those that it runs on, or none if it has a share of all. They are fewer than its Cores if the host's are.
	CPUs  []int
	Cores int
	// SharesCPUs is true if another instance has one of them too.
	SharesCPUs bool
	// Disks has those of its own that have a size.
	Disks []DiskUsage
}

// DiskUsage is in bytes.
type DiskUsage struct {
	// Path is where the instance has the disk.
	Path string
	// Free is what a job can still write. It is less than Size minus Used while the host is short of room.
	Size, Used, Free int64
	// IsCut is true if Size is the most that the host allows, and less than the instance's Spec has.
	IsCut bool
}

// RoomKeeper is what a provider has besides if it honours Mount.RoomBytes.
type RoomKeeper interface {
	// GiveBackRoom frees the unused room of a volume that no instance has, and that is only kept.
	GiveBackRoom(ctx context.Context, volume string) error
}
