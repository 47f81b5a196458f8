package downtime

import (
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/instances"
)

func TestWhenAndWhyAnInstanceEnded(t *testing.T) {
	at := func(second int) time.Time {
		if second == 0 {
			return time.Time{}
		}
		return time.Unix(int64(second), 0)
	}
	for name, c := range map[string]struct {
		listed                      bool
		stopped, alive, watched, at int
		reason                      cluster.Reason
	}{
		"stopped":                             {stopped: 500, alive: 499, watched: 470, at: 500, reason: cluster.ExternallyTerminated},
		"stopped, with no watch but a server": {stopped: 500, watched: 200, at: 500, reason: cluster.ExternallyTerminated},
		"dead long before the stop":           {stopped: 500, alive: 300, watched: 200, at: 300, reason: cluster.UnhealthyNode},
		"the host crashed":                    {alive: 300, watched: 200, at: 300, reason: cluster.UnhealthyNode},
		"restored from a backup":              {watched: 200, at: 200, reason: cluster.UnhealthyNode},
		"never seen after it joined":          {watched: 50, at: 110, reason: cluster.UnhealthyNode},
		"its remains are there":               {listed: true, alive: 300, at: 300},
	} {
		d := instances.Dead{Instance: &cluster.Instance{LaunchedAt: at(100), JoinedAt: at(110)}, HasRemains: c.listed}
		end := endOf(d, at(c.stopped), at(c.alive), at(c.watched))
		if !end.DiedAt.Equal(at(c.at)) || end.Reason != c.reason || (end.State == cluster.Terminated) == c.listed {
			t.Errorf("%s: got %+v", name, end)
		}
	}
}
