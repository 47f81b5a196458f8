// Package store keeps Muster's state in one SQLite file. A transaction that
// has returned is on disk.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the "sqlite" driver
)

// A released migration never changes: a new format is a new numbered file.
//
//go:embed migrations/*.sql
var migrations embed.FS

// ErrNewerFormat means that a later release of Muster wrote the file.
var ErrNewerFormat = errors.New("the state was written by a newer Muster")

const maxReaders = 4

// DB is an open store.
type DB struct {
	// SQLite takes one writer at a time. Having one connection makes writers queue
	// here in order, where they would otherwise poll for the file's lock.
	writer  *connections
	readers *connections
	// path is its file, in dir.
	path, dir string
	reserve   reserve
	logRoom   logRoom
}

// Open opens or creates the store at path and migrates it to this release's format.
func Open(ctx context.Context, path string) (*DB, error) {
	// SQLite would create the file readable by all, and it holds keys.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	db := &DB{path: path, dir: filepath.Dir(path)}
	if err := db.open(ctx, path); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, explainFull(err)), db.Close())
	}
	return db, nil
}

func (db *DB) open(ctx context.Context, path string) (err error) {
	if db.readers, err = connect(path, "mode=ro", maxReaders); err != nil {
		return err
	}
	// What undoes a single statement would otherwise spill to a temporary file. It has no part in recovery.
	const writing = "_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=temp_store(MEMORY)"
	if db.writer, err = connect(path, writing, 1); err != nil {
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	migrator, err := goose.NewProvider(goose.DialectSQLite3, db.writer.DB, files)
	if err != nil {
		return err
	}
	// The format is read before the writer connects, so that a refused file is untouched.
	stored, err := db.format(ctx)
	if err != nil {
		return err
	}
	sources := migrator.ListSources()
	if known := sources[len(sources)-1].Version; stored > known {
		return fmt.Errorf("%w (format %d; this one reads up to %d): upgrade Muster, or set MUSTER_HOME to another folder",
			ErrNewerFormat, stored, known)
	}
	_, err = migrator.Up(ctx)
	return err
}

// format returns the number of the last migration applied, or 0 for a new file.
func (db *DB) format(ctx context.Context) (int64, error) {
	var n int64
	err := db.readers.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = 'goose_db_version'`).Scan(&n)
	if err != nil || n == 0 {
		return 0, err
	}
	err = db.readers.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM goose_db_version`).Scan(&n)
	return n, err
}

// Close closes the store.
func (db *DB) Close() error {
	errs := []error{db.reserve.close()}
	for _, p := range []*connections{db.readers, db.writer} {
		if p != nil {
			errs = append(errs, p.Close())
		}
	}
	return errors.Join(append(errs, db.logRoom.close())...)
}

// Tx is a transaction. It is valid only inside the function that was given it,
// and that function must not begin another.
type Tx struct {
	ctx context.Context //nolint:containedctx // a Tx lives within one call
	tx  *sql.Tx
	// prepared has the statements that it has run, by their text.
	prepared map[string]*sql.Stmt
	from     *connections
	// writer is nil unless the transaction is a View. edgesAtStart is its commitEdges from before the View began.
	writer       *connections
	edgesAtStart uint64
	wrote        bool
}

// View runs fn on a consistent snapshot.
func (db *DB) View(ctx context.Context, fn func(*Tx) error) error {
	if db.writer == nil { // as in Peek
		return db.readers.transact(ctx, fn)
	}
	edges := db.writer.commitEdges.Load()
	return db.readers.transact(ctx, func(tx *Tx) error {
		tx.writer, tx.edgesAtStart = db.writer, edges
		return fn(tx)
	})
}

// moment names a state of a store. Views of one moment see the same.
type moment struct {
	writer *connections
	edges  uint64
}

// moment returns the one that a View sees, if that is certain: nothing has been committed since
// just before it began, and it has run a query, at which SQLite fixes what a transaction sees.
func (tx *Tx) moment() (at moment, certain bool) {
	if tx.writer == nil || len(tx.prepared) == 0 || tx.edgesAtStart%2 == 1 || tx.writer.commitEdges.Load() != tx.edgesAtStart {
		return moment{}, false
	}
	return moment{tx.writer, tx.edgesAtStart}, true
}

// Update runs fn alone among writers, and keeps its changes only if it returns nil.
// Under an Urgent context, fn runs again if the disk was full.
func (db *DB) Update(ctx context.Context, fn func(*Tx) error) error {
	return db.write(ctx, fn)
}

// Version stays the same for as long as nothing is written. A View that begins after it sees all that it counts.
func (db *DB) Version() uint64 {
	db.writer.committing.Lock()
	defer db.writer.committing.Unlock()
	return db.writer.version
}

// Read is View for a function with a result.
func Read[T any](ctx context.Context, db *DB, fn func(*Tx) (T, error)) (result T, err error) {
	err = db.View(ctx, func(tx *Tx) error { result, err = fn(tx); return err })
	return result, err
}

// Write is Update for a function with a result.
func Write[T any](ctx context.Context, db *DB, fn func(*Tx) (T, error)) (result T, err error) {
	err = db.Update(ctx, func(tx *Tx) error { result, err = fn(tx); return err })
	return result, err
}
