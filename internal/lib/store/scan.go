package store

// After returns up to limit documents of a scope whose names follow the given one, by name.
func (t Table[T]) After(tx *Tx, scope, name string, limit int) ([]*T, error) {
	docs, _, err := t.query(tx, `scope = ? AND name > ? ORDER BY name LIMIT ?`, scope, name, limit)
	return docs, err
}

// Each visits every document of a table, holding only a few in memory at once.
func (t Table[T]) Each(tx *Tx, visit func(*T)) error {
	for after := int64(0); ; {
		docs, seqs, err := t.query(tx, `seq > ? ORDER BY seq LIMIT 256`, after)
		if err != nil || len(docs) == 0 {
			return err
		}
		for _, doc := range docs {
			visit(doc)
		}
		after = seqs[len(seqs)-1]
	}
}

// Count returns how many documents a scope has, without reading them.
func (t Table[T]) Count(tx *Tx, scope string) (int, error) {
	return number[int](tx, `SELECT count(*) FROM `+t.Name+` WHERE scope = ?`, scope)
}
