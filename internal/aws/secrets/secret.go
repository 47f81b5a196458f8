// Package secrets keeps Secrets Manager's secrets: users' own, and the clusters' Slurm keys.
package secrets

import (
	"cmp"
	"encoding/base64"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Secret is a secret with its current version. Earlier versions are not kept.
type Secret struct {
	ARN         string `json:"arn"`
	Region      string `json:"region"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Owner is the service that manages the secret. Users can only read such a secret.
	Owner string `json:"owner,omitempty"`
	// VersionID is empty until the secret has a value.
	VersionID string `json:"versionId"`
	Value     string `json:"value"`
	// Binary marks a Value that is bytes in base 64.
	Binary    bool      `json:"binary,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	ChangedAt time.Time `json:"changedAt"`
	// Only a managed secret is rotated. Pending is zero unless that is under way.
	Pending   PendingVersion `json:"pending,omitzero"`
	RotatedAt time.Time      `json:"rotatedAt,omitzero"`

	Tags map[string]string `json:"tags,omitempty"`
}

var secrets = account.Kind[Secret]{Type: account.TypeSecret, Key: func(s *Secret) (string, string, string) { return s.Region, s.ARN, s.Name }}

func newSecret(region, name string) *Secret {
	at := account.Now()
	return &Secret{ARN: account.ARN("secretsmanager", region, "secret:"+name+"-"+ids.Lower(6)), Region: region, Name: name, CreatedAt: at, ChangedAt: at}
}

func (s *Secret) ref() fault.Resource { return fault.Resource{Type: account.TypeSecret, ID: s.ARN} }

// PutManagedSecret makes a secret that PCS owns, or gives the one with that
// name a value. The version changes only if the value does.
func PutManagedSecret(tx *store.Tx, region, name, description, value string) (*Secret, error) {
	secret, err := secrets.Named(tx, region, name)
	if err != nil {
		return nil, err
	}
	if secret == nil {
		secret = newSecret(region, name)
		secret.Owner = "pcs"
	}
	if secret.VersionID == "" || secret.Value != value {
		secret.VersionID, secret.Value, secret.ChangedAt = uuid.NewString(), value, account.Now()
	}
	secret.Description = description
	return secret, secrets.Put(tx, secret)
}

// GetSecret returns the secret with a name, an ARN, or an ARN without its random suffix.
func GetSecret(tx *store.Tx, region, nameOrARN string) (*Secret, error) {
	secret, err := secrets.Find(tx, region, nameOrARN)
	if secret == nil && err == nil {
		secret, err = secrets.Named(tx, region, strings.TrimPrefix(nameOrARN, account.ARN("secretsmanager", region, "secret:")))
	}
	if secret == nil && err == nil {
		return nil, account.Missing(account.TypeSecret, region, nameOrARN)
	}
	return secret, err
}

// ListSecrets returns a region's secrets, oldest first.
func ListSecrets(tx *store.Tx, region string) ([]*Secret, error) { return secrets.List(tx, region) }

// DeleteManagedSecret deletes the secret with an ARN, if there is one.
func DeleteManagedSecret(tx *store.Tx, region, arn string) error {
	return secrets.Delete(tx, region, arn)
}

// RefuseChange returns a fault if users may not change or delete the secret.
func (s *Secret) RefuseChange() error {
	if s.Owner == "" {
		return nil
	}
	return fault.Conflict(s.ref(),
		"the secret %s is managed by PCS: its cluster's nodes join with it, so it can be read and rotated but not changed or deleted. It is deleted with the cluster", s.Name)
}

const (
	maxSecretBytes       = 64 << 10
	maxSecretName        = 512
	maxSecretDescription = 2048
	// secretNameCharacters lacks the ! that the names of managed secrets have.
	secretNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/_+=.@-"
)

// SecretVersion is a value for a user's secret: a String, or Binary in base 64.
// Its ID, if set, makes it safe to send again.
type SecretVersion struct{ ID, String, Binary string }

func (v SecretVersion) value() string { return v.String + v.Binary }

func (v SecretVersion) check(bad *fault.List) {
	if v.ID != "" && (len(v.ID) < 32 || len(v.ID) > 64) {
		bad.Add("ClientRequestToken", "must be 32 to 64 characters")
	}
	if v.String != "" && v.Binary != "" {
		bad.Add("SecretBinary", "cannot be given with SecretString; remove one")
	}
	if raw, err := base64.StdEncoding.DecodeString(v.Binary); err != nil || len(raw) > maxSecretBytes {
		bad.Add("SecretBinary", "must be at most %d bytes, in base 64", maxSecretBytes)
	}
	if len(v.String) > maxSecretBytes {
		bad.Add("SecretString", "has %d bytes, and the limit is %d", len(v.String), maxSecretBytes)
	}
}

func (s *Secret) has(v SecretVersion) bool {
	return v.ID != "" && s.VersionID == v.ID && s.Value == v.value() && s.Binary == (v.Binary != "")
}

func (s *Secret) set(v SecretVersion) {
	s.VersionID, s.Value, s.Binary, s.ChangedAt = cmp.Or(v.ID, uuid.NewString()), v.value(), v.Binary != "", account.Now()
}

// CreateSecret makes a user's secret, which may have no value yet.
func CreateSecret(tx *store.Tx, region, name, description string, version SecretVersion) (*Secret, error) {
	var bad fault.List
	if name == "" || len(name) > maxSecretName || strings.Trim(name, secretNameCharacters) != "" {
		bad.Add("Name", "%q must be 1 to %d letters, digits and any of /_+=.@-", name, maxSecretName)
	}
	checkSecretDescription(&bad, description)
	if version.check(&bad); bad.Err() != nil {
		return nil, bad.Err()
	}
	secret, err := secrets.Named(tx, region, name)
	if err != nil || secret != nil && secret.has(version) {
		return secret, err
	}
	if secret != nil {
		return nil, fault.Exists(secret.ref(), "the secret %s exists already; change it with PutSecretValue, or choose another name", name)
	}
	secret = newSecret(region, name)
	if secret.Description = description; version.value() != "" {
		secret.set(version)
	}
	return secret, secrets.Put(tx, secret)
}

func checkSecretDescription(bad *fault.List, description string) {
	if utf8.RuneCountInString(description) > maxSecretDescription {
		bad.Add("Description", "must be at most %d characters", maxSecretDescription)
	}
}

// SetSecretDescription replaces the description of a user's secret.
func SetSecretDescription(tx *store.Tx, region, nameOrARN, description string) (*Secret, error) {
	var bad fault.List
	checkSecretDescription(&bad, description)
	secret, err := usersSecret(tx, region, nameOrARN)
	if err := cmp.Or(err, bad.Err()); err != nil {
		return nil, err
	}
	secret.Description = description
	return secret, secrets.Put(tx, secret)
}

// TagSecret adds and removes tags of a user's secret.
func TagSecret(tx *store.Tx, region, nameOrARN string, add []account.Tag, remove []string) error {
	secret, err := usersSecret(tx, region, nameOrARN)
	if err != nil {
		return err
	}
	if secret.Tags, err = account.ChangedTags(secret.Tags, add, remove); err != nil {
		return err
	}
	return secrets.Put(tx, secret)
}

// PutSecretValue replaces the value of a user's secret.
func PutSecretValue(tx *store.Tx, region, nameOrARN string, version SecretVersion) (*Secret, error) {
	var bad fault.List
	if version.check(&bad); version.value() == "" {
		bad.Add("SecretString", "is required, unless SecretBinary is given")
	}
	secret, err := usersSecret(tx, region, nameOrARN)
	if err := cmp.Or(err, bad.Err()); err != nil || secret.has(version) {
		return secret, err
	}
	if version.ID != "" && version.ID == secret.VersionID {
		return nil, fault.Exists(secret.ref(), "the version %s of %s has another value, and a version cannot change; send a new ClientRequestToken", version.ID, secret.Name)
	}
	secret.set(version)
	return secret, secrets.Put(tx, secret)
}

// DeleteSecret deletes a user's secret for good, and returns it.
func DeleteSecret(tx *store.Tx, region, nameOrARN string) (*Secret, error) {
	secret, err := usersSecret(tx, region, nameOrARN)
	if err != nil {
		return nil, err
	}
	return secret, secrets.Delete(tx, region, secret.ARN)
}

func usersSecret(tx *store.Tx, region, nameOrARN string) (*Secret, error) {
	secret, err := GetSecret(tx, region, nameOrARN)
	if err != nil {
		return nil, err
	}
	return secret, secret.RefuseChange()
}
