// Package provider is the seam between Muster and whatever runs its instances.
// Every implementation passes the suite in providertest.
package provider

import (
	"context"
	"errors"
	"net/netip"
	"time"
)

// The providers' names, as muster.yaml and the tag muster:provider give them.
const (
	Local      = "local"
	Kubernetes = "kubernetes"
)

// Every provider puts these two files into every instance.
const (
	// BinaryPath is Muster's own binary, read-only.
	BinaryPath = "/opt/muster/bin/muster"
	// BootFilePath holds Spec.BootFile. Only the instance's root can read it.
	BootFilePath = "/opt/muster/boot.json"
)

// StorageDir is in every instance, and only the instance's root can enter it.
// Shared file systems are attached below it, and a script's mount binds from there.
const (
	StorageDir = "/opt/muster/storage"
	// PoolPath is where the pool of the instance's region goes.
	PoolPath = StorageDir + "/pool"
	// HostDirsPath is where the operator's directories go, each under its id.
	HostDirsPath = StorageDir + "/host"
)

// In an attached pool, each share is a folder of its name with these two entries.
const (
	ShareFiles = "files"
	ShareLabel = "label"
)

// ErrNoCapacity means that a launch was sound but there is no room for it now.
var ErrNoCapacity = errors.New("insufficient capacity")

// Provider launches and ends instances. All methods are safe for concurrent
// use, and instances outlive the process that launched them.
type Provider interface {
	Storer

	Capabilities() Capabilities

	// Endpoint is the URL at which instances reach Muster's API.
	Endpoint() string

	// EnsureNetwork creates a network or brings it up to date. When it returns,
	// every name in Hosts resolves from every instance of the network, whether
	// or not an instance of that name runs. Repeats are harmless.
	EnsureNetwork(ctx context.Context, network Network) error

	// DeleteNetwork fails while the network has instances. A missing network
	// is not an error.
	DeleteNetwork(ctx context.Context, id string) error

	// Launch starts an instance. Spec.ID is the idempotency key: while List
	// shows that id, a repeat returns the same instance and starts nothing.
	// A launch that fails leaves nothing behind.
	Launch(ctx context.Context, spec Spec) (Instance, error)

	// List returns every instance not yet terminated, exited ones included.
	// An error means that nothing is known, never that there are none.
	List(ctx context.Context) ([]Instance, error)

	// Terminate returns once the instance, its processes and its own disk are
	// gone. A missing instance is not an error.
	Terminate(ctx context.Context, id string) error

	// DeleteVolume discards a volume's data. It fails while an instance has the
	// volume. A missing volume is not an error.
	DeleteVolume(ctx context.Context, name string) error

	// EnsureShare creates a share, empty and owned by the instances' root, or
	// replaces its label. Instances that have its pool see it at once, unless the provider is Orchestrated.
	EnsureShare(ctx context.Context, share Share) error

	// DeleteShare takes a share, live or kept, out of its pool and discards its
	// files, even if they are in use. A missing share is not an error.
	DeleteShare(ctx context.Context, pool, name string) error

	// RunTask runs a task to its end, and returns once nothing of it is left.
	// If ctx ends first the task is killed, which is an Exit like any other.
	// Unlike an instance, a task ends with the process that started it.
	RunTask(ctx context.Context, task Task) (Exit, error)

	// Exits receives a value soon after an instance ends, or otherwise changes,
	// by itself. Values coalesce, so it is a hint to call List and not a record.
	Exits() <-chan struct{}
}

// Capabilities is what differs between providers and between hosts.
type Capabilities struct {
	// Cgroups is true if an instance's root may make cgroups (v2) below its own.
	Cgroups bool
	// Architecture is what instances really run on, in EC2's words: x86_64 or arm64.
	Architecture string
	// Capacity is what all instances share. It is zero if the provider cannot tell.
	Capacity Resources
	// LaunchesLater is true if Launch returns before the instance runs. List then
	// gives its Address, or its Failure.
	LaunchesLater bool
}

// Resources is an amount of CPU and memory.
type Resources struct {
	CPUs      int `json:"cpus"`
	MemoryMiB int `json:"memoryMiB"`
}

// Network is a private network. Its instances reach each other and Endpoint,
// and no instance of another network.
type Network struct {
	ID string
	// Size is the most names that Hosts will ever hold. It cannot change.
	Size int
	// Hosts are the host names that instances may take.
	Hosts []string
}

// Spec describes an instance to launch.
type Spec struct {
	ID      string
	Network string
	// Hostname is one of the network's Hosts that no listed instance has.
	Hostname string
	// Image is an id in the image store.
	Image string
	// Command is the first process. It runs as the instance's root.
	Command  []string
	BootFile []byte
	// Limits caps the instance and counts against Capacity. Zero does neither.
	Limits Resources
	Mounts []Mount
	// Placement is zero for an instance of Muster's own, such as a controller.
	Placement Placement
	// Ports are the TCP ports of an instance whose clients keep its address. On
	// those at least, each later instance of its Hostname has the same one.
	Ports []int
}

// Placement is what a compute instance asks of the place where it runs.
type Placement struct {
	InstanceType string
	// Zone is its subnet's, such as us-east-1a.
	Zone string
	Spot bool
	GPUs int
}

// TaskDir is where a task starts, and where its Files are.
const TaskDir = "/var/task"

// Task is a program that is run once and not trusted. It is not root and
// cannot become root, can write only to /tmp and /dev/shm, and can reach
// nothing but Endpoint, whatever instances can. It is in no network, List does
// not show it, and it does not count against Capacity.
type Task struct {
	// Image is an id in the image store.
	Image   string
	Command []string
	// Env is the whole environment, as NAME=VALUE.
	Env []string
	// Files are put in TaskDir. The keys are plain file names.
	Files map[string][]byte
	// MemoryMiB caps the processes and what they write, together.
	MemoryMiB int
	// Placed, unless it is nil, is called by an Orchestrated provider once the task runs.
	Placed func()
}

// Mount attaches one of a volume, a pool and a directory of the host's.
type Mount struct {
	// Volume is made on first use, empty and owned by the instance's root. It
	// may be shared, and outlives its instances.
	Volume string
	// Exclusive promises that only one instance at a time has the volume.
	Exclusive bool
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

// Instance is what a provider knows of an instance.
type Instance struct {
	ID       string
	Network  string
	Hostname string
	// Address is zero while the instance waits for a place to run.
	Address netip.Addr
	// Exit is nil until the first process has ended.
	Exit *Exit
	// Failure is what Launch would have returned, had it waited to find out.
	// Such an instance will never run, and is listed until it is terminated.
	Failure error
	// InterruptAt is zero unless the instance is to be taken away, and then says when.
	InterruptAt time.Time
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
