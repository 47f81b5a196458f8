package cluster

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/secrets"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// SecretRef names a version of a secret.
type SecretRef struct {
	ARN     string `json:"arn"`
	Version string `json:"version"`
}

// Rotation is a change of Slurm's key that is under way. The next key is the secret's pending version.
type Rotation struct {
	// Switched is true once every daemon signs with the next key.
	Switched bool `json:"switched,omitempty"`
	// Problem is why the last try, at FailedAt, failed.
	Problem  string    `json:"problem,omitempty"`
	FailedAt time.Time `json:"failedAt,omitzero"`
}

func newSlurmKey() string { return base64.StdEncoding.EncodeToString(ids.Bytes(1024)) }

// keys returns the key that a new daemon is given and, until a rotation has switched to it, the next.
func (c *Cluster) keys(tx *store.Tx) (key, next []byte, err error) {
	secret, err := secrets.GetSecret(tx, c.Region, c.KeyARN)
	if err != nil {
		return nil, nil, err
	}
	if key, err = base64.StdEncoding.DecodeString(secret.Value); err != nil || c.Rotation == nil {
		return key, nil, err
	}
	next, err = base64.StdEncoding.DecodeString(secret.Pending.Value)
	if c.Rotation.Switched {
		return next, nil, err
	}
	return key, next, err
}

// tokenKey returns nil if the cluster has never had the REST API.
func (c *Cluster) tokenKey(tx *store.Tx) ([]byte, error) {
	if c.TokenKey.ARN == "" {
		return nil, nil
	}
	secret, err := secrets.GetSecret(tx, c.Region, c.TokenKey.ARN)
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(secret.Value)
}

// renewTokenKey ends every token. Version is "" for any.
func (c *Cluster) renewTokenKey(tx *store.Tx, version string) error {
	value := base64.StdEncoding.EncodeToString(ids.Bytes(32))
	var secret *secrets.Secret
	var err error
	if c.TokenKey.ARN == "" {
		secret, err = secrets.PutManagedSecret(tx, c.Region, "pcs!slurm-jwt-key-"+c.ID,
			"The key of REST API tokens for the cluster "+c.Name, value)
	} else if _, err = secrets.BeginRotation(tx, c.Region, c.TokenKey.ARN, version, value); err == nil {
		secret, err = secrets.EndRotation(tx, c.Region, c.TokenKey.ARN)
	}
	if err == nil {
		c.TokenKey = SecretRef{secret.ARN, secret.VersionID}
	}
	return err
}

// prepareTokenKey makes a key whenever the REST API is being switched on, so that no old token comes back to life.
func (c *Cluster) prepareTokenKey(tx *store.Tx) error {
	if c.Spec.REST != ModeStandard || c.Applied != nil && c.Applied.REST == ModeStandard {
		return nil
	}
	return c.renewTokenKey(tx, "")
}

// RotateSecret replaces a cluster's token key, or begins to replace its Slurm
// key and with it the token key. It returns the id of the new version, which is
// version unless that is "". A repeat with the same version does nothing.
func (s *Service) RotateSecret(ctx context.Context, region, nameOrARN, version string) (string, error) {
	var c *Cluster
	err := s.options.DB.Update(ctx, func(tx *store.Tx) error {
		secret, err := secrets.GetSecret(tx, region, nameOrARN)
		if err != nil {
			return err
		}
		all, err := clusters.List(tx, region)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(all, func(c *Cluster) bool { return c.KeyARN == secret.ARN || c.TokenKey.ARN == secret.ARN })
		ref := fault.Resource{Type: account.TypeSecret, ID: secret.ARN}
		if i < 0 {
			return fault.Conflict(ref, "Muster rotates only clusters' secrets; give %s a new value with PutSecretValue", secret.Name)
		}
		switch c = all[i]; {
		case version != "" && (version == secret.VersionID || version == secret.Pending.VersionID):
			return nil
		case !c.Status.Usable():
			return c.mustBeUsable()
		case secret.ARN == c.TokenKey.ARN:
			err = c.renewTokenKey(tx, version)
			version = c.TokenKey.Version
		case c.Rotation != nil:
			return fault.Conflict(ref, "the key of %s is being rotated; wait until no version of the secret is AWSPENDING", c.Name)
		default:
			c.Rotation = &Rotation{}
			version, err = secrets.BeginRotation(tx, region, secret.ARN, version, newSlurmKey())
		}
		return errors.Join(err, c.save(tx))
	})
	if err == nil {
		s.options.Changed(c.ID)
	}
	return version, err
}

// SwitchKey records that the controller and the given instances sign with the next
// key. It does nothing if another instance has been given the old one meanwhile.
func (s *Service) SwitchKey(ctx context.Context, clusterID string, instanceIDs []string) error {
	return s.editRotation(ctx, clusterID, func(tx *store.Tx, c *Cluster) error {
		live, err := instances.ListNamed(tx, clusterID)
		if err != nil || slices.ContainsFunc(live, func(i *Instance) bool {
			return (i.State == Registered || i.State == Running) && !slices.Contains(instanceIDs, i.ID)
		}) {
			return err
		}
		if c.Rotation = (&Rotation{Switched: true}); c.TokenKey.ARN == "" {
			return nil
		}
		return c.renewTokenKey(tx, "")
	})
}

// EndRotation records that no daemon accepts the old key.
func (s *Service) EndRotation(ctx context.Context, clusterID string) error {
	return s.editRotation(ctx, clusterID, func(tx *store.Tx, c *Cluster) error {
		secret, err := secrets.EndRotation(tx, c.Region, c.KeyARN)
		if err == nil {
			c.KeyVersion, c.Rotation = secret.VersionID, nil
		}
		return err
	})
}

// RecordRotationProblem records why a rotation cannot go on for now.
func (s *Service) RecordRotationProblem(ctx context.Context, clusterID string, cause error) error {
	return s.editRotation(ctx, clusterID, func(_ *store.Tx, c *Cluster) error {
		c.Rotation.Problem, c.Rotation.FailedAt = cause.Error(), time.Now().UTC()
		return nil
	})
}

func (s *Service) editRotation(ctx context.Context, clusterID string, change func(*store.Tx, *Cluster) error) error {
	return s.options.DB.Update(ctx, func(tx *store.Tx) error {
		c, err := clusters.Get(tx, clusterID)
		if c == nil || c.Rotation == nil {
			return err
		}
		return errors.Join(change(tx, c), c.save(tx))
	})
}
