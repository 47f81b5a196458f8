// Package provider is the seam between Muster and whatever runs its instances.
//
// Provider is all that the loops need to run a group's nodes. ClusterProvider adds
// what it takes to host a whole cluster, and is the only kind that the server opens.
// What else differs between providers is data, in Capabilities, so that no caller needs to know which one it has.
// Every implementation passes the suite in providertest.
package provider

import (
	"context"
	"errors"
	"time"
)

// The providers' names, as muster.yaml and the tag muster:provider give them.
const (
	Local      = "local"
	Kubernetes = "kubernetes"
)

var (
	// ErrNoCapacity means that a launch was sound but there is no room for it now.
	ErrNoCapacity = errors.New("insufficient capacity")
	// ErrThrottled means that a call was not carried out, and should be repeated later as it is.
	ErrThrottled = errors.New("too many requests")
	// ErrNotFound means that an instance does not exist: nothing of it runs, and its own disk is gone.
	ErrNotFound = errors.New("no such instance")
)

// AllClusters stands for every cluster where a cluster's id is expected.
const AllClusters = ""

// Provider launches and ends instances. All methods are safe for concurrent
// use, and instances outlive the process that launched them. A call's context
// ends after two minutes, so none should wait for a machine to start or stop.
type Provider interface {
	Networks

	Capabilities() Capabilities

	// Launch returns once the launch has been accepted; the instance may run only
	// later. Spec.ID is the idempotency key: while that instance exists, a repeat
	// returns it and starts nothing. After an error the instance may exist all
	// the same, as only the reply may have been lost. Get tells.
	Launch(ctx context.Context, spec Spec) (Instance, error)

	// Get returns an instance, also one that has exited or is being terminated.
	// ErrNotFound is the only proof that an instance does not exist. Any other
	// error means that nothing is known.
	Get(ctx context.Context, id string) (Instance, error)

	// List returns the instances of a cluster, or of AllClusters, as they were up
	// to Capabilities.ListingLag ago. It may therefore omit a new instance, and
	// show one that has gone. An error means that nothing is known.
	List(ctx context.Context, clusterID string) ([]Instance, error)

	// Terminate returns once the termination has been accepted, which may be long
	// before the instance is gone. The caller repeats it until it returns ErrNotFound.
	Terminate(ctx context.Context, id string) error

	// Changes receives a cluster's id, or AllClusters, soon after one of its
	// instances starts, ends, goes or otherwise changes, unless Launch has reported
	// that itself. Values coalesce, so each is a hint to look and not a record.
	// The channel must have only one receiver.
	Changes() <-chan string
}

// ClusterProvider can host a cluster's controller and login node, and its file systems.
type ClusterProvider interface {
	Provider
	Volumes
	Shares
	Tasks
}

// EvictionGuard is what a provider has besides if another system may move its instances at will.
type EvictionGuard interface {
	// Guard asks that a cluster's busy instances, and no others, be spared
	// evictions that can wait. A repeat costs nothing.
	Guard(ctx context.Context, clusterID string, busy []string) error
}

// Capabilities is what differs between providers and between hosts.
type Capabilities struct {
	// Architecture is what instances really run on, in EC2's words: x86_64 or arm64.
	Architecture string
	// Capacity is what all instances share. It is zero if the provider cannot tell.
	Capacity Resources
	// Cgroups is true if an instance's root may make cgroups below its own, and CgroupsV1 if those are of version 1.
	Cgroups, CgroupsV1 bool
	// OwnCores is true if a node runs on particular CPUs, to which Slurm may then bind its tasks.
	OwnCores bool
	// SizedDisks is true if Size.DiskBytes and Size.ScratchBytes are honoured.
	SizedDisks bool

	// LaunchesLater is true if Launch returns before the instance runs. Get and
	// List then give its Address, or its Failure.
	LaunchesLater bool
	// StartTimeout is how long an accepted launch may take to get an Address. It is zero if Launch waits for that.
	StartTimeout time.Duration
	// TerminationTimeout is how long an accepted termination may take before the
	// instance is reported as stuck. It is zero if terminations take only seconds.
	TerminationTimeout time.Duration
	// ListingLag is how far List may be behind Get.
	ListingLag time.Duration

	// Network names the network that instances are on. A node group may have another provider than its
	// cluster only if both give the same name. It is empty if no other provider's instances can be reached.
	Network string
	// AgentsResolveNames is true if the provider runs no name server. Each agent
	// then answers its instance's look-ups from the provider's NameDirectory.
	AgentsResolveNames bool
	// SignalsInterruptions is true if SIGTERM may be only a notice that the instance is to be taken away.
	SignalsInterruptions bool

	// LiveShares is true if running instances see a share as soon as it is made. Otherwise the provider has LateShares.
	LiveShares bool
	// HostFolders is true if directories of the server's machine can be attached to instances.
	HostFolders bool
}
