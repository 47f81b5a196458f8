package muster

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/wire"
)

// SecureEndpoint is where other machines reach the API.
type SecureEndpoint struct {
	URL string `json:"url"`
	// Authority is the PEM certificate that clients must trust, unless the operator gave the server its own.
	Authority string `json:"authority,omitempty"`
}

// Key is an access key. Its secret is shown once, when it is added.
type Key struct {
	Name            string    `json:"name"`
	AccessKeyID     string    `json:"accessKeyId"`
	SecretAccessKey string    `json:"secretAccessKey,omitempty"`
	ReadOnly        bool      `json:"readOnly"`
	CreatedAt       time.Time `json:"createdAt,omitzero"`
}

// AddKeyRequest is the input of AddKey.
type AddKeyRequest struct {
	Name     string `json:"name"`
	ReadOnly bool   `json:"readOnly"`
}

// RevokeKeyRequest is the input of RevokeKey.
type RevokeKeyRequest struct {
	// Key is a name or an id.
	Key string `json:"key"`
}

// Keys is the output of ListKeys.
type Keys struct {
	Keys []Key `json:"keys"`
}

func keyOf(key *access.Key) Key {
	return Key{Name: key.Name, AccessKeyID: key.ID, ReadOnly: key.ReadOnly, CreatedAt: key.CreatedAt}
}

func (a api) addKey(ctx context.Context, r *wire.Request, in AddKeyRequest) (Key, error) {
	added, err := a.Keys.Add(ctx, in.Name, in.ReadOnly)
	if err != nil {
		return Key{}, err
	}
	a.Log.Info("key added", "name", added.Name, "id", added.ID, "readOnly", added.ReadOnly, "by", r.Caller.AccessKeyID)
	key := keyOf(added)
	key.SecretAccessKey = added.Secret
	return key, nil
}

func (a api) listKeys(context.Context, *wire.Request, empty) (out Keys, _ error) {
	for _, key := range a.Keys.List() {
		out.Keys = append(out.Keys, keyOf(key))
	}
	return out, nil
}

func (a api) revokeKey(ctx context.Context, r *wire.Request, in RevokeKeyRequest) (empty, error) {
	err := a.Keys.Revoke(ctx, in.Key)
	if err == nil {
		a.Log.Info("key revoked", "key", in.Key, "by", r.Caller.AccessKeyID)
	}
	return empty{}, err
}
