package store

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

type doc struct{ ID, Scope, Name string }

var docs = Table[doc]{Name: "records", Key: func(d *doc) Key { return Key(*d) }}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openAt(t *testing.T, path string) *DB {
	t.Helper()
	db, err := Open(t.Context(), path)
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// storePath has the characters that mean something in SQLite's URIs.
func storePath(t *testing.T) string { return filepath.Join(t.TempDir(), "a b?c#d%20.db") }

func put(t *testing.T, db *DB, all ...doc) error {
	return db.Update(t.Context(), func(tx *Tx) (err error) {
		for _, d := range all {
			err = errors.Join(err, docs.Put(tx, &d))
		}
		return err
	})
}

func page(t *testing.T, db *DB, scope, token string, size int) (ids, next string, err error) {
	found, err := Read(t.Context(), db, func(tx *Tx) (Page[doc], error) { return docs.Page(tx, scope, token, size) })
	for _, d := range found.Items {
		ids += d.ID
	}
	return ids, found.Next, err
}

func TestOnlyWholeTransactionsAreKept(t *testing.T) {
	path := storePath(t)
	db := openAt(t, path)
	const scope = "'; DROP TABLE records; --"
	check(t, put(t, db, doc{"a", scope, "taken"}, doc{"b", scope, ""}, doc{"c", scope, ""}, doc{"d", "other", "taken"}))
	if put(t, db, doc{"e", scope, "free"}, doc{"f", scope, "taken"}) == nil {
		t.Error("one scope has a name twice")
	}
	if db.View(t.Context(), func(tx *Tx) error { return docs.Delete(tx, "a") }) == nil {
		t.Error("a reader can write")
	}
	check(t, db.Close())

	if ids, _, err := page(t, openAt(t, path), scope, "", 10); ids != "abc" {
		t.Errorf("got %q, %v; want abc", ids, err)
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if info, err := os.Stat(path + suffix); err != nil || info.Mode() != 0o600 {
			t.Errorf("the file%s is not private: %v, %v", suffix, info, err)
		}
	}
}

func TestFileThatCannotBeReadIsRefusedUntouched(t *testing.T) {
	newer, foreign := storePath(t), storePath(t)
	db := openAt(t, newer)
	_, err := db.writer.ExecContext(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)`)
	check(t, err)
	// A copy taken now is what a crash leaves: the new format is in the log alone.
	crashed := storePath(t)
	check(t, os.CopyFS(filepath.Dir(crashed), os.DirFS(filepath.Dir(newer))))
	check(t, errors.Join(db.Close(), os.WriteFile(foreign, bytes.Repeat([]byte("notes\n"), 1000), 0o600)))

	for path, want := range map[string]string{newer: "newer Muster (format 9999", crashed: "newer Muster (format 9999", foreign: "not a database"} {
		content := func() []byte {
			main, err := os.ReadFile(path)
			check(t, err)
			log, _ := os.ReadFile(path + "-wal") // there may be none
			return append(main, log...)
		}
		before := content()
		if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), want) || !bytes.Equal(content(), before) {
			t.Errorf("got %v, want %q; untouched: %v", err, want, bytes.Equal(content(), before))
		}
	}
}

func TestPagesNeitherSkipNorRepeat(t *testing.T) {
	db := openAt(t, storePath(t))
	check(t, put(t, db, doc{ID: "e"}, doc{ID: "d"}, doc{ID: "x", Scope: "other"}, doc{ID: "c"}, doc{ID: "b"}))
	first, token, err := page(t, db, "", "", 2)
	check(t, err)
	// Between the pages one document goes, one changes and one comes.
	check(t, db.Update(t.Context(), func(tx *Tx) error { return docs.Delete(tx, "d") }))
	check(t, put(t, db, doc{ID: "e", Name: "changed"}, doc{ID: "a"}))
	if second, next, err := page(t, db, "", token, 3); first != "ed" || second != "cba" || next != "" {
		t.Errorf("got the pages %q and %q, then %q, %v", first, second, next, err)
	}

	for scope, token := range map[string]string{"other": token, "": token + "x"} {
		if _, _, err := page(t, db, scope, token, 2); !fault.Is(err, fault.KindInvalid) {
			t.Errorf("the token %q in the scope %q: got %v", token, scope, err)
		}
	}
}

func TestVersionChangesOnlyWithAWrite(t *testing.T) {
	db := openAt(t, storePath(t))
	for _, id := range []string{"a", "b"} { // the second time with statements that are kept
		before := db.Version()
		check(t, db.Update(t.Context(), func(tx *Tx) error { return errorOf(docs.Get(tx, id)) }))
		if db.Version() != before {
			t.Error("a transaction that only read changed the version")
		}
		check(t, put(t, db, doc{id, "scope", id}))
		if db.Version() == before {
			t.Error("a write left the version as it was")
		}
	}
}

func TestAWriteThatIsCancelledKeepsNothingAndSaysWhy(t *testing.T) {
	db := openAt(t, storePath(t))
	for name, goOn := range map[string]func(*Tx) error{
		"before its commit": func(*Tx) error { return nil },
		"between statements": func(tx *Tx) (err error) {
			for err == nil { // The rollback comes from another goroutine.
				err = docs.Put(tx, &doc{ID: "b"})
			}
			return err
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		err := db.Update(ctx, func(tx *Tx) error {
			check(t, docs.Put(tx, &doc{ID: "a"}))
			cancel()
			return goOn(tx)
		})
		kept, _, readErr := page(t, db, "", "", 10)
		if !errors.Is(err, context.Canceled) || kept != "" || readErr != nil {
			t.Errorf("cancelled %s, it returned %v and kept %q (%v)", name, err, kept, readErr)
		}
	}
}
