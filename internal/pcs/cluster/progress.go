package cluster

import (
	"cmp"
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// AddInstances stores new instances, all or none, and places each compute
// instance for which there is room. It fails if a host name has one already.
func (s *Service) AddInstances(ctx context.Context, added []*Instance) error {
	return s.options.DB.Update(ctx, func(tx *store.Tx) error {
		placer := s.placer(tx)
		for _, instance := range added {
			if err := placer.put(instance); err != nil {
				return err
			}
		}
		return nil
	})
}

// AddWhileThereIsRoom is AddInstances, but of a group's instances that find no
// room it stores only the first, which speaks for the rest. It returns those stored.
func (s *Service) AddWhileThereIsRoom(ctx context.Context, wanted []*Instance) ([]*Instance, error) {
	return store.Write(ctx, s.options.DB, func(tx *store.Tx) (added []*Instance, err error) {
		placer, full := s.placer(tx), map[string]bool{}
		for _, instance := range wanted {
			if full[instance.Compute.GroupID] {
				continue
			}
			if err := placer.put(instance); err != nil {
				return nil, err
			}
			added = append(added, instance)
			full[instance.Compute.GroupID] = instance.Compute.NoRoom != ""
		}
		return added, nil
	})
}

// Progress is a report of what has become of an instance. Its empty fields change nothing.
type Progress struct {
	InstanceID string
	State      InstanceState
	Address    string
	Reason     Reason
	Detail     string
	Booted     bool
	DiedAt     time.Time
}

// Record stores the progress of instances, and holds the groups of those whose launches have failed. The agent and
// the server's loops report apart, so a report may be late: a state never goes back, and the first reason to end stands.
func (s *Service) Record(ctx context.Context, reports ...Progress) error {
	if len(reports) == 0 {
		return nil
	}
	heldClusterIDs, err := store.Write(store.Urgent(ctx), s.options.DB, func(tx *store.Tx) ([]string, error) {
		return s.record(tx, reports)
	})
	for _, clusterID := range heldClusterIDs {
		s.options.Changed(clusterID)
	}
	return err
}

func (s *Service) record(tx *store.Tx, reports []Progress) (heldClusterIDs []string, err error) {
	outcomes := outcomesByGroup{}
	for _, progress := range reports {
		instance, err := instances.Get(tx, progress.InstanceID)
		if err != nil {
			return nil, err
		}
		if instance == nil {
			continue
		}
		before := instance.State
		if err := instance.advance(tx, progress); err != nil {
			return nil, err
		}
		outcomes.add(instance, before)
	}
	for groupID, ofGroup := range outcomes {
		clusterID, err := s.recordOutcomes(tx, groupID, ofGroup)
		if err != nil {
			return nil, err
		}
		if clusterID != "" {
			heldClusterIDs = append(heldClusterIDs, clusterID)
		}
	}
	return heldClusterIDs, nil
}

// advance applies a report to an instance and stores it, with what its group learns from that.
func (i *Instance) advance(tx *store.Tx, progress Progress) error {
	wasHealthy, now := i.healthy(), time.Now().UTC()
	i.Address = cmp.Or(progress.Address, i.Address)
	i.Booted = i.Booted || progress.Booted
	if i.State != Terminated {
		i.DiedAt = cmp.Or(i.DiedAt, progress.DiedAt)
	}
	// This comes before the change of state, as it depends on how far the instance had got.
	if i.State.Before(Terminating) && !progress.State.Before(Terminating) {
		if err := i.beginToEnd(tx, progress, now); err != nil {
			return err
		}
	}
	if i.State.Before(progress.State) {
		i.enter(progress.State, now)
	}
	if i.healthy() && !wasHealthy {
		if err := i.learn(tx, (*Group).goodBoot); err != nil {
			return err
		}
	}
	return instances.Put(tx, i)
}

// healthy reports whether the instance has both run its scripts and joined Slurm, which may come in either order.
func (i *Instance) healthy() bool { return i.Booted && i.State == Running }

func (i *Instance) enter(state InstanceState, now time.Time) {
	i.State = state
	switch state {
	case Registered:
		i.RegisteredAt = now
	case Running:
		i.JoinedAt = now
	case Terminated:
		i.EndedAt = cmp.Or(i.DiedAt, now)
		i.Secret, i.Shutdown, i.Rehearsed = "", nil, nil
	}
}

func (i *Instance) beginToEnd(tx *store.Tx, progress Progress, now time.Time) error {
	i.LaunchReason = i.Reason
	i.Reason, i.Detail = progress.Reason, progress.Detail
	i.EndingAt = cmp.Or(i.DiedAt, now)
	switch {
	case i.Reason == BootstrapFailed:
		return i.learn(tx, func(g *Group) { g.failedBoot(i, now) })
	case i.Reason == LaunchError:
		return i.learn(tx, func(g *Group) { g.failedLaunch(i, now) })
	case i.Reason.planned() && i.Role == link.Compute && !i.State.Before(Registered):
		g, err := groups.Get(tx, i.Compute.GroupID)
		i.Shutdown = g.shutdown(i.Reason)
		return err
	}
	return nil
}

// Interrupt stores that an instance is to be taken away at a time. The earliest
// time stands, and an instance that is already ending is left as it is.
func (s *Service) Interrupt(ctx context.Context, instance *Instance, at time.Time) error {
	defer s.options.Changed(instance.ClusterID)
	return edit(ctx, s, instances, instance.ID, func(i *Instance) {
		if i.State.Before(Terminating) && (i.InterruptAt.IsZero() || at.Before(i.InterruptAt)) {
			i.InterruptAt = at.UTC()
		}
	})
}

// Instance returns an instance by id, or nil.
func (s *Service) Instance(ctx context.Context, id string) (*Instance, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (*Instance, error) { return instances.Get(tx, id) })
}

// LiveInstances returns a cluster's instances that are not yet terminated, by host name. They are shared, as a Snapshot's are.
func (s *Service) LiveInstances(ctx context.Context, clusterID string) ([]*Instance, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) ([]*Instance, error) { return s.live.ListNamed(tx, instances, clusterID) })
}

// TerminateInstances marks compute instances to be ended, whatever they run: all of them or none.
func (s *Service) TerminateInstances(ctx context.Context, region string, instanceIDs []string) error {
	changed := map[string]bool{}
	err := s.options.DB.Update(store.Urgent(ctx), func(tx *store.Tx) error {
		for _, id := range instanceIDs {
			instance, err := instances.Get(tx, id)
			if err != nil {
				return err
			}
			if instance == nil || instance.Region != region || instance.Role != link.Compute {
				return account.Missing(account.TypeInstance, region, id)
			}
			changed[instance.ClusterID] = true
			end := Progress{State: Terminating, Reason: ExternallyTerminated, Detail: "TerminateInstances was called"}
			if err := instance.advance(tx, end); err != nil {
				return err
			}
		}
		return nil
	})
	for clusterID := range changed {
		s.options.Changed(clusterID)
	}
	return err
}
