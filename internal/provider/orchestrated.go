package provider

import (
	"context"
	"net/netip"
)

// NoMountsPath is in an instance that is denied its pool, and has the reason, as a failed mount is to give it.
const NoMountsPath = StorageDir + "/no-mounts"

// Orchestrated is what a provider has besides if another system places its
// instances, gives them their addresses, and may take them away.
type Orchestrated interface {
	// Directory is what an instance's agent answers look-ups from. Address is the
	// one that the instance says it has, and counts until the provider knows better.
	Directory(ctx context.Context, instanceID string, address netip.Addr) (Directory, error)

	// Guard asks that the busy instances of a network, and no others, be spared
	// interruptions that can wait. A repeat costs nothing.
	Guard(ctx context.Context, network string, busy []string) error

	// Retirement says whether an instance that runs should make way for another. It calls nothing.
	Retirement(instanceID string) Retirement

	// LacksShare reports whether a share was made after an instance that has its
	// pool was launched. Such a provider attaches shares only at launch.
	LacksShare(ctx context.Context, instanceID, name string) (bool, error)
}

// Retirement is zero for an instance that may stay.
type Retirement struct {
	// Reason is why it should go once its jobs have ended.
	Reason string
	// CutOff says that its agent cannot reach the server. Its Slurm daemons, and so its jobs, do not mind.
	CutOff bool
}

// Directory is the names of a network, as one of its instances is told them.
type Directory struct {
	// Version changes whenever Hosts does.
	Version string
	// Hosts has the zero address for a name that no instance has. It must not be changed.
	Hosts map[string]netip.Addr
	// Dismissed says that the instance is being terminated, and not just given notice.
	Dismissed bool
}
