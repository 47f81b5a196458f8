package account

import (
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// kind is one type of row in the records table. Rows are keyed by region too,
// because one id can be adopted in several.
type kind[T any] struct {
	typ string
	// key returns v's region, its id, and its name if that is unique in the region.
	key func(v *T) (region, id, name string)
	// builtin, if set, derives the rows that a region has without storing
	// them. A stored row with the same id replaces one.
	builtin func(region string) []*T
}

func (k kind[T]) scope(region string) string { return k.typ + "/" + region }

func (k kind[T]) rowID(region, id string) string { return k.scope(region) + "/" + id }

func (k kind[T]) table() store.Table[T] {
	return store.Table[T]{Name: "records", Key: func(v *T) store.Key {
		region, id, name := k.key(v)
		return store.Key{ID: k.rowID(region, id), Scope: k.scope(region), Name: name}
	}}
}

func (k kind[T]) put(tx *store.Tx, v *T) error { return k.table().Put(tx, v) }

func (k kind[T]) named(tx *store.Tx, region, name string) (*T, error) {
	return k.table().Named(tx, k.scope(region), name)
}

// withToken returns the row that a client token made, or nil, for a kind whose rows are named by their tokens.
func (k kind[T]) withToken(tx *store.Tx, region, token string) (*T, error) {
	const maxToken = 64
	if token != "" && !printable(token, maxToken) {
		return nil, fault.Invalid("ClientToken", "must be at most %d ASCII characters", maxToken)
	}
	return k.named(tx, region, token)
}

// find returns the row with an id, or nil.
func (k kind[T]) find(tx *store.Tx, region, id string) (*T, error) {
	v, err := k.table().Get(tx, k.rowID(region, id))
	if v != nil || err != nil || k.builtin == nil {
		return v, err
	}
	for _, b := range k.builtin(region) {
		if k.id(b) == id {
			return b, nil
		}
	}
	return nil, nil
}

// get is find for an id that must exist.
func (k kind[T]) get(tx *store.Tx, region, id string) (*T, error) {
	v, err := k.find(tx, region, id)
	if v == nil && err == nil {
		return nil, Missing(k.typ, region, id)
	}
	return v, err
}

func (k kind[T]) list(tx *store.Tx, region string) ([]*T, error) {
	rows, err := k.table().List(tx, k.scope(region))
	if err != nil || k.builtin == nil {
		return rows, err
	}
	stored := map[string]bool{}
	for _, row := range rows {
		stored[k.id(row)] = true
	}
	for _, b := range k.builtin(region) {
		if !stored[k.id(b)] {
			rows = append(rows, b)
		}
	}
	return rows, nil
}

// getNamed is named for a name that must exist.
func (k kind[T]) getNamed(tx *store.Tx, region, name string) (*T, error) {
	v, err := k.named(tx, region, name)
	if v == nil && err == nil {
		return nil, Missing(k.typ, region, name)
	}
	return v, err
}

// edit stores what fn makes of the row that get finds by a name, unless either fails.
func (k kind[T]) edit(tx *store.Tx, get func(*store.Tx, string) (*T, error), name string, fn func(*T) error) error {
	v, err := get(tx, name)
	if err != nil {
		return err
	}
	if err := fn(v); err != nil {
		return err
	}
	return k.put(tx, v)
}

// change stores what fn makes of a row that must exist.
func (k kind[T]) change(tx *store.Tx, region, id string, fn func(*T)) error {
	v, err := k.get(tx, region, id)
	if err != nil {
		return err
	}
	fn(v)
	return k.put(tx, v)
}

// delete removes a row and its tags.
func (k kind[T]) delete(tx *store.Tx, region, id string) error {
	if err := DropTags(tx, region, id); err != nil {
		return err
	}
	return k.table().Delete(tx, k.rowID(region, id))
}

func (k kind[T]) id(v *T) string {
	_, id, _ := k.key(v)
	return id
}
