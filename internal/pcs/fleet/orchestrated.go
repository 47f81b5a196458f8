package fleet

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// lookWhileGuarding bounds how long a node is busy but unguarded. A job that starts on warm nodes wakes nothing.
const lookWhileGuarding = 5 * time.Second

// errStarting is no failure: the provider wakes the reconciler when the instance runs, or cannot.
var errStarting = errors.New("the instance waits for a place to run")

// Directory returns the names that an instance of an orchestrated provider resolves.
func (m *Manager) Directory(ctx context.Context, instanceID string, address netip.Addr) (provider.Directory, error) {
	for _, p := range m.options.Providers {
		if orchestrated, ok := p.(provider.NameDirectory); ok {
			directory, err := orchestrated.Directory(ctx, instanceID, address)
			if err != nil { // the provider has logged why, and every agent asks again and again
				err = fault.NotFound(fault.Resource{Type: "instance", ID: instanceID}, "%v", err)
			}
			return directory, err
		}
	}
	return provider.Directory{}, fault.Denied("the provider of %s resolves its names itself", instanceID)
}

func (r *reconciler) isOrchestrated() bool {
	return r.Provider.Capabilities().AgentsResolveNames
}

// retirement is what an orchestrated provider has against an instance that runs.
func (r *reconciler) retirement(i *cluster.Instance) provider.Retirement {
	return r.found[i.ID].Retirement
}

// nodeDeath is death, and counts a node that was cut off before it registered, as that can never join.
func (r *reconciler) nodeDeath(i *cluster.Instance) string {
	if i.State == cluster.Booting && r.retirement(i).CutOff {
		return r.retirement(i).Reason
	}
	return r.death(i.ID)
}

// attachable leaves out what only this machine has, if instances run elsewhere. The cluster has a notice of that.
func (r *reconciler) attachable(mounts []provider.Mount) []provider.Mount {
	return slices.DeleteFunc(mounts, func(m provider.Mount) bool { return m.Host.Path != "" && r.isOrchestrated() })
}

// guard tells the provider which nodes have jobs, and returns when to do so again.
// It goes on after a failure, which must not keep jobs from their nodes.
func (r *reconciler) guard(ctx context.Context, nodes map[string]slurm.Node) time.Duration {
	orchestrated, ok := r.Provider.(provider.EvictionGuard)
	computing := r.instancesWhere(func(i *cluster.Instance) bool { return ok && i.Role == link.Compute })
	if len(computing) == 0 {
		return lookAtRest
	}
	var busy []string
	for _, i := range computing {
		if nodes[i.Hostname].Busy() {
			busy = append(busy, i.ID)
		}
	}
	if err := orchestrated.Guard(ctx, r.clusterID, busy); err != nil {
		r.Log.Warn("cannot guard busy nodes from eviction", "error", err)
	}
	return lookWhileGuarding
}

// retireOutdatedLogin marks the login instance to be replaced if only a new one could have some mounts.
func (r *reconciler) retireOutdatedLogin(ctx context.Context, instanceID string, mounts []link.SharedMount) (retired bool) {
	orchestrated, ok := r.Provider.(provider.LateShares)
	if !ok {
		return false
	}
	for _, mount := range mounts {
		lacks, err := orchestrated.LacksShare(ctx, instanceID, mount.FileSystemID)
		if lacks {
			err = r.mark(ctx, []End{{instanceID, cluster.NodeGroupUpdate, "it was launched before " + mount.FileSystemID + " existed"}})
		}
		if err != nil {
			r.Log.Warn("the login node may lack a file system", "error", err)
		} else if lacks {
			return true
		}
	}
	return false
}

// endsAtOnce is how many instances are terminated in parallel. An orchestrated
// provider only waits, for a second or two each, while the reconciler launches nothing.
func (r *reconciler) endsAtOnce() int {
	if r.isOrchestrated() {
		return 256
	}
	return providerParallel
}
