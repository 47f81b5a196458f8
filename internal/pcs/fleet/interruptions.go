package fleet

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// notice is what has been done about an instance's interruption. All of it may be repeated.
type notice struct {
	published time.Time
	warned    bool
}

// giveNotice stores the provider's interruptions, and publishes each in its instance's
// metadata. It needs nothing of Slurm, and leaves an agent that does not answer to the next pass.
func (r *reconciler) giveNotice(ctx context.Context) (err error) {
	notices := map[string]notice{}
	var untold []*cluster.Instance
	for _, i := range r.Instances {
		if at := r.found[i.ID].InterruptAt; !at.IsZero() && i.State.Before(cluster.Terminating) && (i.InterruptAt.IsZero() || at.Before(i.InterruptAt)) {
			i.InterruptAt, err = at, errors.Join(err, r.Clusters.Interrupt(ctx, i, at))
		}
		if i.InterruptAt.IsZero() || i.Role != link.Compute {
			continue
		}
		notices[i.ID] = r.notices[i.ID]
		if !notices[i.ID].published.Equal(i.InterruptAt) && r.death(i.ID) == "" {
			untold = append(untold, i)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	for n, failure := range inParallel(ctx, untold, func(ctx context.Context, _ int, i *cluster.Instance) error {
		return r.Machine(i.ID).Do(ctx, link.Request{Interrupt: &i.InterruptAt}, io.Discard)
	}) {
		if i := untold[n]; failure == nil {
			r.Log.Info("interruption noticed", "node", i.Hostname, "instance", i.ID, "at", i.InterruptAt)
			notices[i.ID] = notice{i.InterruptAt, notices[i.ID].warned}
		}
	}
	r.notices = notices
	return err
}

// interruptAt is when an instance is to be taken away, whether or not that has been stored yet. It is zero if it may stay.
func (r *reconciler) interruptAt(i *cluster.Instance) time.Time {
	if at := r.found[i.ID].InterruptAt; !at.IsZero() && (i.InterruptAt.IsZero() || at.Before(i.InterruptAt)) {
		return at
	}
	return i.InterruptAt
}

// overdue reports whether an instance's notice has run out. A provider that has
// lost touch with the instance's machine goes on listing it as if it ran.
func (r *reconciler) overdue(i *cluster.Instance) bool {
	at := r.interruptAt(i)
	return !at.IsZero() && !time.Now().Before(at)
}

func interruptionDetail(at time.Time) string {
	return "interrupted: the instance is taken away at " + at.UTC().Format(time.RFC3339)
}
