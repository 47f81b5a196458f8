package server

import (
	"cmp"
	"context"
	"path"
	"time"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/cloudformation/function"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/rights"
)

// addKeys opens the operators' keys. The first of them is a file in the state folder, where the command line finds it.
func (s *server) addKeys(ctx context.Context) error {
	first, err := s.dir.EnsureKey()
	if err != nil {
		return err
	}
	s.keys, err = access.Open(ctx, s.db, first.ID, first.Secret)
	return err
}

// findKey returns the secret of an access key and who holds it, or no secret if the key is unknown.
// It knows operators' keys and their sessions, each running function's, and the two of each live instance.
func (s *server) findKey(ctx context.Context, id string) (string, wire.Caller, error) {
	if grant, known := s.keys.Find(id, time.Now()); known {
		return grant.Secret, wire.Caller{AccessKeyID: id, ReadOnly: grant.ReadOnly, Revoked: grant.Revoked}, nil
	}
	if secret, f := s.functions.Key(id); secret != "" {
		policies := rights.Function{
			DB: s.db, Name: f.Name, Region: f.Region, RoleName: f.RoleName,
			Notice: func(text string) { s.functions.Notice(id, text) },
		}
		role := &wire.Role{Name: f.RoleName, Function: f.Name, Grants: function.Grants(), Policies: policies}
		return secret, wire.Caller{AccessKeyID: id, Role: role}, nil
	}
	if instanceID, isRole := cluster.InstanceOfRoleKey(id); isRole {
		return s.findRoleKey(ctx, instanceID)
	}
	// The id of an instance's own key, which only its agent has, is the instance's id.
	instance, err := s.clusters.Instance(ctx, id)
	if instance == nil {
		return "", wire.Caller{}, err
	}
	return instance.Secret, wire.Caller{AccessKeyID: id, InstanceID: id}, nil
}

// findRoleKey returns the key that an instance's jobs get from its metadata service.
func (s *server) findRoleKey(ctx context.Context, instanceID string) (string, wire.Caller, error) {
	instance, err := s.clusters.Instance(ctx, instanceID)
	if instance == nil {
		return "", wire.Caller{}, err
	}
	keyID, secret := instance.RoleKey()
	policies := &rights.Instance{DB: s.db, Clusters: s.clusters, Instance: instance}
	role := &wire.Role{Name: roleName(instance), InstanceID: instance.ID, ClusterID: instance.ClusterID, Policies: policies}
	return secret, wire.Caller{AccessKeyID: keyID, Role: role}, nil
}

// roleName is that of the instance's profile, as its metadata service gives it.
func roleName(instance *cluster.Instance) string {
	return path.Base(cmp.Or(instance.Compute.ProfileARN, "AWSPCS-"+string(instance.Role)))
}
