package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Key is how a document is found.
type Key struct {
	// ID is unique in the table.
	ID string
	// Scope is what the document is listed under.
	Scope string
	// Name is unique within the scope, unless it is empty.
	Name string
}

// Table stores values of one Go type as JSON, in the order they were first put.
// The type's JSON names are thus a stored format: to change one, add a migration.
type Table[T any] struct {
	// Name is a table that a migration made.
	Name string
	Key  func(*T) Key
}

// Put adds or replaces the document with v's id.
func (t Table[T]) Put(tx *Tx, v *T) error {
	doc, err := json.Marshal(v)
	if err != nil {
		return err
	}
	key := t.Key(v)
	// Bytes are bound as a blob, which the column refuses. The cast spares a copy of them as a string.
	return t.exec(tx, `INSERT INTO %s (id, scope, name, doc) VALUES (?, ?, nullif(?, ''), CAST(? AS TEXT))
		ON CONFLICT (id) DO UPDATE SET scope = excluded.scope, name = excluded.name, doc = excluded.doc`,
		key.ID, key.Scope, key.Name, doc)
}

// Delete removes a document, if there is one.
func (t Table[T]) Delete(tx *Tx, id string) error {
	return t.exec(tx, `DELETE FROM %s WHERE id = ?`, id)
}

// DeleteScope removes every document of a scope.
func (t Table[T]) DeleteScope(tx *Tx, scope string) error {
	return t.exec(tx, `DELETE FROM %s WHERE scope = ?`, scope)
}

// DeleteScopesBefore removes every document whose scope sorts before the given one.
func (t Table[T]) DeleteScopesBefore(tx *Tx, scope string) error {
	return t.exec(tx, `DELETE FROM %s WHERE scope < ?`, scope)
}

// Get returns the document with an id, or nil.
func (t Table[T]) Get(tx *Tx, id string) (*T, error) {
	return first(t.query(tx, `id = ?`, id))
}

// Named returns the document with a name in a scope, or nil.
func (t Table[T]) Named(tx *Tx, scope, name string) (*T, error) {
	return first(t.query(tx, `scope = ? AND name = ?`, scope, name))
}

// List returns the documents of a scope.
func (t Table[T]) List(tx *Tx, scope string) ([]*T, error) {
	docs, _, err := t.query(tx, `scope = ? ORDER BY seq`, scope)
	return docs, err
}

// ListNamed returns the documents of a scope that have a name, by name. Its
// cost does not grow with the number that have none.
func (t Table[T]) ListNamed(tx *Tx, scope string) ([]*T, error) {
	docs, _, err := t.query(tx, named, scope)
	return docs, err
}

const named = `scope = ? AND name > '' ORDER BY name`

// All returns the documents of every scope. It suits only a table of one type.
func (t Table[T]) All(tx *Tx) ([]*T, error) {
	docs, _, err := t.query(tx, `true ORDER BY seq`)
	return docs, err
}

// Page is a part of a listing. Next is the token of the following part, or "".
type Page[T any] struct {
	Items []*T
	Next  string
}

// tokenPrefix ties a token to its listing: in another it would skip documents.
func (t Table[T]) tokenPrefix(scope string) string {
	return fmt.Sprintf("%08x-", crc32.ChecksumIEEE([]byte(t.Name+" "+scope)))
}

// Page returns up to size documents of a scope, from where token says ("" is
// the start). A token stays good while documents come and go.
func (t Table[T]) Page(tx *Tx, scope, token string, size int) (Page[T], error) {
	var after int64
	if token != "" {
		digits, ok := strings.CutPrefix(token, t.tokenPrefix(scope))
		var err error
		if after, err = strconv.ParseInt(digits, 10, 64); !ok || err != nil {
			return Page[T]{}, foreignToken(token)
		}
	}
	docs, seqs, err := t.query(tx, `scope = ? AND seq > ? ORDER BY seq LIMIT ?`, scope, after, size+1)
	if err != nil || len(docs) <= size {
		return Page[T]{Items: docs}, err
	}
	return Page[T]{Items: docs[:size], Next: t.tokenPrefix(scope) + strconv.FormatInt(seqs[size-1], 10)}, nil
}

// PageNamed is Page for the documents that have a name, by name.
func (t Table[T]) PageNamed(tx *Tx, scope, token string, size int) (Page[T], error) {
	prefix := t.tokenPrefix(scope + " by name")
	after, ok := strings.CutPrefix(token, prefix)
	if !ok && token != "" {
		return Page[T]{}, foreignToken(token)
	}
	docs, err := t.After(tx, scope, after, size+1)
	if err != nil || len(docs) <= size {
		return Page[T]{Items: docs}, err
	}
	return Page[T]{Items: docs[:size], Next: prefix + t.Key(docs[size-1]).Name}, nil
}

func foreignToken(token string) error {
	return fault.Invalid("nextToken", "%q is not a token from this listing; pass the last reply's token, or none", token)
}

func (t Table[T]) exec(tx *Tx, statement string, args ...any) error {
	if err := tx.exec(fmt.Sprintf(statement, t.Name), args...); err != nil {
		return fmt.Errorf("write %s: %w", t.Name, err)
	}
	return nil
}

func (t Table[T]) query(tx *Tx, where string, args ...any) (docs []*T, seqs []int64, err error) {
	// Scan takes a blob as it is, where it would copy a text.
	rows, err := tx.query(`SELECT seq, CAST(doc AS BLOB) FROM `+t.Name+` WHERE `+where, args...)
	if err != nil {
		return nil, nil, fmt.Errorf("read %s: %w", t.Name, err)
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	for rows.Next() {
		var seq int64
		var raw sql.RawBytes
		doc := new(T)
		if err := rows.Scan(&seq, &raw); err != nil {
			return nil, nil, err
		}
		if err := json.Unmarshal(raw, doc); err != nil {
			return nil, nil, fmt.Errorf("read %s row %d: %w", t.Name, seq, err)
		}
		docs, seqs = append(docs, doc), append(seqs, seq)
	}
	return docs, seqs, rows.Err()
}

func first[T any](docs []*T, _ []int64, err error) (*T, error) {
	if len(docs) == 0 {
		return nil, err
	}
	return docs[0], err
}
