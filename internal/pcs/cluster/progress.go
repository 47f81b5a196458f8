package cluster

import (
	"cmp"
	"context"
	"errors"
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
			added, full[instance.Compute.GroupID] = append(added, instance), instance.Compute.NoRoom != ""
		}
		return added, nil
	})
}

// Progress is news of an instance. Its empty fields change nothing.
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

func (i *Instance) advance(tx *store.Tx, progress Progress) (err error) {
	healthy := func() bool { return i.Booted && i.State == Running }
	wasHealthy, now := healthy(), time.Now().UTC()
	i.Address, i.Booted = cmp.Or(progress.Address, i.Address), i.Booted || progress.Booted
	if i.State != Terminated {
		i.DiedAt = cmp.Or(i.DiedAt, progress.DiedAt)
	}
	if i.State.Before(Terminating) && !progress.State.Before(Terminating) {
		err = i.beginToEnd(tx, progress, now)
	}
	if i.State.Before(progress.State) {
		switch i.State = progress.State; i.State {
		case Registered:
			i.RegisteredAt = now
		case Running:
			i.JoinedAt = now
		case Terminated:
			i.EndedAt, i.Secret, i.Shutdown, i.Rehearsed = cmp.Or(i.DiedAt, now), "", nil, nil
		}
	}
	if healthy() && !wasHealthy {
		err = i.learn(tx, (*Group).goodBoot)
	}
	return errors.Join(err, instances.Put(tx, i))
}

func (i *Instance) beginToEnd(tx *store.Tx, progress Progress, now time.Time) error {
	i.LaunchReason, i.Reason, i.Detail, i.EndingAt = i.Reason, progress.Reason, progress.Detail, cmp.Or(i.DiedAt, now)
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
// notice stands, and an instance that is already ending takes none.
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

// LiveInstances returns a cluster's instances that are not yet terminated, by host name.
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
			if err := instance.advance(tx, Progress{State: Terminating, Reason: ExternallyTerminated, Detail: "TerminateInstances was called"}); err != nil {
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
