package store

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Condition is what kind of file is at a store's path.
type Condition int

// The conditions.
const (
	// Missing and Empty would both be opened as a new store.
	Missing Condition = iota
	Empty
	// Damaged is not a database that SQLite can read.
	Damaged
	// Foreign is another program's database.
	Foreign
	// Mismatched is older than the write-ahead log beside it, which SQLite would apply all the same.
	Mismatched
	Sound
)

// Inspection is what a store holds, as far as can be told without changing it.
type Inspection struct {
	Condition Condition
	// Generation is zero in a format that has none.
	Generation Generation
}

// Inspect looks at a store that is not open.
func Inspect(ctx context.Context, path string) (Inspection, error) {
	// SQLite would delete the write-ahead log of an empty file, so it is not asked about one.
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Inspection{Condition: Missing}, nil
	case err != nil:
		return Inspection{}, err
	case info.Size() == 0:
		return Inspection{Condition: Empty}, nil
	}
	found, err := Peek(ctx, path, inspect)
	if isDamage(err) {
		return Inspection{Condition: Damaged}, nil
	} else if err != nil || found.Condition != Sound {
		return found, explainFull(err)
	}
	fits, err := fitsItsLog(ctx, path, found.Generation)
	if !fits {
		found.Condition = Mismatched
	}
	return found, err
}

func inspect(tx *Tx) (found Inspection, err error) {
	var tables, formats, generations int
	err = tx.tx.QueryRowContext(tx.ctx, `SELECT count(*), count(*) FILTER (WHERE name = 'goose_db_version'),
		count(*) FILTER (WHERE name = 'generation') FROM sqlite_schema`).Scan(&tables, &formats, &generations)
	switch {
	case err != nil:
	case tables == 0:
		found.Condition = Empty
	case formats == 0:
		found.Condition = Foreign
	case generations == 0:
		found.Condition = Sound
	default:
		found.Condition = Sound
		row := tx.tx.QueryRowContext(tx.ctx, `SELECT lineage, number FROM generation`)
		err = row.Scan(&found.Generation.Lineage, &found.Generation.Number)
	}
	return found, err
}

func isDamage(err error) bool {
	const primaryCode = 0xff // the rest of a code is detail
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && (e.Code()&primaryCode == sqlite3.SQLITE_CORRUPT || e.Code()&primaryCode == sqlite3.SQLITE_NOTADB)
}

// fitsItsLog finds an older file that was put back beside the log that a crash left.
// Together they show the latest generation, but lack the transactions between the two.
func fitsItsLog(ctx context.Context, path string, together Generation) (bool, error) {
	logged, err := loggedTransactions(path + "-wal")
	if err != nil || logged == 0 || logged >= together.Number {
		return true, err
	}
	alone, err := peek(ctx, path, "immutable=1", inspect) // this leaves the log out
	if isDamage(err) {                                    // as it may be while a checkpoint is half done
		return true, nil
	}
	return alone.Generation.Number+logged >= together.Number, err
}

// loggedTransactions counts the commits in a write-ahead log, whose layout is in
// section 4.1 of SQLite's "Database File Format". It may count one that was cut short.
func loggedTransactions(path string) (int64, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	var header struct {
		Magic, Version, PageSize, Checkpoints uint32
		Salt, Checksum                        [8]byte
	}
	var frame struct {
		Page, PagesAfterCommit uint32
		Salt, Checksum         [8]byte
	}
	var commits int64
	log := bufio.NewReader(file)
	err = binary.Read(log, binary.BigEndian, &header)
	for err == nil {
		err = binary.Read(log, binary.BigEndian, &frame)
		if err != nil || frame.Salt != header.Salt { // the rest is from before the last checkpoint
			break
		}
		if frame.PagesAfterCommit > 0 {
			commits++
		}
		_, err = log.Discard(int(header.PageSize))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return commits, err
}
