package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/slurm"
)

// A group's Holds are the one list of reasons for which it may not launch. Two functions write it:
// Record adds a hold when a launch fails (see failedlaunch.go), and UpdateHolds keeps the others
// in step with the conditions behind them. LaunchLimits sums the list up for the planner.
// No hold ends an instance that runs.

// LaunchHold is one reason for which a group may not launch, or may not grow past a size.
type LaunchHold struct {
	Cause HoldCause `json:"cause"`
	// Reason is what Slurm's nodes, waiting jobs and `muster why` show. A delay has none.
	Reason string `json:"reason,omitempty"`
	// Until is when the hold ends. It is zero for one that lasts as long as its cause.
	Until time.Time `json:"until,omitzero"`
	// Limit is how many instances the group may have meanwhile. Only a shortage allows any.
	Limit int `json:"limit,omitempty"`

	// FailedAt and Failures are set only after a failed launch. That hold stays
	// in the list when it has ended, so that the next one can be longer.
	FailedAt time.Time `json:"failedAt,omitzero"`
	Failures int       `json:"failures,omitempty"`
}

// HoldCause says where a hold comes from, and so what it does to the group.
type HoldCause string

// A pause takes the group's vacant nodes out of service, and a shortage does so with those that
// do not fit. A delay is short, so the nodes stay in service and jobs keep those that they have.
const (
	HoldLaunchError  HoldCause = "launchError"  // a pause: the provider failed a launch
	HoldNoCapacity   HoldCause = "noCapacity"   // a shortage: a launch found no room
	HoldKnownLimit   HoldCause = "knownLimit"   // a shortage: an injected one, or a pool's capacity in muster.yaml
	HoldBootRetry    HoldCause = "bootRetry"    // a delay: a boot has just failed
	HoldBootFailures HoldCause = "bootFailures" // a pause: the Breaker is open
	HoldBarred       HoldCause = "barred"       // a pause: a spent budget, a full disk or a missing image
	HoldStopping     HoldCause = "stopping"     // a delay: Muster is being stopped
)

func (h LaunchHold) inForce(now time.Time) bool { return h.Until.IsZero() || now.Before(h.Until) }

func (h LaunchHold) equal(other LaunchHold) bool {
	return h.Cause == other.Cause && h.Reason == other.Reason && h.Limit == other.Limit && h.Failures == other.Failures &&
		h.Until.Equal(other.Until) && h.FailedAt.Equal(other.FailedAt)
}

// LaunchLimits is what a group's holds come to at one moment. The zero value allows every launch.
type LaunchLimits struct {
	// Paused is why the group may launch nothing now, or "".
	Paused string
	// Shortage is why there is room for no more than Fits instances now, or "".
	Shortage string
	Fits     int
	// RetryAt ends a short delay, through which jobs keep their nodes.
	RetryAt time.Time
}

// LaunchLimits sums up the holds that are in force. Of several pauses, and of equally tight shortages, the last in the list is named.
func (g *Group) LaunchLimits(now time.Time) LaunchLimits {
	var limits LaunchLimits
	for _, hold := range g.Holds {
		if !hold.inForce(now) {
			continue
		}
		switch hold.Cause {
		case HoldLaunchError, HoldBootFailures, HoldBarred:
			limits.Paused = hold.Reason
		case HoldNoCapacity, HoldKnownLimit:
			if limits.Shortage == "" || hold.Limit <= limits.Fits {
				limits.Shortage, limits.Fits = hold.Reason, hold.Limit
			}
		case HoldBootRetry, HoldStopping:
			if hold.Until.After(limits.RetryAt) {
				limits.RetryAt = hold.Until
			}
		}
	}
	return limits
}

// LaunchConditions is what holds depend on, and the store does not know.
type LaunchConditions struct {
	// Bar, unless it is nil, says why the server lets a group launch nothing, or returns "".
	Bar func(*Cluster, *Group) string
	// Awaited has the name of each group for whose nodes a job waits.
	Awaited map[string]bool
}

