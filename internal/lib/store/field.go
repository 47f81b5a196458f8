package store

import "time"

// Field finds a table's documents by their value at a JSON path, such as
// "$.name". It needs a migration's index, or each call reads the whole scope.
type Field[T any] struct {
	Table Table[T]
	// Path is a constant: it is spelt out in the SQL, so that SQLite can match it to the index.
	Path string
}

func (f Field[T]) value() string { return `doc ->> '` + f.Path + `'` }
func (f Field[T]) day() string   { return `julianday(` + f.value() + `)` }

// Newest returns up to limit of a scope's documents that have a value, after
// skipping some. The last to be first put comes first.
func (f Field[T]) Newest(tx *Tx, scope, value string, skip, limit int) ([]*T, error) {
	docs, _, err := f.Table.query(tx, `scope = ? AND `+f.value()+` = ? ORDER BY seq DESC LIMIT ? OFFSET ?`, scope, value, limit, skip)
	return docs, err
}

// Count returns how many of a scope's documents have a value, but stops at most.
func (f Field[T]) Count(tx *Tx, scope, value string, most int) (int, error) {
	return number[int](tx,
		`SELECT count(*) FROM (SELECT 1 FROM `+f.Table.Name+` WHERE scope = ? AND `+f.value()+` = ? LIMIT ?)`, scope, value, most)
}

// UnnamedSince returns up to limit of a scope's documents that have no name, and
// in the field a time that is not before the given one. The latest comes first.
func (f Field[T]) UnnamedSince(tx *Tx, scope string, since time.Time, limit int) ([]*T, error) {
	docs, _, err := f.Table.query(tx, `scope = ? AND name IS NULL AND `+f.day()+` >= julianday(?) ORDER BY `+f.day()+` DESC LIMIT ?`,
		scope, since.UTC().Format(time.RFC3339Nano), limit)
	return docs, err
}

// TrimUnnamed removes the documents of a scope that have a time in the field and
// no name, but for the keep of them with the latest times.
func (f Field[T]) TrimUnnamed(tx *Tx, scope string, keep int) error {
	// Without a bound on the day, SQLite would choose the index of names, and sort.
	return f.Table.exec(tx, `DELETE FROM %[1]s WHERE seq IN (SELECT seq FROM %[1]s WHERE scope = ? AND name IS NULL AND `+f.day()+` > 0
		ORDER BY `+f.day()+` DESC, seq DESC LIMIT -1 OFFSET ?)`, scope, keep)
}
