package store

import "database/sql"

// prepare compiles a statement once for each connection. With the triggers that it fires, that costs more than to run it.
func (tx *Tx) prepare(text string) (*sql.Stmt, error) {
	if statement := tx.prepared[text]; statement != nil {
		return statement, nil
	}
	if kept, ok := tx.from.compiled.Load(text); ok {
		tx.prepared[text] = tx.tx.StmtContext(tx.ctx, kept.(*sql.Stmt))
		return tx.prepared[text], nil
	}
	statement, err := tx.tx.PrepareContext(tx.ctx, text) // the transaction's end closes it
	if err == nil {
		tx.prepared[text] = statement
	}
	return statement, err
}

func (tx *Tx) exec(text string, args ...any) error {
	tx.wrote = true
	statement, err := tx.prepare(text)
	if err == nil {
		_, err = statement.ExecContext(tx.ctx, args...)
	}
	return err
}

// query's rows must be closed before the same text is run again.
func (tx *Tx) query(text string, args ...any) (*sql.Rows, error) {
	statement, err := tx.prepare(text)
	if err != nil {
		return nil, err
	}
	return statement.QueryContext(tx.ctx, args...)
}

// number runs a query whose answer is one integer.
func number[N int | int64](tx *Tx, text string, args ...any) (n N, err error) {
	statement, err := tx.prepare(text)
	if err == nil {
		err = statement.QueryRowContext(tx.ctx, args...).Scan(&n)
	}
	return n, err
}
