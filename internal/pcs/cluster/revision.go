package cluster

import (
	"slices"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Revision sums up the settings that cannot change under a running instance.
//
// Each instance is stored with its revision, and is replaced when its group's differs. So any change to
// what is hashed here, even to the name or the order of a member, replaces every node of every cluster.
// A new setting must be left out while it is unset. TestRevisionsKeepTheirValues holds the values.
func (s GroupSpec) Revision() string {
	l := s.Launch
	inputs := []any{l.Image, l.Template.ID, l.TemplateVersion, l.ProfileARN, hashedLifecycleOf(l.Lifecycle), s.PurchaseOption}
	if l.KeyName != "" || len(l.SecurityGroupIDs) > 0 {
		inputs = append(inputs, l.KeyName, slices.Sorted(slices.Values(l.SecurityGroupIDs)))
	}
	return digest(inputs)
}

// hashedLifecycle and hashedScript are copies of the link's types on purpose, so that those are free to change.
type hashedLifecycle struct {
	Bootstrapped []hashedScript `json:"bootstrapped,omitempty"`
	Ready        []hashedScript `json:"ready,omitempty"`
	Caching      string         `json:"caching,omitempty"`
}

// hashedScript has no content, as only a rehearsal's scripts have any.
type hashedScript struct {
	Name      string   `json:"name"`
	Location  string   `json:"location"`
	VersionID string   `json:"versionId,omitempty"`
	Checksum  string   `json:"checksum,omitempty"`
	Arguments []string `json:"arguments,omitempty"`
	OnError   string   `json:"onError,omitempty"`
	Execution string   `json:"execution,omitempty"`
}

func hashedLifecycleOf(l *link.Lifecycle) *hashedLifecycle {
	if l == nil {
		return nil
	}
	return &hashedLifecycle{Bootstrapped: hashedScriptsOf(l.Bootstrapped), Ready: hashedScriptsOf(l.Ready), Caching: l.Caching}
}

func hashedScriptsOf(scripts []link.Script) (hashed []hashedScript) {
	for _, s := range scripts {
		hashed = append(hashed, hashedScript{
			Name: s.Name, Location: s.Location, VersionID: s.VersionID, Checksum: s.Checksum,
			Arguments: s.Arguments, OnError: s.OnError, Execution: s.Execution,
		})
	}
	return hashed
}

// Standard is what a group's instances must match. It takes a digest to make, so one should serve them all.
type Standard struct {
	revision  string
	subnetIDs []string
}

// Standard returns that of the settings that have been applied.
func (g *Group) Standard() *Standard { return &Standard{g.Applied.Revision(), g.Applied.SubnetIDs} }

// Outdated reports whether an instance must be replaced to match the group's settings.
func (s *Standard) Outdated(i *Instance) bool {
	return i.Compute.Revision != s.revision || !slices.Contains(s.subnetIDs, i.Compute.SubnetID)
}
