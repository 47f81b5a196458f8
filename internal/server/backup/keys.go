package backup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

const firstKeyFile = "key.json"

// Keys names the access keys after a restore.
type Keys struct {
	// Kept are those of the installation that was replaced, which go on working.
	Kept []string `json:"kept,omitempty"`
	// Restored are the backup's. They work again, even if they were revoked after it.
	Restored []string `json:"restored,omitempty"`
	// Dropped are the backup's that do not work, as the replaced installation had revoked them or never had them.
	Dropped []string `json:"dropped,omitempty"`
}

// settleKeys gives an unpacked backup the keys of the installation that it is to
// replace, as far as those can be read, so that a revoked key stays revoked.
func settleKeys(ctx context.Context, present, incoming statedir.Dir) (keys Keys, err error) {
	if err := keys.settleFirst(present, incoming); err != nil {
		return keys, err
	}
	current, unreadable := store.Peek(ctx, present.StorePath(), access.Stored)
	db, err := store.Open(ctx, incoming.StorePath())
	if err != nil {
		return keys, err
	}
	err = db.Update(ctx, func(tx *store.Tx) error {
		saved, err := access.Stored(tx)
		for _, key := range saved {
			if unreadable != nil {
				keys.Restored = append(keys.Restored, key.Name)
			} else if !slices.ContainsFunc(current, func(other *access.Key) bool { return other.ID == key.ID }) {
				keys.Dropped = append(keys.Dropped, key.Name)
			}
		}
		if err != nil || unreadable != nil {
			return err
		}
		for _, key := range current {
			keys.Kept = append(keys.Kept, key.Name)
		}
		return access.ReplaceStored(tx, current)
	})
	return keys, errors.Join(err, db.Close())
}

func (k *Keys) settleFirst(present, incoming statedir.Dir) error {
	current, unreadable := present.Key()
	if unreadable != nil && !disk.Exists(present.StorePath()) {
		k.Restored = append(k.Restored, access.FirstKeyName)
		return nil
	}
	if saved, _ := incoming.Key(); unreadable != nil || saved != current { // a damaged one differs too
		k.Dropped = append(k.Dropped, access.FirstKeyName)
	}
	place := filepath.Join(string(incoming), firstKeyFile)
	if err := os.RemoveAll(place); err != nil || unreadable != nil {
		return err // deleting the file is how that key is revoked, and the next server makes another
	}
	k.Kept = append(k.Kept, access.FirstKeyName)
	text, err := os.ReadFile(filepath.Join(string(present), firstKeyFile))
	if err != nil {
		return err
	}
	return renameio.WriteFile(place, text, 0o600)
}
