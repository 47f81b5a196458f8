package cluster

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Muster's own settings of a resource are tags, so that one template runs here and on AWS.
const (
	extensionPrefix    = "muster:"
	scriptTimeoutTag   = extensionPrefix + "script-timeout"
	onShutdownTag      = extensionPrefix + "on-shutdown"
	shutdownTimeoutTag = extensionPrefix + "shutdown-timeout"
	rollbackTag        = extensionPrefix + "rollback"
)

// extensions gives the kinds of resource on which each tag has an effect.
var extensions = map[string][]Kind{
	scriptTimeoutTag:   {KindGroup},
	onShutdownTag:      {KindGroup},
	shutdownTimeoutTag: {KindGroup},
	rollbackTag:        {KindGroup},
	BudgetTag:          {KindCluster, KindGroup},
	providerTag:        {KindCluster, KindGroup},
}

const (
	defaultShutdownTimeout = time.Minute
	// MaxScriptTimeout is how long PCS gives a node to join.
	MaxScriptTimeout = 30 * time.Minute
)

func checkExtension(bad *fault.List, key, value string) {
	switch key {
	case scriptTimeoutTag, shutdownTimeoutTag:
		if limit, err := time.ParseDuration(value); err != nil || limit < time.Second || limit > MaxScriptTimeout {
			bad.Add("tags."+key, "must be a time from 1s to 30m, with its unit, not %q", value)
		}
	case BudgetTag:
		checkBudget(bad, value)
	case rollbackTag:
		if value != "on" && value != "off" {
			bad.Add("tags."+key, "must be on or off, not %q", value)
		}
	case onShutdownTag:
		if !s3Form().MatchString(value) && !httpsForm().MatchString(value) {
			bad.Add("tags."+key, "%q must be the script's location: s3://BUCKET/KEY, or an https:// URL", value)
		}
	}
}

func (r *Resource) extensionNotices() (n notes) {
	for _, key := range slices.Sorted(maps.Keys(r.Tags)) {
		if kinds, known := extensions[key]; known {
			n.when(!slices.Contains(kinds, r.Kind), "The tag %s has no effect: it is for a %s.", key, kinds[0].Noun())
			n.when(r.Kind == KindGroup && key == shutdownTimeoutTag && r.Tags[onShutdownTag] == "",
				"The tag %s has no effect without %s.", key, onShutdownTag)
		} else {
			n.when(strings.HasPrefix(key, extensionPrefix),
				"The tag %s has no effect: Muster has no such setting%s.", key, fault.Suggest(key, slices.Sorted(maps.Keys(extensions))))
		}
	}
	return n
}

func (g *Group) duration(tag string, otherwise time.Duration) time.Duration {
	if limit, err := time.ParseDuration(g.Tags[tag]); err == nil {
		return limit
	}
	return otherwise
}

// ScriptTimeout is the deadline of each boot script of the group's next nodes.
func (g *Group) ScriptTimeout(otherwise time.Duration) time.Duration {
	return g.duration(scriptTimeoutTag, otherwise)
}

// shutdown returns nil if the group has no shutdown script.
func (g *Group) shutdown(reason Reason) *link.Shutdown {
	if g == nil || g.Tags[onShutdownTag] == "" {
		return nil
	}
	return &link.Shutdown{
		Location: g.Tags[onShutdownTag], Timeout: g.duration(shutdownTimeoutTag, defaultShutdownTimeout), Reason: string(reason),
	}
}

// BeginShutdowns marks the nodes that have a shutdown script to be ended, and returns how many are left.
func (s *Service) BeginShutdowns(ctx context.Context, snapshot *Snapshot) (int, error) {
	var ends []Progress
	for _, i := range snapshot.Instances {
		hasScript := i.Role == link.Compute && i.State.Before(Terminating) && snapshot.Group(i.Compute.GroupID).shutdown("") != nil
		if hasScript || i.Shutdown != nil {
			ends = append(ends, Progress{InstanceID: i.ID, State: Terminating, Reason: ExternallyTerminated, Detail: StoppedDetail})
		}
	}
	defer s.options.Changed(snapshot.Cluster.ID)
	return len(ends), s.Record(ctx, ends...)
}
