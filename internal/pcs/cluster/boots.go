package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Boots is what a group has learnt from its nodes' boots.
type Boots struct {
	Breaker Breaker `json:"breaker,omitzero"`
	// Notices are those of the last boot with the group's present launch settings.
	Notices []string `json:"notices,omitempty"`
	// Mounts are those of the last node to boot, whose revision was MountsRevision.
	Mounts         []link.SharedMount `json:"mounts,omitempty"`
	MountsRevision string             `json:"mountsRevision,omitempty"`
}

// Breaker counts a group's failed boots. UpdateHolds turns it into a hold, so that nodes which cannot boot are not launched for ever.
type Breaker struct {
	// Failures counts rounds: nodes that were booting together fail as one.
	Failures int       `json:"failures"`
	FailedAt time.Time `json:"failedAt"`
	// Node, InstanceID and Detail tell of the last failure that counted.
	Node       string `json:"node"`
	InstanceID string `json:"instanceId"`
	Detail     string `json:"detail"`
	// Lasting is true if another try could go no better.
	Lasting bool `json:"lasting,omitempty"`
}

// PauseAfter is how many failures in a row pause a group.
const PauseAfter = 3

// Paused reports whether the group launches nothing until it is updated or resumed.
func (b Breaker) Paused() bool { return b.Failures >= PauseAfter || b.Lasting }

// Tally counts the failures in words.
func (b Breaker) Tally() string {
	if b.Lasting {
		return "a failed boot that no retry would mend"
	}
	return fmt.Sprintf("%d failed boots in a row", b.Failures)
}

// RetryAt is when a group that is not paused may launch again.
func (b Breaker) RetryAt() time.Time {
	return b.FailedAt.Add(time.Duration(b.Failures*b.Failures) * time.Second)
}

// Reason says why a paused group launches nothing.
func (b Breaker) Reason() string {
	return fmt.Sprintf("launches are paused after %s: %s", b.Tally(), b.Detail)
}

func (b *Breaker) fail(i *Instance, now time.Time) {
	// An instance that has booted before was not part of the last round, however old it is.
	if !b.Paused() && (i.LaunchedAt.After(b.FailedAt) || i.Booted && !i.JoinedAt.IsZero()) {
		*b = Breaker{
			Failures: b.Failures + 1, FailedAt: now, Node: i.Hostname, InstanceID: i.ID, Detail: i.Detail, Lasting: i.failedForGood,
		}
	}
}

// succeed leaves a pause standing: a slow node of an earlier round proves nothing about new ones.
func (b *Breaker) succeed() {
	if !b.Paused() {
		*b = Breaker{}
	}
}

// ErrorInfo is why the group's last operation failed, and why it is paused.
func (g *Group) ErrorInfo() []ErrorInfo {
	if breaker := g.Boots.Breaker; breaker.Paused() {
		fix := fmt.Sprintf(". `muster logs %s %s` has the evidence; an update of the group, or `muster resume %[1]s %[3]s`, resumes it",
			g.ClusterID, breaker.InstanceID, g.Name)
		return append(slices.Clone(g.Errors), ErrorInfo{"LaunchesPaused", breaker.Reason() + fix})
	}
	return g.Errors
}

// learn changes an instance's group, unless the instance says nothing about the group as it is now.
func (i *Instance) learn(tx *store.Tx, change func(*Group)) error {
	g, err := groups.Get(tx, i.Compute.GroupID)
	if g == nil || i.Role != link.Compute || i.Compute.Revision != g.Applied.Revision() {
		return err
	}
	before := digest(g)
	change(g)
	if digest(g) == before {
		return nil
	}
	return g.save(tx)
}

// What a node says is bounded before it is stored, as its root can say anything.
const (
	maxBootItems = 32
	maxBootText  = 1000
)

// RecordBoot takes note of an entry of a boot log that ends a boot or a shutdown, and
// reports whether it was one. It may be repeated.
func (s *Service) RecordBoot(ctx context.Context, instanceID string, entry link.Entry) (bool, error) {
	if !slices.Contains([]link.EntryKind{link.EntryBooted, link.EntryFailed, link.EntryShutDown}, entry.Kind) {
		return false, nil
	}
	return true, s.options.DB.Update(ctx, func(tx *store.Tx) error {
		i, err := instances.Get(tx, instanceID)
		if i == nil || i.Role != link.Compute {
			return err
		}
		if entry.Kind == link.EntryShutDown {
			i.Shutdown = nil
			return instances.Put(tx, i)
		}
		err = i.learn(tx, func(g *Group) {
			boots := &g.Boots
			boots.Notices = nil
			for _, text := range entry.Notices[:min(len(entry.Notices), maxBootItems)] {
				boots.Notices = append(boots.Notices, fmt.Sprintf("%.*s", maxBootText, text))
			}
			if entry.Kind == link.EntryBooted {
				boots.Mounts, boots.MountsRevision = entry.Mounts[:min(len(entry.Mounts), maxBootItems)], i.Compute.Revision
			}
		})
		if err != nil {
			return err
		}
		if entry.Kind == link.EntryBooted {
			return i.advance(tx, Progress{Booted: true})
		}
		i.failedForGood = entry.Lasting
		return i.advance(tx, Progress{State: Terminating, Reason: BootstrapFailed, Detail: fmt.Sprintf("%.*s", maxBootText, entry.Text)})
	})
}

// Resume lets a group launch again at once, and reports whether it was paused.
func (s *Service) Resume(ctx context.Context, g *Group) (wasPaused bool, err error) {
	err = edit(ctx, s, groups, g.ID, func(g *Group) {
		wasPaused = g.Boots.Breaker.Paused()
		g.Boots.Breaker = Breaker{}
	})
	s.options.Changed(g.ClusterID)
	return wasPaused, err
}

// GroupNamed returns the group with a name or an id.
func (f Family) GroupNamed(name string) (*Group, error) {
	var names []string
	for _, g := range f.Groups {
		if g.Name == name || g.ID == name {
			return g, nil
		}
		names = append(names, g.Name)
	}
	return nil, fault.NotFound(fault.Resource{Type: string(KindGroup), ID: name},
		"the cluster %s has no compute node group %q%s; `muster status` lists them", f.Cluster.Name, name, fault.Suggest(name, names))
}
