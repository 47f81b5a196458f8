package fleet

import (
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// pause holds back a group whose launches fail.
type pause struct {
	failures     int
	since, until time.Time
	reason       string
	// shortage is true if all that failed was capacity. The group may then still have as many instances as did fit.
	shortage bool
	fits     int
}

const (
	firstPause      = 5 * time.Second
	longestShortage = time.Minute
	longestPause    = 5 * time.Minute
)

// pauseGroups pauses the group of each instance whose launch failed, for longer each time.
func (r *reconciler) pauseGroups(instances []*cluster.Instance, ends []End) {
	ending := map[string]End{}
	for _, end := range ends {
		ending[end.InstanceID] = end
	}
	fits := map[string]int{}
	for _, i := range instances {
		if _, ends := ending[i.ID]; !ends && i.Role == link.Compute && i.State.Before(cluster.Terminating) {
			fits[i.Compute.GroupID]++
		}
	}
	for _, i := range instances {
		if end := ending[i.ID]; end.Reason == cluster.InsufficientCapacity || end.Reason == cluster.LaunchError {
			r.pauseGroup(i.Compute.GroupID, end, fits[i.Compute.GroupID])
		}
	}
}

func (r *reconciler) pauseGroup(groupID string, failure End, fits int) {
	now, p := time.Now(), r.pauses[groupID]
	if p == nil || now.Sub(p.until) > longestPause {
		p = &pause{}
		r.pauses[groupID] = p
	}
	shortage, fresh := failure.Reason == cluster.InsufficientCapacity, !now.Before(p.until)
	if !fresh && (!p.shortage || shortage && fits >= p.fits) { // many failing at once count as one
		return
	}
	p.since, p.shortage, p.fits = now, shortage, fits
	longest := longestPause
	if shortage {
		longest, p.reason = longestShortage, shortageReason(fits, failure.Detail)
	} else {
		p.reason = fmt.Sprintf("%s: %.200s", failure.Reason, failure.Detail)
	}
	if fresh {
		p.failures++
		p.until = now.Add(backoff(firstPause, p.failures, longest))
	}
	r.Log.Warn("launches paused", "group", groupID, "until", p.until, "reason", p.reason)
}

// noteGrowth makes a group's next pause short again, if it has grown past the size
// at which it last failed. Less proves nothing: a part of a large job fits at every try.
func (r *reconciler) noteGrowth(groupID string) {
	members := r.instancesWhere(func(i *cluster.Instance) bool {
		return i.Compute.GroupID == groupID && i.State.Before(cluster.Terminating)
	})
	if p := r.pauses[groupID]; p != nil && len(members) > p.fits {
		p.failures = 0
	}
}
