package muster

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
)

func keyOf(key *access.Key) client.Key {
	return client.Key{Name: key.Name, AccessKeyID: key.ID, ReadOnly: key.ReadOnly, CreatedAt: key.CreatedAt}
}

func (a api) addKey(ctx context.Context, r *wire.Request, in client.AddKeyRequest) (client.Key, error) {
	added, err := a.Keys.Add(ctx, in.Name, in.ReadOnly)
	if err != nil {
		return client.Key{}, err
	}
	a.Log.Info("key added", "name", added.Name, "id", added.ID, "readOnly", added.ReadOnly, "by", r.Caller.AccessKeyID)
	key := keyOf(added)
	key.SecretAccessKey = added.Secret
	return key, nil
}

func (a api) listKeys(context.Context, *wire.Request, client.Empty) (out client.Keys, _ error) {
	for _, key := range a.Keys.List() {
		out.Keys = append(out.Keys, keyOf(key))
	}
	return out, nil
}

func (a api) revokeKey(ctx context.Context, r *wire.Request, in client.RevokeKeyRequest) (client.Empty, error) {
	err := a.Keys.Revoke(ctx, in.Key)
	if err == nil {
		a.Log.Info("key revoked", "key", in.Key, "by", r.Caller.AccessKeyID)
	}
	return client.Empty{}, err
}
