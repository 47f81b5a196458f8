package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// knownShortage is a lack of room that Muster can work out without trying a launch.
type knownShortage struct {
	fits   int
	reason string
}

// foreseeShortages finds the groups whose nodes Slurm must not hand out. A job that is given a node which
// cannot be launched has to be requeued, so nothing is tried that is known to fail: throughout an injected
// shortage, and while jobs wait for a group that has met a pool's limit. At other times a limit leaves the nodes in service.
func (r *reconciler) foreseeShortages(ctx context.Context) {
	r.knownShortages = map[string]knownShortage{}
	for _, g := range r.Groups {
		pause := r.pauses[g.ID]
		metLimit := pause != nil && pause.shortage && r.awaitedGroups[g.Name]
		if g.Applied == nil || !metLimit && len(g.CapacityNotes(time.Now())) == 0 {
			continue
		}
		fits, limit, err := r.Clusters.RoomFor(ctx, g)
		if err != nil {
			r.Log.Warn("cannot work out a group's room", "group", g.Name, "error", err) // a launch will show it
		} else if fits < g.Applied.Scaling.Max {
			r.knownShortages[g.ID] = knownShortage{fits, shortageReason(fits, limit)}
		}
	}
}

func shortageReason(fits int, limit string) string {
	if fits == 0 {
		return fmt.Sprintf("%s: %.200s", slurm.NoCapacity, limit)
	}
	return fmt.Sprintf("%s: there is room for only %d of the group's nodes: %.200s", slurm.NoCapacity, fits, limit)
}
