package cluster

import (
	"context"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Registration is what a node is told when it joins.
type Registration struct {
	Cluster *Cluster
	Group   *Group
	Node    string
	// Key is Slurm's key. NextKey is nil unless a rotation has yet to switch to it.
	Key, NextKey []byte
}

var bootstrapIDForm = form(`\S{1,1000}`)

// Register admits a compute instance to its cluster. It may be repeated.
// InstanceID is whose key signed the request, and empty for an operator's.
func (s *Service) Register(ctx context.Context, region, instanceID, clusterIdentifier, bootstrapID string) (Registration, error) {
	if !bootstrapIDForm().MatchString(bootstrapID) {
		return Registration{}, fault.Invalid("bootstrapId", "must be 1 to 1000 characters with no white space")
	}
	return store.Write(ctx, s.options.DB, func(tx *store.Tx) (r Registration, err error) {
		instance, err := instances.Get(tx, instanceID)
		if err != nil {
			return r, err
		}
		if instance == nil || instance.Compute.GroupID == "" || !instance.State.Before(Terminating) {
			return r, fault.Denied("only an instance that Muster launched for a compute node group may register, with its own key")
		}
		if r.Cluster, err = find(tx, clusters, region, "clusterIdentifier", clusterIdentifier); err != nil {
			return r, err
		}
		if r.Group, err = groups.Get(tx, instance.Compute.GroupID); err != nil {
			return r, err
		}
		if r.Cluster == nil || r.Cluster.ID != instance.ClusterID || r.Group == nil {
			return r, fault.Denied("the instance %s does not belong to the cluster %s in %s", instanceID, clusterIdentifier, region)
		}
		if r.Key, r.NextKey, err = r.Cluster.keys(tx); err != nil {
			return r, err
		}
		r.Node = instance.Hostname
		return r, instance.advance(tx, Progress{State: Registered})
	})
}
