package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/cloudformation/function"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/rights"
)

func (s *server) addKeys(ctx context.Context) error {
	first, err := s.home.EnsureKey()
	if err == nil {
		s.keys, err = access.Open(ctx, s.db, first.ID, first.Secret)
	}
	return err
}

// router is the front door of all the services.
func (s *server) router() http.Handler {
	signed := wire.NewRouter(wire.RouterOptions{
		Keys: s.findKey, Screen: screenOperators,
		Services: s.services, RequestsPerSecond: s.Config.RequestsPerSecond, Sensitive: &s.sensitive, Log: s.Log,
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// On a bucket's own host, a signed request's path may be any object's key.
		if strings.HasPrefix(r.URL.Path, function.Path) && r.Header.Get("Authorization") == "" && r.URL.RawQuery == "" {
			s.functions.ServeHTTP(w, r)
		} else {
			signed.ServeHTTP(w, r)
		}
	})
}

// findKey knows operators' keys and their sessions, each running function's, and the two of each live instance.
func (s *server) findKey(ctx context.Context, id string) (string, wire.Caller, error) {
	if grant, known := s.keys.Find(id, time.Now()); known {
		return grant.Secret, wire.Caller{AccessKeyID: id, ReadOnly: grant.ReadOnly, Revoked: grant.Revoked}, nil
	}
	if secret, f := s.functions.Key(id); secret != "" {
		policies := rights.Function{DB: s.db, Name: f.Name, Region: f.Region, RoleName: f.RoleName, Notice: func(text string) { s.functions.Notice(id, text) }}
		return secret, wire.Caller{AccessKeyID: id, Role: &wire.Role{Name: f.RoleName, Function: f.Name, Grants: function.Grants(), Policies: policies}}, nil
	}
	instanceID, isRole := cluster.InstanceOfRoleKey(id)
	if !isRole {
		instanceID = id
	}
	instance, err := s.clusters.Instance(ctx, instanceID)
	if instance == nil {
		return "", wire.Caller{}, err
	}
	if !isRole {
		return instance.Secret, wire.Caller{AccessKeyID: id, InstanceID: id}, nil
	}
	keyID, secret := instance.RoleKey()
	policies := &rights.Instance{DB: s.db, Clusters: s.clusters, Instance: instance}
	role := &wire.Role{Name: roleName(instance), InstanceID: instance.ID, ClusterID: instance.ClusterID, Policies: policies}
	return secret, wire.Caller{AccessKeyID: keyID, Role: role}, nil
}

func (s *server) roleNotices(g *cluster.Group) []string {
	notices, err := store.Read(context.Background(), s.db, func(tx *store.Tx) ([]string, error) { return rights.Notices(tx, g) })
	if err != nil {
		return []string{fmt.Sprintf("Its role cannot be read: %v.", err)}
	}
	return notices
}

// roleName is that of the instance's profile, as its metadata service gives it.
func roleName(instance *cluster.Instance) string {
	return path.Base(cmp.Or(instance.Compute.ProfileARN, "AWSPCS-"+string(instance.Role)))
}
