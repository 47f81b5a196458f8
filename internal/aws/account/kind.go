package account

import (
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Kind is one type of row in the records table. Rows are keyed by region too,
// because one id can be adopted in several.
type Kind[T any] struct {
	Type string
	// Key returns v's region, its id, and its name if that is unique in the region.
	Key func(v *T) (region, id, name string)
	// Builtin, if set, derives the rows that a region has without storing
	// them. A stored row with the same id replaces one.
	Builtin func(region string) []*T
}

// Scope is the store's scope of a region's rows.
func (k Kind[T]) Scope(region string) string { return k.Type + "/" + region }

func (k Kind[T]) rowID(region, id string) string { return k.Scope(region) + "/" + id }

// Table returns the table that has the rows.
func (k Kind[T]) Table() store.Table[T] {
	return store.Table[T]{Name: "records", Key: func(v *T) store.Key {
		region, id, name := k.Key(v)
		return store.Key{ID: k.rowID(region, id), Scope: k.Scope(region), Name: name}
	}}
}

// Put stores a row, in place of any with its id.
func (k Kind[T]) Put(tx *store.Tx, v *T) error { return k.Table().Put(tx, v) }

// Named returns the row with a name, or nil.
func (k Kind[T]) Named(tx *store.Tx, region, name string) (*T, error) {
	return k.Table().Named(tx, k.Scope(region), name)
}

// WithToken returns the row that a client token made, or nil, for a kind whose rows are named by their tokens.
func (k Kind[T]) WithToken(tx *store.Tx, region, token string) (*T, error) {
	const maxToken = 64
	if token != "" && !Printable(token, maxToken) {
		return nil, fault.Invalid("ClientToken", "must be at most %d ASCII characters", maxToken)
	}
	return k.Named(tx, region, token)
}

// Find returns the row with an id, or nil.
func (k Kind[T]) Find(tx *store.Tx, region, id string) (*T, error) {
	v, err := k.Table().Get(tx, k.rowID(region, id))
	if v != nil || err != nil || k.Builtin == nil {
		return v, err
	}
	for _, b := range k.Builtin(region) {
		if k.id(b) == id {
			return b, nil
		}
	}
	return nil, nil
}

// Get is Find for an id that must exist.
func (k Kind[T]) Get(tx *store.Tx, region, id string) (*T, error) {
	v, err := k.Find(tx, region, id)
	if v == nil && err == nil {
		return nil, Missing(k.Type, region, id)
	}
	return v, err
}

// List returns a region's rows, built-in ones included.
func (k Kind[T]) List(tx *store.Tx, region string) ([]*T, error) {
	rows, err := k.Table().List(tx, k.Scope(region))
	if err != nil || k.Builtin == nil {
		return rows, err
	}
	stored := map[string]bool{}
	for _, row := range rows {
		stored[k.id(row)] = true
	}
	for _, b := range k.Builtin(region) {
		if !stored[k.id(b)] {
			rows = append(rows, b)
		}
	}
	return rows, nil
}

// GetNamed is Named for a name that must exist.
func (k Kind[T]) GetNamed(tx *store.Tx, region, name string) (*T, error) {
	v, err := k.Named(tx, region, name)
	if v == nil && err == nil {
		return nil, Missing(k.Type, region, name)
	}
	return v, err
}

// Edit stores what fn makes of the row that get finds by a name, unless either fails.
func (k Kind[T]) Edit(tx *store.Tx, get func(*store.Tx, string) (*T, error), name string, fn func(*T) error) error {
	v, err := get(tx, name)
	if err != nil {
		return err
	}
	if err := fn(v); err != nil {
		return err
	}
	return k.Put(tx, v)
}

// Change stores what fn makes of a row that must exist.
func (k Kind[T]) Change(tx *store.Tx, region, id string, fn func(*T)) error {
	v, err := k.Get(tx, region, id)
	if err != nil {
		return err
	}
	fn(v)
	return k.Put(tx, v)
}

// Delete removes a row.
func (k Kind[T]) Delete(tx *store.Tx, region, id string) error {
	return k.Table().Delete(tx, k.rowID(region, id))
}

func (k Kind[T]) id(v *T) string {
	_, id, _ := k.Key(v)
	return id
}

// RecordKey is the Key of a kind whose rows are bare records.
func RecordKey(r *Record) (region, id, name string) { return r.Region, r.ID, "" }
