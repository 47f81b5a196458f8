package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// Memo spares a listing that is read again and again from decoding the documents
// that have not changed. It reads every one's text again unless nothing at all
// has been committed since, so it is never out of date. It serves one table.
//
// Every pass of a cluster's loops lists its live instances. For 2,048 of them, that takes
// about a quarter of the time with a Memo; see BenchmarkLiveInstances in package cluster.
type Memo[T any] struct {
	// AlikeFrom may name a member from which on many documents have the same text, which is then decoded once.
	AlikeFrom string
	// scopes has each scope's last listing, as a *listing[T] that is never changed.
	scopes sync.Map
}

type listing[T any] struct {
	// at is zero if it is not certain which moment the listing is of.
	at    moment
	docs  []*decoded[T]
	bySeq map[int64]*decoded[T]
}

// values returns the documents' values, in order, in a slice of the caller's own.
func (l *listing[T]) values() []*T {
	values := make([]*T, len(l.docs))
	for i, doc := range l.docs {
		values[i] = &doc.value
	}
	return values
}

type decoded[T any] struct {
	seq   int64
	text  string
	value T
}

// ListNamed is the table's, but every caller shares its values, so none may change them. The slice is the caller's own.
func (m *Memo[T]) ListNamed(tx *Tx, t Table[T], scope string) ([]*T, error) {
	last := new(listing[T])
	if stored, found := m.scopes.Load(scope); found {
		last = stored.(*listing[T])
	}
	if at, certain := tx.moment(); certain && at == last.at {
		return last.values(), nil
	}

	listed, fresh, err := readNamed(tx, t, scope, last.bySeq)
	if err == nil {
		err = m.decode(fresh)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", t.Name, err)
	}
	if len(listed) == 0 {
		m.Forget(scope)
		return nil, nil
	}
	next := &listing[T]{docs: listed, bySeq: last.bySeq}
	next.at, _ = tx.moment()
	if len(fresh) > 0 || len(listed) != len(last.docs) {
		next.bySeq = make(map[int64]*decoded[T], len(listed))
		for _, doc := range listed {
			next.bySeq[doc.seq] = doc
		}
	}
	m.scopes.Store(scope, next)
	return next.values(), nil
}

// readNamed takes from last what has not changed. The rest are also in fresh, and have yet to be decoded.
func readNamed[T any](tx *Tx, t Table[T], scope string, last map[int64]*decoded[T]) (listed, fresh []*decoded[T], err error) {
	rows, err := tx.query(`SELECT seq, doc FROM `+t.Name+` WHERE `+named, scope)
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	listed = make([]*decoded[T], 0, len(last))
	var seq int64
	var text string
	for rows.Next() {
		if err := rows.Scan(&seq, &text); err != nil {
			return nil, nil, err
		}
		doc := last[seq]
		if doc == nil || doc.text != text {
			doc = &decoded[T]{seq: seq, text: text}
			fresh = append(fresh, doc)
		}
		listed = append(listed, doc)
	}
	return listed, fresh, rows.Err()
}

func (m *Memo[T]) decode(docs []*decoded[T]) error {
	cut, tails := `,"`+m.AlikeFrom+`":`, map[string]*T{}
	var object []byte // Unmarshal keeps none of it
	for _, doc := range docs {
		// The parts are whole objects only if the cut is at the top level.
		if at := strings.Index(doc.text, cut); at >= 0 {
			head, tail := doc.text[:at], doc.text[at+1:]
			if tails[tail] == nil {
				if alike := new(T); json.Unmarshal([]byte("{"+tail), alike) == nil {
					tails[tail] = alike
				}
			}
			if alike := tails[tail]; alike != nil {
				object = append(append(object[:0], head...), '}')
				doc.value = *alike
				if json.Unmarshal(object, &doc.value) == nil {
					continue
				}
			}
		}
		doc.value = *new(T)
		if err := json.Unmarshal([]byte(doc.text), &doc.value); err != nil {
			return fmt.Errorf("row %d: %w", doc.seq, err)
		}
	}
	return nil
}

// Forget frees what is kept of a scope.
func (m *Memo[T]) Forget(scope string) { m.scopes.Delete(scope) }
