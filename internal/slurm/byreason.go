package slurm

import (
	"context"
	"errors"
	"maps"
	"slices"
)

// ByReason lists nodes under the reason to give them, as one command can give only one.
type ByReason map[string][]string

// Each calls command for each reason. One that fails does not keep the rest from being tried.
func (b ByReason) Each(ctx context.Context, command func(ctx context.Context, nodes []string, reason string) error) (err error) {
	for _, reason := range slices.Sorted(maps.Keys(b)) {
		err = errors.Join(err, command(ctx, b[reason], reason))
	}
	return err
}

// MendingDrains returns the drains that make up for two faults of Slurm's: it lifts an
// administrator's down (see downs.go), and it loses track of a quick reboot (see reboots.go).
func MendingDrains(nodes map[string]Node) ByReason {
	drains := ByReason{}
	for name, node := range nodes {
		if node.hasLiftableDown() {
			drains[node.Reason] = append(drains[node.Reason], name)
		} else if reason, needed := node.drainToFinishReboot(); needed {
			drains[reason] = append(drains[reason], name)
		}
	}
	for _, names := range drains {
		slices.Sort(names)
	}
	return drains
}
