package cluster

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// RehearsalHosts are the names that a cluster's rehearsals take. None can be a
// node's, as those end in a number.
var RehearsalHosts = []string{"rehearsal-a", "rehearsal-b", "rehearsal-c", "rehearsal-d"}

// Draft is a script on the user's machine, to be tried in a rehearsal.
type Draft struct {
	FileName string `json:"fileName"`
	Content  []byte `json:"content"`
	// Replaces names the script whose place it takes, if the user has said.
	Replaces string `json:"replaces"`
}

// Rehearse stores an instance that boots as a group's do. The note says what became of the draft, if any.
func (s *Service) Rehearse(ctx context.Context, snapshot *Snapshot, g *Group, draft *Draft) (instance *Instance, note string, err error) {
	if g.Applied == nil || g.Status == Deleting {
		return nil, "", g.mustBeUsable()
	}
	var lifecycle *link.Lifecycle
	if draft != nil {
		if lifecycle, note, err = draft.placeIn(g); err != nil {
			return nil, "", err
		}
	}
	err = s.options.DB.Update(ctx, func(tx *store.Tx) error {
		if now, err := groups.Get(tx, g.ID); err != nil {
			return err
		} else if now == nil || now.Status == Deleting {
			return fault.Conflict(g.ref(), "the compute node group %s is being deleted", g.Name)
		}
		host, err := freeRehearsalHost(tx, g.ClusterID)
		if err != nil {
			return err
		}
		if host == "" {
			return fault.Conflict(g.ref(), "the cluster has %d rehearsals already, which is the limit; end one", len(RehearsalHosts))
		}
		instance = snapshot.Cluster.NewInstance(link.Rehearsal, host, time.Now())
		instance.Compute, instance.Rehearsed = g.Compute(), lifecycle
		return instances.Put(tx, instance)
	})
	s.options.Changed(g.ClusterID)
	return instance, note, err
}

// placeIn puts the draft in place of the script that it most likely is a new
// version of, or else after the last one of nodeBootstrapped.
func (d *Draft) placeIn(g *Group) (*link.Lifecycle, string, error) {
	l := g.Applied.Launch.Scripts()
	l.Bootstrapped, l.Ready = slices.Clone(l.Bootstrapped), slices.Clone(l.Ready)
	local := link.Script{Name: "draft", Location: d.FileName, Content: d.Content}
	if len(d.Content) == 0 {
		return nil, "", fault.Invalid("--script", "%s is empty", d.FileName)
	}

	likely := []func(link.Script) bool{func(s link.Script) bool { return s.Name == d.Replaces }}
	if base := path.Base(d.FileName); d.Replaces == "" {
		likely = []func(link.Script) bool{
			func(s link.Script) bool { return path.Base(s.Location) == base },
			func(s link.Script) bool { return s.Name == strings.TrimSuffix(base, path.Ext(base)) },
			func(s link.Script) bool {
				return strings.Contains(g.Boots.Breaker.Detail, fmt.Sprintf("script %q", s.Name))
			},
		}
	}
	for _, matches := range likely {
		for _, stage := range [][]link.Script{l.Bootstrapped, l.Ready} {
			if i := slices.IndexFunc(stage, matches); i >= 0 {
				local.Name, local.Arguments, local.Execution = stage[i].Name, stage[i].Arguments, stage[i].Execution
				stage[i] = local
				return &l, fmt.Sprintf("%s runs in place of the script %q, with its arguments.", d.FileName, local.Name), nil
			}
		}
	}
	if d.Replaces != "" {
		var names []string
		for _, s := range slices.Concat(l.Bootstrapped, l.Ready) {
			names = append(names, s.Name)
		}
		return nil, "", fault.Invalid("--replace", "the group has no script %q; it has %q", d.Replaces, names)
	}
	for slices.ContainsFunc(l.Bootstrapped, func(s link.Script) bool { return s.Name == local.Name }) {
		local.Name += "_"
	}
	l.Bootstrapped = append(l.Bootstrapped, local)
	return &l, fmt.Sprintf("%s runs as the last script of nodeBootstrapped; --replace NAME puts it in another's place.", d.FileName), nil
}

// EndRehearsal marks a rehearsal's instance to be ended.
func (s *Service) EndRehearsal(ctx context.Context, i *Instance) error {
	defer s.options.Changed(i.ClusterID)
	return s.Record(ctx, Progress{InstanceID: i.ID, State: Terminating, Reason: ExternallyTerminated, Detail: "the rehearsal is over"})
}
