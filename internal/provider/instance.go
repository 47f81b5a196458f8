package provider

import (
	"net/netip"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Spec describes an instance to launch.
type Spec struct {
	ID        string
	ClusterID string
	// Role is what the instance is for, such as a controller or a compute node.
	Role link.Role
	// Hostname is one of the Hosts of the cluster's network that no other instance has.
	Hostname string
	// Image is an id in the image store.
	Image string
	// Command is the first process. It runs as the instance's root.
	Command  []string
	BootFile []byte
	// Limits caps the instance and counts against Capacity. With none, the provider chooses caps that do not count.
	Limits Resources
	Size   Size
	// Mounts name storage of the cluster's provider. A launch that cannot have them all must fail.
	Mounts []Mount
	// Placement is zero for an instance of Muster's own, such as a controller.
	Placement Placement
	// Ports are the TCP ports of an instance whose clients keep its address. On
	// those at least, each later instance of its Hostname has the same one.
	Ports []int
}

// Size is what an instance has besides its Limits. A provider gives what its Capabilities say.
type Size struct {
	// Cores is how many CPUs a node's programs should see. It is half its vCPUs if its type has SMT.
	Cores int
	// DiskBytes is the room for what is written to its root, and ScratchBytes its instance store.
	DiskBytes, ScratchBytes int64
}

// Placement is what a compute instance asks of the place where it runs.
type Placement struct {
	InstanceType string
	// Zone is its subnet's, such as us-east-1a.
	Zone string
	Spot bool
	GPUs int
}

// Resources is an amount of CPU and memory.
type Resources struct {
	CPUs      int `json:"cpus"`
	MemoryMiB int `json:"memoryMiB"`
}

// Instance is what a provider knows of an instance.
type Instance struct {
	ID        string
	ClusterID string
	Hostname  string
	// Address is zero until the instance has started, even if the provider knows what it will be. Callers go by that.
	Address netip.Addr
	// Exit is nil until the first process has ended.
	Exit *Exit
	// Failure is what Launch would have returned, had it waited to find out.
	// Such an instance will never run, and is listed until it is terminated.
	Failure error
	// InterruptAt is zero unless the instance is to be taken away, and then says when.
	InterruptAt time.Time
	// Retirement is zero for an instance that may stay.
	Retirement Retirement
}

// Live reports whether the instance runs, or is waiting to.
func (i Instance) Live() bool { return i.Exit == nil && i.Failure == nil }

// Exit says how an instance's or a task's first process ended.
type Exit struct {
	// Code is the exit status, or 128 plus the number of the fatal signal.
	Code int
	// Output is the end of what the process wrote, a few KiB at most.
	Output string
}

// Retirement is a provider's request that an instance which runs should make way for another.
type Retirement struct {
	// Reason is why it should go once its jobs have ended.
	Reason string
	// CutOff says that its agent cannot reach the server. Its Slurm daemons, and so its jobs, do not mind.
	CutOff bool
}
