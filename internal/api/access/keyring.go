// Package access is how people get in: their keys, the temporary keys that
// stand for those, and the server's certificate.
package access

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const (
	// FirstKeyName is that of the key in the state folder.
	FirstKeyName = "operator"
	// MaxKeys is the most that a server has.
	MaxKeys = 1000
)

// Key is a lasting key.
type Key struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Secret    string    `json:"secret"`
	ReadOnly  bool      `json:"readOnly,omitempty"`
	CreatedAt time.Time `json:"createdAt,omitzero"`

	revoked chan struct{}
}

var storedKeys = store.Table[Key]{Name: "access_keys", Key: func(k *Key) store.Key { return store.Key{ID: k.ID, Name: k.Name} }}

// Stored returns every lasting key but the first.
func Stored(tx *store.Tx) ([]*Key, error) { return storedKeys.All(tx) }

// ReplaceStored makes those the given ones, in a store that no Keyring has open.
func ReplaceStored(tx *store.Tx, keys []*Key) error {
	err := storedKeys.DeleteScope(tx, "")
	for _, key := range keys {
		err = errors.Join(err, storedKeys.Put(tx, key))
	}
	return err
}

// Grant is what a key's id stands for.
type Grant struct {
	// Name is that of the lasting key.
	Name     string
	Secret   string
	ReadOnly bool
	// Revoked is closed when the lasting key is revoked.
	Revoked <-chan struct{}
}

// Keyring holds the keys in memory too, as every request looks one up.
type Keyring struct {
	db *store.DB
	// changing orders changes, so that look-ups need not wait for the disk.
	changing sync.Mutex

	mu   sync.RWMutex
	keys []*Key
}

// Open returns the state folder's key together with the stored ones.
func Open(ctx context.Context, db *store.DB, firstID, firstSecret string) (*Keyring, error) {
	added, err := store.Read(ctx, db, storedKeys.All)
	for _, key := range added {
		key.revoked = make(chan struct{})
	}
	return &Keyring{db: db, keys: append([]*Key{{ID: firstID, Name: FirstKeyName, Secret: firstSecret}}, added...)}, err
}

func (k *Keyring) where(match func(*Key) bool) *Key {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if i := slices.IndexFunc(k.keys, match); i >= 0 {
		return k.keys[i]
	}
	return nil
}

// Find knows lasting keys, and temporary ones that have not expired.
func (k *Keyring) Find(id string, now time.Time) (Grant, bool) {
	if key := k.where(func(key *Key) bool { return key.ID == id }); key != nil {
		return Grant{key.Name, key.Secret, key.ReadOnly, key.revoked}, true
	}
	if key := k.issuerOf(id, now); key != nil {
		return Grant{key.Name, key.derive(id), key.ReadOnly, key.revoked}, true
	}
	return Grant{}, false
}

// List returns the lasting keys, oldest first.
func (k *Keyring) List() []*Key {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return slices.Clone(k.keys)
}

var keyName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-zA-Z0-9][\w.@-]{0,63}$`) })

// Add makes a key.
func (k *Keyring) Add(ctx context.Context, name string, readOnly bool) (*Key, error) {
	k.changing.Lock()
	defer k.changing.Unlock()
	switch {
	case !keyName().MatchString(name):
		return nil, fault.Invalid("name", "%.100q must be 1 to 64 letters, digits or . _ @ -, and start with a letter or a digit", name)
	case k.named(name) != nil:
		return nil, fault.Exists(resource(name), "a key named %s exists already; revoke it, or choose another name", name)
	case len(k.List()) >= MaxKeys:
		return nil, fault.Quota(resource(name), "there are %d keys, which is the limit; revoke one", MaxKeys)
	}
	key := &Key{Name: name, Secret: ids.Lower(40), ReadOnly: readOnly, CreatedAt: time.Now().UTC(), revoked: make(chan struct{})}
	for key.ID == "" || k.where(func(other *Key) bool { return other.mark() == key.mark() }) != nil {
		key.ID = "MUSTER" + ids.Upper(14)
	}
	if err := k.db.Update(ctx, func(tx *store.Tx) error { return storedKeys.Put(tx, key) }); err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys = append(k.keys, key)
	return key, nil
}

// Revoke ends a key, by its name or id, with its temporary keys and open streams.
func (k *Keyring) Revoke(ctx context.Context, nameOrID string) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	key := k.named(nameOrID)
	switch {
	case key == nil:
		return fault.NotFound(resource(nameOrID), "there is no key %.100q; `muster keys list` shows those that there are", nameOrID)
	case key.Name == FirstKeyName:
		return fault.Conflict(resource(nameOrID),
			"the key %s is the one that the command line uses here; to replace it, delete key.json from the state folder and restart the server", FirstKeyName)
	}
	if err := k.db.Update(ctx, func(tx *store.Tx) error { return storedKeys.Delete(tx, key.ID) }); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys = slices.DeleteFunc(k.keys, func(other *Key) bool { return other == key })
	close(key.revoked)
	return nil
}

func (k *Keyring) named(nameOrID string) *Key {
	return k.where(func(key *Key) bool { return key.Name == nameOrID || key.ID == nameOrID })
}

func resource(name string) fault.Resource { return fault.Resource{Type: "Key", ID: name} }
