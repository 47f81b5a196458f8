package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Attend looks after an agent for as long as the context lasts, which is the
// life of one of its connections. For a node it copies the journal as it grows.
func (m *Manager) Attend(ctx context.Context, instance *cluster.Instance) {
	log, machine := m.options.Log.With("instance", instance.ID), m.options.Machine(instance.ID)
	go m.keepAccounts(ctx, instance)
	if instance.Role != link.Compute && instance.Role != link.Rehearsal {
		return
	}
	for failures := 1; ; failures++ {
		err := catchPanic(func() error { return m.copyJournal(ctx, instance, machine) })
		if errors.Is(err, bootlog.ErrFull) {
			log.Warn("no more evidence is kept", "error", err)
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(backoff(100*time.Millisecond, failures, time.Minute)):
			log.Warn("cannot copy the journal", "error", err)
		}
	}
}

// settlePatience is several times what an agent takes to find a new server.
const settlePatience = 5 * time.Second

// Settling reports whether an instance that an earlier server launched has yet to be given this one's accounts.
func (m *Manager) Settling(ctx context.Context) bool {
	if time.Since(m.started) > settlePatience {
		return false
	}
	clusters, _ := m.options.Clusters.AllClusters(ctx) // what cannot be read cannot be waited for
	for _, c := range clusters {
		live, _ := m.options.Clusters.LiveInstances(ctx, c.ID)
		for _, i := range live {
			if _, updated := m.updated.Load(i.ID); !updated && i.State == cluster.Running && i.LaunchedAt.Before(m.started) {
				return true
			}
		}
	}
	return false
}

func (m *Manager) copyJournal(ctx context.Context, instance *cluster.Instance, machine Machine) error {
	journal, err := m.options.Evidence.Open(instance.ClusterID, instance.ID, func(entry link.Entry) error {
		noted, err := m.options.Clusters.RecordBoot(ctx, instance.ID, entry)
		if noted {
			m.Wake(instance.ClusterID)
		}
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(machine.Do(ctx, link.Request{Follow: new(journal.Offset())}, journal), journal.Close())
}

const pruneEvery = time.Minute

func (m *Manager) pruneEvidence(ctx context.Context) {
	live := func(id string) bool {
		instance, err := m.options.Clusters.Instance(ctx, id)
		return err != nil || instance != nil && instance.State != cluster.Terminated
	}
	for {
		if err := m.options.Evidence.Prune(m.options.Retention, time.Now(), live); err != nil {
			m.options.Log.Warn("cannot prune evidence", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pruneEvery):
		}
	}
}

const pruneInstancesEvery = 10 * time.Minute

func (m *Manager) pruneInstances(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pruneInstancesEvery):
		}
		clusters, err := m.options.Clusters.AllClusters(ctx)
		for _, c := range clusters {
			err = errors.Join(err, m.options.Clusters.PruneInstances(ctx, c.ID, cluster.KeptInstances))
		}
		if err != nil && ctx.Err() == nil {
			m.options.Log.Warn("cannot prune the history of instances", "error", err)
		}
	}
}
