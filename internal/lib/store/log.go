package store

import (
	"database/sql"
	"errors"
	"fmt"
)

// Log is a list of records that drops its oldest to stay within a size. A
// position in it is the count of bytes that were appended before that point.
type Log struct {
	Name     string
	MaxBytes int64
}

// Append adds records, none of which may be empty.
func (l Log) Append(tx *Tx, records ...[]byte) error {
	if len(records) == 0 {
		return nil
	}
	end, err := l.Tail(tx, 0)
	if err != nil {
		return err
	}
	for _, record := range records {
		end += int64(len(record))
		if err := l.exec(tx, `INSERT INTO log_records (log, position, record) VALUES (?, ?, ?)`, end, record); err != nil {
			return err
		}
	}
	return l.exec(tx, `DELETE FROM log_records WHERE log = ? AND position <= ?`, end-l.MaxBytes)
}

// Delete removes every record.
func (l Log) Delete(tx *Tx) error { return l.exec(tx, `DELETE FROM log_records WHERE log = ?`) }

// Tail returns the position before the last count records, or 0 if there are no more than that.
func (l Log) Tail(tx *Tx, count int) (position int64, err error) {
	position, err = number[int64](tx,
		`SELECT position FROM log_records WHERE log = ? ORDER BY position DESC LIMIT 1 OFFSET ?`, l.Name, count)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return position, err
}

// LogPage is a part of a Log.
type LogPage struct {
	Records [][]byte
	// Next is the position of what follows, and More says whether that is there already.
	Next int64
	More bool
	// Dropped says that records between the position asked for and these are no longer kept.
	Dropped bool
}

// Read returns about limit bytes of records from a position.
func (l Log) Read(tx *Tx, from, limit int64) (page LogPage, err error) {
	rows, err := tx.query(`SELECT position, record FROM log_records WHERE log = ? AND position > ? ORDER BY position`, l.Name, from)
	if err != nil {
		return page, fmt.Errorf("read the log %s: %w", l.Name, err)
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	for page.Next = from; rows.Next(); {
		if limit <= 0 {
			page.More = true
			break
		}
		var record []byte
		last := page.Next
		if err := rows.Scan(&page.Next, &record); err != nil {
			return page, err
		}
		page.Dropped = page.Dropped || page.Next-int64(len(record)) > last
		page.Records, limit = append(page.Records, record), limit-int64(len(record))
	}
	return page, rows.Err()
}

func (l Log) exec(tx *Tx, statement string, args ...any) error {
	if err := tx.exec(statement, append([]any{l.Name}, args...)...); err != nil {
		return fmt.Errorf("write the log %s: %w", l.Name, err)
	}
	return nil
}
