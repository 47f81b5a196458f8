package store

import (
	"encoding/json"
	"math"
	"time"
)

// Period is how a document of a History is found.
type Period struct {
	// ID is unique in the table. Name need not be.
	ID, Scope, Name string
	// To is zero while the period is open.
	From, To time.Time
}

// History stores values that each cover a period of time, as Table does. The
// cost of reading a recent period does not grow with what ended before it.
type History[T any] struct {
	Name   string
	Period func(*T) Period
}

// stillOpen is the end of a period that has none yet.
const stillOpen int64 = math.MaxInt64

func (h History[T]) table() Table[T] { return Table[T]{Name: h.Name} }

func (h History[T]) list(tx *Tx, where string, args ...any) ([]*T, error) {
	docs, _, err := h.table().query(tx, where, args...)
	return docs, err
}

// Put adds or replaces the document with v's id.
func (h History[T]) Put(tx *Tx, v *T) error {
	doc, err := json.Marshal(v)
	if err != nil {
		return err
	}
	period, ended := h.Period(v), stillOpen
	if !period.To.IsZero() {
		ended = period.To.Unix()
	}
	return h.table().exec(tx, `INSERT INTO %s (id, scope, name, began, ended, doc) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET began = excluded.began, ended = excluded.ended, doc = excluded.doc`,
		period.ID, period.Scope, period.Name, period.From.Unix(), ended, string(doc))
}

// Get returns the document with an id, or nil.
func (h History[T]) Get(tx *Tx, id string) (*T, error) { return h.table().Get(tx, id) }

// During returns a scope's documents that touch the seconds from one time to another, in order of their ends.
func (h History[T]) During(tx *Tx, scope string, from, to time.Time) ([]*T, error) {
	return h.list(tx, `scope = ? AND ended >= ? AND began <= ? ORDER BY ended`, scope, from.Unix(), to.Unix())
}

// Ending returns a scope's documents that began by one second, and ended from a
// second up to but not in another. If that is zero, the open ones are included.
func (h History[T]) Ending(tx *Tx, scope string, beganBy, from, before time.Time) ([]*T, error) {
	last := stillOpen
	if !before.IsZero() {
		last = before.Unix() - 1
	}
	return h.list(tx, `scope = ? AND ended BETWEEN ? AND ? AND began <= ? ORDER BY ended`, scope, from.Unix(), last, beganBy.Unix())
}

// NthEndBefore counts back n of a scope's documents that ended before a second,
// and returns the second of that one's end. It is zero if there are fewer.
func (h History[T]) NthEndBefore(tx *Tx, scope string, before time.Time, n int) (time.Time, error) {
	docs, err := h.list(tx, `scope = ? AND ended < ? ORDER BY ended DESC LIMIT 1 OFFSET ?`, scope, before.Unix(), n-1)
	if len(docs) == 0 {
		return time.Time{}, err
	}
	return h.Period(docs[0]).To.Truncate(time.Second), err
}

// NamedDuring is During for the documents of one name.
func (h History[T]) NamedDuring(tx *Tx, scope, name string, from, to time.Time) ([]*T, error) {
	return h.list(tx, `scope = ? AND name = ? AND ended >= ? AND began <= ? ORDER BY ended`, scope, name, from.Unix(), to.Unix())
}

// Open returns a scope's documents that have no end yet.
func (h History[T]) Open(tx *Tx, scope string) ([]*T, error) {
	return h.list(tx, `scope = ? AND ended = ?`, scope, stillOpen)
}

// DeleteBefore removes a scope's documents that ended before a time.
func (h History[T]) DeleteBefore(tx *Tx, scope string, t time.Time) error {
	return h.table().exec(tx, `DELETE FROM %s WHERE scope = ? AND ended < ?`, scope, t.Unix())
}
