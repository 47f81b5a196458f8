package backup

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/internal/slurm"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(content)
		return err
	}))
	return files
}

// installation returns the service of a state folder that has a store and the given files.
func installation(t *testing.T, files map[string]string) *Service {
	dir := statedir.Dir(t.TempDir())
	put(t, string(dir), files)
	check(t, os.MkdirAll(dir.ObjectsDir(), 0o700))
	db, err := store.Open(t.Context(), dir.StorePath())
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	return &Service{StateDir: dir, Cache: filepath.Join(string(dir), "cache"), DB: db, Clusters: cluster.NewService(cluster.Options{DB: db})}
}

func backupOf(t *testing.T, s *Service) []byte {
	var archive bytes.Buffer
	check(t, s.Write(t.Context(), &archive))
	return archive.Bytes()
}

func restoreInto(t *testing.T, dir string, archive []byte) (Outcome, error) {
	name := filepath.Join(t.TempDir(), "backup.zip")
	check(t, os.WriteFile(name, archive, 0o600))
	a, err := Open(t.Context(), name)
	if err != nil {
		return Outcome{}, err
	}
	defer func() { check(t, a.Close()) }()
	return a.Restore(t.Context(), statedir.Dir(dir), filepath.Join(dir, "cache"), true)
}

func TestAllButTheHostsOwnFilesComeBack(t *testing.T) {
	want := map[string]string{"key.json": "key", "kubernetes.json": "place", "objects/a": "object", "some/later/feature": "its file"}
	s := installation(t, want)
	elsewhere := t.TempDir()
	put(t, elsewhere, map[string]string{"muster.yaml": "settings"})
	check(t, os.Symlink(filepath.Join(elsewhere, "muster.yaml"), filepath.Join(string(s.StateDir), "muster.yaml")))
	put(t, string(s.StateDir), map[string]string{"local/muster": "binary", "server.log": "log", "cache/image": "image"})

	dir := t.TempDir()
	put(t, dir, map[string]string{"key.json": "old key", "state.db-wal": "old writes", "local/volumes/home": "work"})
	outcome, err := restoreInto(t, dir, backupOf(t, s))
	displaced := outcome.Displaced
	check(t, err)
	if got := contents(t, displaced); !maps.Equal(got, map[string]string{"key.json": "old key", "state.db-wal": "old writes"}) {
		t.Errorf("displaced %q", got)
	}
	check(t, os.RemoveAll(displaced))
	got := contents(t, dir)
	if !strings.HasPrefix(got["state.db"], "SQLite format 3") {
		t.Error("there is no store")
	}
	maps.DeleteFunc(got, func(name, _ string) bool { return strings.HasPrefix(name, "state.db") })
	if want["muster.yaml"], want["local/volumes/home"] = "settings", "work"; !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// meddler calls a function before its first write.
type meddler struct {
	bytes.Buffer
	meddle func()
}

func (m *meddler) Write(p []byte) (int, error) {
	if m.Len() == 0 {
		m.meddle()
	}
	return m.Buffer.Write(p)
}

func TestAnObjectDeletedDuringABackupIsInIt(t *testing.T) {
	// The first is more than the writer buffers, so that the second is deleted before its turn.
	s := installation(t, map[string]string{"objects/a": string(ids.Bytes(1 << 20)), "objects/b": "object"})
	archive := &meddler{meddle: func() { check(t, os.Remove(filepath.Join(s.StateDir.ObjectsDir(), "b"))) }}
	check(t, s.Write(t.Context(), archive))
	dir := t.TempDir()
	_, err := restoreInto(t, dir, archive.Bytes())
	if check(t, err); contents(t, dir)["objects/b"] != "object" {
		t.Error("the object is missing")
	}
}

func TestBadArchivesChangeNothing(t *testing.T) {
	s := installation(t, map[string]string{"key.json": "key"})
	sound := backupOf(t, s)
	unpacked := t.TempDir()
	_, err := restoreInto(t, unpacked, sound)
	check(t, err)
	soundStore := contents(t, unpacked)["state.db"]

	add := func(w *writer, name string, mode fs.FileMode, content string) {
		check(t, w.add(name, mode, time.Now(), func(to io.Writer) error { _, err := io.WriteString(to, content); return err }))
	}
	made := func(storeContent string, edit func(*writer)) []byte {
		var archive bytes.Buffer
		w := newWriter(&archive, "v9")
		add(w, "home/state.db", 0o600, storeContent)
		edit(w)
		check(t, w.finish())
		return archive.Bytes()
	}
	with := func(name string, mode fs.FileMode) []byte {
		return made(soundStore, func(w *writer) { add(w, name, mode, "x") })
	}
	flipped := bytes.Clone(sound)
	flipped[200] ^= 1
	db, err := sql.Open("sqlite", filepath.Join(unpacked, "state.db"))
	check(t, err)
	_, err = db.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)`)
	check(t, errors.Join(err, db.Close()))

	const foreign = "which Muster does not write"
	for name, c := range map[string]struct {
		archive []byte
		want    string
	}{
		"empty":               {nil, "cut short"},
		"cut short":           {sound[:len(sound)-30], "cut short"},
		"a flipped bit":       {flipped, `is damaged or is no Muster backup: "home/state.db"`},
		"a wrong digest":      {made(soundStore, func(w *writer) { w.Digests["home/state.db"] = "00" }), "not what was written"},
		"a missing entry":     {made(soundStore, func(w *writer) { w.Digests["home/key.json"] = "00" }), `lacks "home/key.json"`},
		"a missing cluster":   {made(soundStore, func(w *writer) { w.Clusters = []Cluster{{ID: "pcs_a"}} }), `lacks "slurm/pcs_a/state.tar"`},
		"a newer format":      {made(soundStore, func(w *writer) { w.Format++ }), `newer Muster ("v9")`},
		"a newer store":       {made(contents(t, unpacked)["state.db"], func(*writer) {}), `newer Muster ("v9")`},
		"no store":            {made("some text that is long enough to be taken for a header", func(*writer) {}), "store cannot be used"},
		"a path upwards":      {with("home/../../x", 0o600), foreign},
		"an absolute path":    {with("/home/x", 0o600), foreign},
		"a link":              {with("home/x", fs.ModeSymlink|0o777), foreign},
		"the provider's file": {with("home/local/muster", 0o700), foreign},
		"the store's log":     {with("home/state.db-wal", 0o600), foreign},
		"an entry twice":      {with("home/state.db", 0o600), foreign},
		"a stray cluster":     {with("slurm/pcs_a/state.tar", 0o600), foreign},
	} {
		parent, before := t.TempDir(), map[string]string{"home/state.db": "old", "home/key.json": "old"}
		put(t, parent, before)
		if _, err := restoreInto(t, filepath.Join(parent, "home"), c.archive); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		if after := contents(t, parent); !maps.Equal(after, before) {
			t.Errorf("%s: left %q", name, after)
		}
	}
}

func TestARestoreThatWasCutShortIsKnownUntilItIsDoneAgain(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, map[string]string{"backup-work/unfinished": ""})
	if CheckWhole(statedir.Dir(dir)) == nil {
		t.Error("the folder passes for whole")
	}
	_, err := restoreInto(t, dir, backupOf(t, installation(t, nil)))
	check(t, errors.Join(err, CheckWhole(statedir.Dir(dir))))
}

func TestWhatTheBackupLacksIsDisplacedToo(t *testing.T) {
	dir, today := t.TempDir(), map[string]string{"objects/a": "object", "muster.yaml": "settings"}
	put(t, dir, today)
	put(t, dir, map[string]string{"cache/image": "image"})
	outcome, err := restoreInto(t, dir, backupOf(t, installation(t, nil)))
	if check(t, err); outcome.Displaced == "" || !maps.Equal(contents(t, outcome.Displaced), today) {
		t.Errorf("the folder has %q", slices.Sorted(maps.Keys(contents(t, dir))))
	}
}

func TestRevokedKeysStayRevoked(t *testing.T) {
	ctx, s := t.Context(), installation(t, map[string]string{"key.json": `{"accessKeyId": "leaked"}`})
	keyring, err := access.Open(ctx, s.DB, "", "")
	check(t, err)
	add := func(name string) { _, err := keyring.Add(ctx, name, false); check(t, err) }
	add("ci")
	add("leaver")
	archive := backupOf(t, s)
	add("joiner")
	check(t, keyring.Revoke(ctx, "leaver"))
	replaced := t.TempDir()
	check(t, s.DB.CopyTo(ctx, statedir.Dir(replaced).StorePath(), func() error { return nil }))
	put(t, replaced, map[string]string{"key.json": `{"accessKeyId": "new"}`})
	damaged := t.TempDir()
	put(t, damaged, map[string]string{"state.db": "damaged"})

	for dir, want := range map[string]string{
		replaced:    "{[operator ci joiner] [] [operator leaver]} new ci joiner",
		damaged:     "{[] [ci leaver] [operator]}  ci leaver",
		t.TempDir(): "{[] [operator ci leaver] []} leaked ci leaver",
	} {
		outcome, err := restoreInto(t, dir, archive)
		check(t, err)
		first, _ := statedir.Dir(dir).Key() // there may be none
		stored, err := store.Peek(ctx, statedir.Dir(dir).StorePath(), access.Stored)
		check(t, err)
		got := fmt.Sprint(outcome.Keys, " ", first.ID)
		for _, key := range stored {
			got += " " + key.Name
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// fakeController runs every program as a function of its command line.
type fakeController struct {
	slurm.PipedMachine
	run func(command string, stdout io.Writer) error
}

func (c fakeController) Run(_ context.Context, args []string, stdout, _ io.Writer) (int, error) {
	return 0, c.run(strings.Join(args, " "), stdout)
}

func TestAClusterThatFailsIsListedAndTheRestIsWritten(t *testing.T) {
	ctx, s := t.Context(), installation(t, nil)
	clusters := store.Table[cluster.Cluster]{Name: "clusters", Key: func(c *cluster.Cluster) store.Key { return store.Key{ID: c.ID, Scope: c.Region, Name: c.Name} }}
	instances := store.Table[cluster.Instance]{Name: "instances", Key: func(i *cluster.Instance) store.Key { return store.Key{ID: i.ID, Scope: i.ClusterID, Name: i.Hostname} }}
	for _, name := range []string{"cut", "deleted", "sound"} {
		c := &cluster.Cluster{}
		c.ID, c.Name, c.Region = "pcs_"+name, name, "us-east-1"
		c.Applied = &c.Spec
		controller := &cluster.Instance{ID: name, ClusterID: c.ID, Hostname: slurm.ControllerHost, Role: link.Controller, State: cluster.Running}
		check(t, s.DB.Update(ctx, func(tx *store.Tx) error { return errors.Join(clusters.Put(tx, c), instances.Put(tx, controller)) }))
	}
	s.Machine = func(name string) slurm.PipedMachine {
		return fakeController{run: func(command string, stdout io.Writer) error {
			if name == "deleted" {
				return errors.Join(link.ErrCut, s.DB.Update(ctx, func(tx *store.Tx) error { return clusters.Delete(tx, "pcs_deleted") }))
			}
			_, err := io.WriteString(stdout, "state")
			if name == "cut" && strings.Contains(command, "mariadb-dump") {
				return link.ErrCut
			}
			return err
		}}
	}
	folder := t.TempDir()
	put(t, folder, map[string]string{"muster.zip": "earlier"})
	saved, err := Save(ctx, filepath.Join(folder, "muster.zip"), func(to io.Writer) error { return s.Write(ctx, to) })
	check(t, err)
	if len(saved.Clusters) != 1 || len(saved.Missing) != 2 || saved.Missing[0].Name != "cut" || !strings.Contains(saved.Missing[1].Reason, "deleted") {
		t.Errorf("saved %+v", saved)
	}
	files, dir := contents(t, folder), t.TempDir()
	if files["muster.zip"] != "earlier" {
		t.Error("the earlier backup was replaced")
	}
	_, err = restoreInto(t, dir, []byte(files["muster.zip.incomplete"]))
	check(t, err)
	if got := contents(t, pendingDir(statedir.Dir(dir))); !maps.Equal(got, map[string]string{"pcs_sound/state.tar": "state", "pcs_sound/accounting.sql": "state"}) {
		t.Errorf("controllers are to get %q", got)
	}
}