// HoldLaunches has no node of any group launched before a time, for a server that is being stopped.
func (s *Service) HoldLaunches(until time.Time) { s.stoppingUntil.Store(&until) }

// UpdateHolds brings the holds of a family's groups up to date, and stores those that have changed.
// The groups that it is given are updated even if it fails, so a full disk lifts no hold and prevents none.
func (s *Service) UpdateHolds(ctx context.Context, f Family, conditions LaunchConditions) error {
	var errs []error
	now := time.Now().UTC()
	for _, g := range f.Groups {
		if g.Applied == nil {
			continue
		}
		before := slices.Clone(g.Holds)
		s.dropStaleFailure(g, now)
		standing, err := s.standingHolds(ctx, f.Cluster, g, conditions)
		errs = append(errs, err)
		g.setStandingHolds(standing)
		if slices.EqualFunc(before, g.Holds, LaunchHold.equal) {
			continue
		}
		// The group is read again, because a launch may have failed since the family was read.
		errs = append(errs, edit(ctx, s, groups, g.ID, func(stored *Group) {
			s.dropStaleFailure(stored, now)
			stored.setStandingHolds(standing)
		}))
	}
	return errors.Join(errs...)
}

// setStandingHolds replaces every hold but that of a failed launch.
func (g *Group) setStandingHolds(standing []LaunchHold) {
	var failed []LaunchHold
	if hold := g.failedLaunchHold(); hold != nil {
		failed = append(failed, *hold)
	}
	g.Holds = slices.Concat(failed, standing)
}

// standingHolds returns the holds that follow from how things stand, the most telling last. After an error it returns the rest.
func (s *Service) standingHolds(ctx context.Context, c *Cluster, g *Group, conditions LaunchConditions) ([]LaunchHold, error) {
	now := time.Now()
	holds, err := s.knownLimitHolds(ctx, g, conditions.Awaited[g.Name], now)

	if breaker := g.Boots.Breaker; breaker.Paused() {
		holds = append(holds, LaunchHold{Cause: HoldBootFailures, Reason: breaker.Reason()})
	} else if now.Before(breaker.RetryAt()) {
		holds = append(holds, LaunchHold{Cause: HoldBootRetry, Until: breaker.RetryAt()})
	}
	if conditions.Bar != nil {
		if reason := conditions.Bar(c, g); reason != "" {
			holds = append(holds, LaunchHold{Cause: HoldBarred, Reason: reason})
		}
	}
	if until := s.stoppingUntil.Load(); until != nil && now.Before(*until) {
		holds = append(holds, LaunchHold{Cause: HoldStopping, Until: *until})
	}
	return holds, err
}

// knownLimitHolds returns a hold if Muster can tell, without trying a launch, that the group lacks room.
//
// A job that is given a node which cannot be launched has to be requeued, so nothing is tried that is known
// to fail. That applies throughout an injected shortage, and while jobs wait for a group that has met a
// pool's limit. At other times a limit leaves the nodes in service.
func (s *Service) knownLimitHolds(ctx context.Context, g *Group, awaited bool, now time.Time) ([]LaunchHold, error) {
	failed := g.failedLaunchHold()
	metLimit := awaited && failed != nil && failed.Cause == HoldNoCapacity
	if !metLimit && len(g.CapacityNotes(now)) == 0 {
		return nil, nil
	}
	held, err := store.Read(ctx, s.options.DB, placeCounts.All)
	if err != nil {
		return nil, fmt.Errorf("work out the room for the group %s: %w", g.Name, err)
	}
	fits, limit := s.roomFor(g, held)
	if fits >= g.Applied.Scaling.Max {
		return nil, nil
	}
	return []LaunchHold{{Cause: HoldKnownLimit, Reason: shortageReason(fits, limit), Limit: fits}}, nil
}

func shortageReason(fits int, limit string) string {
	if fits == 0 {
		return fmt.Sprintf("%s: %.200s", slurm.NoCapacity, limit)
	}
	return fmt.Sprintf("%s: there is room for only %d of the group's nodes: %.200s", slurm.NoCapacity, fits, limit)
}
