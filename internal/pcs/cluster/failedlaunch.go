package cluster

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// A group whose launches fail is held for longer each time. Room may come back at any moment, so a shortage is tried again sooner.
var (
	afterNoCapacity  = retry.Backoff{First: 5 * time.Second, Longest: time.Minute}
	afterLaunchError = retry.Backoff{First: 5 * time.Second, Longest: 5 * time.Minute}
)

// failureMemory is how long after its end a hold still makes the next one longer.
const failureMemory = 5 * time.Minute

func (h LaunchHold) isOfFailedLaunch() bool {
	return h.Cause == HoldLaunchError || h.Cause == HoldNoCapacity
}

// failedLaunchHold returns the hold of the group's last failed launch, which may have ended, or nil.
func (g *Group) failedLaunchHold() *LaunchHold {
	if i := slices.IndexFunc(g.Holds, LaunchHold.isOfFailedLaunch); i >= 0 {
		return &g.Holds[i]
	}
	return nil
}

func (g *Group) forgetFailedLaunches() {
	g.Holds = slices.DeleteFunc(slices.Clone(g.Holds), LaunchHold.isOfFailedLaunch)
}

// dropStaleFailure lifts the hold of a failed launch if what it found may no longer be so:
// the server has been restarted, perhaps with other settings, or an injected shortage has ended.
func (s *Service) dropStaleFailure(g *Group, now time.Time) {
	hold := g.failedLaunchHold()
	if hold == nil {
		return
	}
	roomIsBack := hold.Cause == HoldNoCapacity && hold.inForce(now) && g.capacityReturned(hold.FailedAt, now)
	if roomIsBack || hold.FailedAt.Before(s.startedAt) {
		g.forgetFailedLaunches()
	}
}

// LastShortage returns the size at which the group ran out of room, or nil unless it did so lately.
func (g *Group) LastShortage(now time.Time) *int {
	hold := g.failedLaunchHold()
	if hold == nil || hold.Cause != HoldNoCapacity || now.Sub(hold.Until) >= failureMemory {
		return nil
	}
	return new(hold.Limit)
}

// holdAfterFailure holds the group, which has size instances left, because an instance could not be launched.
func (g *Group) holdAfterFailure(failed *Instance, size int, now time.Time) {
	var last LaunchHold
	if hold := g.failedLaunchHold(); hold != nil && now.Sub(hold.Until) <= failureMemory {
		last = *hold
	}
	next := LaunchHold{Cause: HoldLaunchError, Reason: fmt.Sprintf("%s: %.200s", failed.Reason, failed.Detail)}
	backoff := afterLaunchError
	if failed.Reason == InsufficientCapacity {
		next = LaunchHold{Cause: HoldNoCapacity, Reason: shortageReason(size, failed.Detail), Limit: size}
		backoff = afterNoCapacity
	}
	next.FailedAt = now

	// Launches that fail together count as one: during a hold, a failure can make it tighter but not longer.
	tighter := last.Cause == HoldNoCapacity && (next.Cause == HoldLaunchError || next.Limit < last.Limit)
	switch {
	case !now.Before(last.Until):
		next.Failures = last.Failures + 1
		next.Until = now.Add(backoff.After(next.Failures))
	case tighter:
		next.Failures, next.Until = last.Failures, last.Until
	default:
		return
	}
	g.forgetFailedLaunches()
	g.Holds = slices.Insert(g.Holds, 0, next)
}

// launchOutcomes is what one batch of Progress says about one group's launches.
type launchOutcomes struct {
	failed []*Instance
	joined bool
}

// outcomesByGroup is keyed by the group's id.
type outcomesByGroup map[string]launchOutcomes

// add takes note of an instance that was in another state before.
func (all outcomesByGroup) add(i *Instance, before InstanceState) {
	if i.Role != link.Compute {
		return
	}
	outcomes := all[i.Compute.GroupID]
	beganToEnd := before.Before(Terminating) && !i.State.Before(Terminating)
	switch {
	case beganToEnd && (i.Reason == InsufficientCapacity || i.Reason == LaunchError):
		outcomes.failed = append(outcomes.failed, i)
	case before != Running && i.State == Running:
		outcomes.joined = true
	default:
		return
	}
	all[i.Compute.GroupID] = outcomes
}

// recordOutcomes holds a group whose launches have failed, and returns its cluster's id if it did.
func (s *Service) recordOutcomes(tx *store.Tx, groupID string, outcomes launchOutcomes) (heldClusterID string, err error) {
	g, err := groups.Get(tx, groupID)
	if g == nil {
		return "", err
	}
	last := g.failedLaunchHold()
	if len(outcomes.failed) == 0 && (last == nil || last.Failures == 0) {
		return "", nil
	}
	size, err := s.sizeOf(tx, g)
	if err != nil {
		return "", err
	}
	// Growth past the size at which it failed makes the group's next hold short
	// again. Less proves nothing, as a part of a large job fits at every try.
	if outcomes.joined && last != nil && size > last.Limit {
		last.Failures = 0
	}
	now := time.Now().UTC()
	s.dropStaleFailure(g, now)
	for _, failed := range outcomes.failed {
		g.holdAfterFailure(failed, size, now)
		heldClusterID = g.ClusterID
	}
	return heldClusterID, g.save(tx)
}

// sizeOf counts the group's compute instances that are not ending.
func (s *Service) sizeOf(tx *store.Tx, g *Group) (int, error) {
	live, err := s.live.ListNamed(tx, instances, g.ClusterID)
	size := 0
	for _, i := range live {
		if i.Role == link.Compute && i.Compute.GroupID == g.ID && i.State.Before(Terminating) {
			size++
		}
	}
	return size, err
}
