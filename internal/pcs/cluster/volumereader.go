package cluster

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// VolumeReader is the role of a passing instance through which the server reads a
// volume that no cluster has. Its agent is never told: it boots as a login instance's.
const VolumeReader link.Role = "volume-reader"

// AddVolumeReader stores such an instance. A network cannot grow, so it borrows a rehearsal's host name.
func (s *Service) AddVolumeReader(ctx context.Context, c *Cluster) (*Instance, error) {
	return store.Write(ctx, s.options.DB, func(tx *store.Tx) (*Instance, error) {
		host, err := freeRehearsalHost(tx, c.ID)
		if err != nil {
			return nil, err
		}
		if host == "" {
			return nil, fault.Conflict(c.ref(),
				"the cluster %s has %d rehearsals, which leaves no room for this; end one", c.Name, len(RehearsalHosts))
		}
		instance := c.NewInstance(VolumeReader, host, time.Now())
		return instance, instances.Put(tx, instance)
	})
}

// freeRehearsalHost returns "" if all are taken.
func freeRehearsalHost(tx *store.Tx, clusterID string) (string, error) {
	for _, host := range RehearsalHosts {
		if taken, err := instances.Named(tx, clusterID, host); taken == nil || err != nil {
			return host, err
		}
	}
	return "", nil
}

// RunningController returns nil unless the cluster's controller has come up.
func (s *Snapshot) RunningController() *Instance {
	for _, i := range s.Instances {
		if i.Role == link.Controller && i.State == Running {
			return i
		}
	}
	return nil
}
