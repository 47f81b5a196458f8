package fleet

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
)

// zonedProvider has no room in some zones, and says so at the launch or only afterwards.
type zonedProvider struct {
	*memory.Provider
	full []string
	late bool
}

func (p zonedProvider) Launch(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	if !p.late && slices.Contains(p.full, spec.Placement.Zone) {
		return provider.Instance{}, provider.ErrNoCapacity
	}
	return p.Provider.Launch(ctx, spec)
}

func (p zonedProvider) List(ctx context.Context, clusterID string) ([]provider.Instance, error) {
	all, err := p.Provider.List(ctx, clusterID)
	for i := range all {
		if spec, _ := p.Spec(all[i].ID); slices.Contains(p.full, spec.Placement.Zone) {
			all[i].Failure = provider.ErrNoCapacity
		}
	}
	return all, err
}

func TestALaunchMovesOnFromAFullZone(t *testing.T) {
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint("late=", late), func(t *testing.T) {
			b, zones := newBench(t), ec2.DefaultSubnets(call.Region)
			b.Providers["memory"] = zonedProvider{b.provider, []string{zones[0].Zone, zones[1].Zone}, late}
			must(b.Clusters.UpdateGroup(t.Context(), call, cluster.Child{Cluster: "lab", Identifier: "grp"}, cluster.GroupChange{
				SubnetIDs: &[]string{zones[0].ID, zones[1].ID, zones[2].ID},
			}))
			b.settle()
			b.startFirstNode()

			history := slices.DeleteFunc(wholeHistory(t.Context(), b.Clusters, b.clusterID), func(i *cluster.Instance) bool { return i.Hostname != "grp-1" })
			spec, _ := b.provider.Spec(history[0].ID)
			if i := history[0]; len(history) != 1 || i.State != cluster.Running || i.Compute.SubnetID != zones[2].ID || spec.Placement.Zone != zones[2].Zone {
				t.Errorf("of %d instances, the first is %s with %+v, and was launched in %+v", len(history), i.State, i.Compute, spec.Placement)
			}
		})
	}
}
