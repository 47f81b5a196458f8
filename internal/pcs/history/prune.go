package history

import (
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
)

const (
	// keepUsageFor is how long the records of instances and job runs are kept.
	keepUsageFor = 400 * 24 * time.Hour
	// keepSeriesFor is how long samples are kept, and also the logs of a deleted cluster.
	keepSeriesFor = 7 * 24 * time.Hour
)

// prune deletes what is too old, in one transaction for each cluster. A failure for one does not stop the others.
func (r *Recorder) prune(ctx context.Context) error {
	all, err := r.findClusters(ctx, "")
	for _, h := range all {
		pruneErr := r.options.DB.Update(ctx, func(tx *store.Tx) error { return h.prune(tx, time.Now()) })
		err = errors.Join(err, pruneErr)
	}
	return err
}

func (h *clusterHistory) prune(tx *store.Tx, now time.Time) error {
	if err := pruneUsage(tx, h.ClusterID, now.Add(-keepUsageFor)); err != nil {
		return err
	}
	if err := samples.DeleteBefore(tx, h.ClusterID, now.Add(-keepSeriesFor)); err != nil {
		return err
	}
	if h.DeletedAt.IsZero() || now.Sub(h.DeletedAt) < keepSeriesFor {
		return nil
	}
	for _, logType := range LogTypes {
		if err := logType.of(h.ClusterID).Delete(tx); err != nil {
			return err
		}
	}
	if now.Sub(h.DeletedAt) <= keepUsageFor {
		return nil
	}
	if err := groupSpendings.DeleteScope(tx, h.ClusterID); err != nil {
		return err
	}
	return clusterHistories.Delete(tx, h.ClusterID)
}

// pruneUsage deletes the instances and job runs that ended before a time. An instance that
// was running then keeps all its runs, or else their time would be reported as idle.
func pruneUsage(tx *store.Tx, clusterID string, before time.Time) error {
	if err := instanceUsages.DeleteBefore(tx, clusterID, before); err != nil {
		return err
	}
	runningThen, err := instanceUsages.During(tx, clusterID, before, before)
	if err != nil {
		return err
	}
	for _, u := range runningThen {
		if u.LaunchedAt.Before(before) {
			before = u.LaunchedAt
		}
	}
	return jobRuns.DeleteBefore(tx, clusterID, before)
}
