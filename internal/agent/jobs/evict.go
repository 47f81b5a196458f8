package jobs

import (
	"log/slog"
	"time"

	"github.com/muster-hpc/muster/internal/agent/proc"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// The kernel's OOM killer goes by what processes have mapped. It does not see a job's files in /dev/shm, and its kills do not
// free them, so it would go on to an innocent neighbour. Nor does it see what the kernel holds for a job's many processes.
// A tenant that passes its share by such hidden memory is therefore evicted just before the node runs out.
const (
	// fillRate is about the most bytes that one core can take in a second.
	fillRate = 4 << 30
	// quickestLook is how often a node that is nearly full is measured. marginPerCore lasts longer than that at fillRate.
	quickestLook  = 10 * time.Millisecond
	marginPerCore = 64 << 20
	// timeToExit is left to an evicted tenant. Slurm's TaskEpilog runs meanwhile, and must not be killed too.
	timeToExit = 2 * time.Second
)

// overdraft is a tenant as it has just been measured.
type overdraft struct {
	*tenant
	user  *user
	meter meter
	held  holding
	// past is by how many bytes it holds more than its share.
	past int64
}

// evictIfShort returns how long the node can go without another look. The caller holds k.mu.
func (k *Keeper) evictIfShort() time.Duration {
	size, cores := k.bytesOf(1), int64(k.options.Cores)
	margin, trifle := min(size/8, cores*marginPerCore), size/64
	node := k.nodeMeter().read()
	free := size - node.total()
	if free < margin && node.hidden() > trifle { // Measuring every tenant is too costly for each look.
		worst := k.worstOverdraft()
		// One that hides little is left to the kernel, which lets it have the node's last byte.
		if min(worst.past, worst.held.hidden()) > trifle && free < worst.held.hidden() && time.Since(worst.evicted) > timeToExit {
			k.evict(worst, worst.held.shared > trifle)
		}
	}
	seconds := float64(free-margin) / float64(cores*fillRate)
	return min(max(time.Duration(seconds*float64(time.Second)), quickestLook), rankEvery)
}

// worstOverdraft is zero if no tenant is past its share. The caller holds k.mu.
func (k *Keeper) worstOverdraft() (worst overdraft) {
	consider := func(u *user, t *tenant, m meter) {
		if m.memory == "" {
			return
		}
		held := m.read()
		if past := held.total() - k.bytesOf(t.share); past > worst.past {
			worst = overdraft{tenant: t, user: u, meter: m, held: held, past: past}
		}
	}
	for _, u := range k.users {
		for _, j := range u.jobs {
			if j.cgroups != nil {
				consider(u, &j.tenant, j.cgroups.meter)
			}
		}
		if u.sessions != nil {
			consider(u, &u.sessions.tenant, u.sessions.meter)
		}
	}
	return worst
}

// evict kills a tenant's processes. Nothing tells its files from those of its user's other jobs, so all that
// the user has made since it began go too, and those jobs are told. The caller holds k.mu.
func (k *Keeper) evict(o overdraft, hasFiles bool) {
	o.evicted = time.Now()
	proc.KillAll(o.meter.tasks)
	if hasFiles {
		if err := sweep(o.user.uid, o.began.Add(-clockGrain), time.Now().Add(clockGrain)); err != nil {
			slog.Warn("an evicted job's shared memory stays", "error", err)
		}
	}
	for _, j := range o.user.jobs {
		if &j.tenant == o.tenant {
			k.record(j, link.LimitMet{Limit: link.LimitShare, Amount: k.bytesOf(j.share), Held: o.held.total()})
		} else if hasFiles {
			k.record(j, link.LimitMet{Limit: link.LimitUsersFiles, Folder: sharedMemory})
		}
	}
}
