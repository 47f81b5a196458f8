package cluster

import (
	"context"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Snapshot is all that is stored about a cluster at one moment.
type Snapshot struct {
	Family
	// Instances are those not yet terminated. Snapshots share the records: copy one before changing it.
	Instances []*Instance
	// Key is Slurm's key. NextKey is nil unless a rotation has yet to switch to it.
	Key, NextKey []byte
	// TokenKey signs the REST API's tokens.
	TokenKey []byte
}

// SlurmConfig adds to the family's what is kept in secrets.
func (s *Snapshot) SlurmConfig(host slurm.Host, next *Resource) slurm.Config {
	config := s.Family.SlurmConfig(host, next)
	config.TokenKey = s.TokenKey
	return config
}

// Snapshot returns a cluster by its id, or nil if it has gone.
func (s *Service) Snapshot(ctx context.Context, clusterID string) (*Snapshot, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (*Snapshot, error) {
		c, err := clusters.Get(tx, clusterID)
		if c == nil {
			s.live.Forget(clusterID)
			return nil, err
		}
		var snapshot Snapshot
		if snapshot.Family, err = familyOf(tx, c); err != nil {
			return nil, err
		}
		if snapshot.Key, snapshot.NextKey, err = c.keys(tx); err != nil {
			return nil, err
		}
		if snapshot.TokenKey, err = c.tokenKey(tx); err != nil {
			return nil, err
		}
		snapshot.Instances, err = s.live.ListNamed(tx, instances, clusterID)
		return &snapshot, err
	})
}

// InstanceNamed returns the live instance with a host name or an id.
func (s *Snapshot) InstanceNamed(name string) (*Instance, error) {
	for _, instance := range s.Instances {
		if (instance.Hostname == name || instance.ID == name) && instance.State.Before(Terminating) {
			return instance, nil
		}
	}
	return nil, fault.NotFound(fault.Resource{Type: "Node", ID: name},
		"the cluster %s has no node %q that is up; `muster nodes %s` lists those that are", s.Cluster.Name, name, s.Cluster.Name)
}

// LoginInstance returns where users work: on a login node, which is a running
// instance of a static group in no queue, or else on the built-in instance. It
// returns nil while neither is up.
func (s *Snapshot) LoginInstance() (*Instance, error) {
	if c := s.Cluster; c.Status != Creating && c.Status != Updating && !c.Status.Usable() {
		return nil, c.mustBeUsable()
	}
	var builtIn *Instance
	for _, instance := range s.Instances {
		if instance.State != Running {
			continue
		}
		if instance.Role == link.Login {
			builtIn = instance
		}
		if instance.Role == link.Compute && s.isLoginGroup(instance.Compute.GroupID) {
			return instance, nil
		}
	}
	return builtIn, nil
}

func (f Family) isLoginGroup(id string) bool {
	g := f.Group(id)
	if g == nil || g.Status == Deleting {
		return false
	}
	scaling := g.Applied.Scaling
	return scaling.Min == scaling.Max && scaling.Max > 0 && f.QueueOver(id) == nil
}
