package store

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// CopyTo makes a new file of the store as it is at one moment. At that moment it
// calls during, which may read the store but not write. Writers wait for that call alone.
func (db *DB) CopyTo(ctx context.Context, path string, during func() error) error {
	conn, err := db.readers.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	reading, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = reading.Rollback() }()
	err = db.Update(ctx, func(*Tx) error {
		// A transaction's first read fixes what it sees.
		if err := reading.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema`).Scan(new(int)); err != nil {
			return err
		}
		return during()
	})
	if err != nil {
		return err
	}
	return explainFull(conn.Raw(func(driverConn any) error {
		source := driverConn.(interface {
			NewBackup(string) (*sqlite.Backup, error)
		})
		copying, err := source.NewBackup((&url.URL{Scheme: "file", OmitHost: true, Path: path}).String())
		if err != nil {
			return err
		}
		_, err = copying.Step(-1)
		return errors.Join(err, copying.Finish())
	}))
}

// explainFull makes SQLite's errors for a full disk match the system's own.
func explainFull(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok && (e.Code() == sqlite3.SQLITE_FULL || e.Code() == sqlite3.SQLITE_IOERR_SHMSIZE) {
		return fmt.Errorf("%w: %w", syscall.ENOSPC, err)
	}
	return err
}
