package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// mayHaveAccounting is false only if the cluster certainly has no accounting
// database. One that has switched accounting off still has its old one.
func (r *reconciler) mayHaveAccounting(ctx context.Context) bool {
	switch {
	case r.Cluster.Applied == nil: // it was never created, so it has run no job
		return false
	case r.Cluster.Applied.Accounting == cluster.ModeStandard:
		return true
	}
	controllers := r.instancesWhere(func(i *cluster.Instance) bool { return i.Role == link.Controller && r.death(i.ID) == "" })
	if len(controllers) == 0 {
		return true
	}
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	has, err := slurm.HasAnyDatabase(ctx, r.Machine(controllers[0].ID))
	return has || err != nil
}

// readerPatience allows for a Pod that waits for a machine, and for its disk.
const readerPatience = 10 * time.Minute

// ReadStateVolume launches an instance in a cluster with another's state volume
// where a controller has its own, calls read once that answers, and ends it.
// The cluster's own controller is left alone, as on Kubernetes the two volumes may be in different zones.
func (m *Manager) ReadStateVolume(ctx context.Context, snapshot *cluster.Snapshot, volume string, read func(instanceID string) error) (err error) {
	r := newReconciler(m.options, snapshot.Cluster.ID)
	r.Snapshot, r.Provider = snapshot, r.Providers[snapshot.Cluster.Provider]
	reader, err := r.Clusters.AddVolumeReader(ctx, r.Cluster)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.end(context.WithoutCancel(ctx), endReaders(reader))) }()

	asLogin := *reader
	asLogin.Role = link.Login
	spec, err := r.specOf(ctx, &asLogin)
	if err != nil {
		return err
	}
	spec.Mounts = []provider.Mount{{Volume: volume, Exclusive: true, Path: slurm.StateDir}}
	if _, err := r.Provider.Launch(ctx, spec); err != nil {
		return fmt.Errorf("launch an instance to read %s: %w", volume, err)
	}
	if err := r.awaitAgent(ctx, reader.ID); err != nil {
		return fmt.Errorf("start an instance to read %s: %w", volume, err)
	}
	return read(reader.ID)
}

func endReaders(readers ...*cluster.Instance) []End {
	return endAll(readers, cluster.ExternallyTerminated, "its volume has been read")
}

func (r *reconciler) awaitAgent(ctx context.Context, instanceID string) error {
	ctx, cancel := context.WithTimeout(ctx, readerPatience)
	defer cancel()
	for retry := time.Tick(100 * time.Millisecond); ; {
		if r.observeProvider(ctx) == nil && r.death(instanceID) != "" {
			return errors.New(r.death(instanceID))
		}
		asking, cancel := context.WithTimeout(ctx, 2*time.Second)
		_, err := slurm.HasDatabase(asking, r.Machine(instanceID))
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-retry:
		case <-ctx.Done():
			return err
		}
	}
}

// endOldReaders marks for their end the readers that an earlier server left.
func (m *Manager) endOldReaders(ctx context.Context) error {
	clusters, err := m.options.Clusters.AllClusters(ctx)
	for _, c := range clusters {
		live, liveErr := m.options.Clusters.LiveInstances(ctx, c.ID)
		old := slices.DeleteFunc(slices.Clone(live), func(i *cluster.Instance) bool {
			return i.Role != cluster.VolumeReader || i.LaunchedAt.After(m.started)
		})
		err = errors.Join(err, liveErr, newReconciler(m.options, c.ID).mark(ctx, endReaders(old...)))
		if len(old) > 0 {
			m.Wake(c.ID)
		}
	}
	return err
}
