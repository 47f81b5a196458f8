package guard_test

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/server/guard"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// installation is a state folder, and the provider of its instances.
type installation struct {
	t     *testing.T
	dir   statedir.Dir
	cloud *memory.Provider
}

func newInstallation(t *testing.T) installation {
	return installation{t, statedir.Dir(t.TempDir()), memory.New(memory.Options{})}
}

func (in installation) must(err error) {
	in.t.Helper()
	if err != nil {
		in.t.Fatal(err)
	}
}

func (in installation) providers() map[string]provider.ClusterProvider {
	return map[string]provider.ClusterProvider{"memory": in.cloud}
}

// start does what a server does.
func (in installation) start(g guard.Guard) (*store.DB, error) {
	g.StateDir = in.dir
	if err := g.CheckFolder(in.t.Context()); err != nil {
		return nil, err
	}
	db := apitest.Call(store.Open(in.t.Context(), in.dir.StorePath())).OK(in.t)
	in.t.Cleanup(func() { _ = db.Close() })
	if err := g.CheckInstances(in.t.Context(), db, in.providers()); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func (in installation) mustStart(g guard.Guard) *store.DB {
	in.t.Helper()
	db, err := in.start(g)
	in.must(err)
	return db
}

func (in installation) wantRefusal(words ...string) {
	in.t.Helper()
	_, err := in.start(guard.Guard{})
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			in.t.Fatalf("the start gave %v, want a refusal with %q", err, word)
		}
	}
}

var notes = store.Table[string]{Name: "records", Key: func(note *string) store.Key { return store.Key{ID: *note} }}

func (in installation) write(db *store.DB, transactions int) {
	for i := range transactions {
		in.must(db.Update(in.t.Context(), func(tx *store.Tx) error { return notes.Put(tx, new(fmt.Sprint(i))) }))
	}
}

// crashed returns what a kill -9 at this moment would leave.
func (in installation) crashed() installation {
	left := installation{in.t, statedir.Dir(in.t.TempDir()), in.cloud}
	in.must(os.CopyFS(string(left.dir), os.DirFS(string(in.dir))))
	return left
}

func (in installation) read(path string) []byte { return apitest.Call(os.ReadFile(path)).OK(in.t) }

func (in installation) put(path string, content []byte) {
	in.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)))
}

func (in installation) launchStray() {
	in.must(in.cloud.EnsureNetwork(in.t.Context(), provider.Network{ClusterID: "pcs_gone", Size: 1, Hosts: []string{"compute-1"}}))
	apitest.Call(in.cloud.Launch(in.t.Context(), provider.Spec{ID: "i-1", ClusterID: "pcs_gone", Hostname: "compute-1", Command: []string{"x"}})).OK(in.t)
}

func TestAStoreThatIsBehindStopsTheStart(t *testing.T) {
	running := newInstallation(t)
	var older []byte
	for range 2 { // each Close moves the write-ahead log into the file
		older, _ = os.ReadFile(running.dir.StorePath())
		db := running.mustStart(guard.Guard{})
		running.write(db, 3)
		running.must(db.Close())
	}
	running.write(running.mustStart(guard.Guard{}), 2)
	other := newInstallation(t)
	otherDB := other.mustStart(guard.Guard{})
	other.write(otherDB, 20)
	other.must(otherDB.Close())

	removeLog := func(in installation) { in.must(os.Remove(in.dir.StorePath() + "-wal")) }
	for name, test := range map[string]struct {
		harm func(installation)
		want string
	}{
		"removed":                    {func(in installation) { removeLog(in); in.must(os.Remove(in.dir.StorePath())) }, "is missing"},
		"emptied":                    {func(in installation) { in.put(in.dir.StorePath(), nil) }, "is empty"},
		"without its log":            {removeLog, "last 2 changes"},
		"an older copy":              {func(in installation) { removeLog(in); in.put(in.dir.StorePath(), older) }, "last 5 changes"},
		"an older copy, a later log": {func(in installation) { in.put(in.dir.StorePath(), older) }, "older copy than the state.db-wal"},
		"another installation's":     {func(in installation) { removeLog(in); in.put(in.dir.StorePath(), in.read(other.dir.StorePath())) }, "another installation's"},
	} {
		t.Run(name, func(t *testing.T) {
			in := running
			in.t = t
			in = in.crashed()
			test.harm(in)
			log, _ := os.ReadFile(in.dir.StorePath() + "-wal")
			for range 2 { // a refusal must not mend the signs
				in.wantRefusal(test.want, "muster restore", "--accept-store")
			}
			after, _ := os.ReadFile(in.dir.StorePath() + "-wal")
			apitest.Equal(t, "the write-ahead log is untouched", string(after) == string(log), true)
			in.mustStart(guard.Guard{Accept: true})
			in.crashed().mustStart(guard.Guard{})
		})
	}
}

func TestNoCrashStopsTheStart(t *testing.T) {
	in := newInstallation(t)
	in.put(in.dir.StorePath(), nil) // a first start that was killed at once
	db := in.mustStart(guard.Guard{})
	in.crashed().mustStart(guard.Guard{})
	in.write(db, 1)
	early := in.read(in.dir.GenerationPath())
	for range 6 { // enough for SQLite to begin its log anew
		in.write(db, 130)
		in.crashed().mustStart(guard.Guard{})
	}
	// A power cut may lose the latest writes to the record, or all of them.
	for _, record := range [][]byte{early, nil, make([]byte, len(early))} {
		left := in.crashed()
		left.put(left.dir.GenerationPath(), record)
		left.mustStart(guard.Guard{})
	}
}

func TestUnknownInstancesStopTheStart(t *testing.T) {
	for name, g := range map[string]guard.Guard{"accepted": {Accept: true}, "restored": {Restored: true}} {
		t.Run(name, func(t *testing.T) {
			in := newInstallation(t)
			in.must(in.mustStart(guard.Guard{}).Close())
			in.launchStray()
			in.wantRefusal("no record of 1 running instance", "compute-1", "--accept-store")

			db := in.mustStart(g)
			apitest.Equal(t, "settled with the stray", apitest.Call(guard.Settle(t.Context(), db, in.providers())).OK(t), false)
			in.crashed().mustStart(guard.Guard{Restored: g.Restored})

			in.must(provider.TerminateAndWait(t.Context(), in.cloud, "i-1"))
			apitest.Equal(t, "settled without it", apitest.Call(guard.Settle(t.Context(), db, in.providers())).OK(t), true)
			in.launchStray()
			in.crashed().wantRefusal("no record of")
			in.cloud.SetFaults(memory.Faults{List: errors.New("the API server is away")})
			in.crashed().mustStart(guard.Guard{})
		})
	}
}

func TestOthersFilesStopTheStart(t *testing.T) {
	for _, name := range []string{"objects/main.o", "local/bin/tool", "evidence/case/1.jsonl", statedir.StoreName} {
		in := newInstallation(t)
		path := filepath.Join(string(in.dir), name)
		if name == statedir.StoreName {
			db := apitest.Call(sql.Open("sqlite", path)).OK(t)
			apitest.Call(db.ExecContext(t.Context(), "CREATE TABLE recipes (name)")).OK(t)
			in.must(db.Close())
		} else {
			in.put(path, []byte("mine"))
		}
		before := in.read(path)
		if _, err := in.start(guard.Guard{Accept: true}); err == nil || !strings.Contains(err.Error(), "Muster did not write it") {
			t.Errorf("with %s, the start gave %v", name, err)
		}
		apitest.Equal(t, name+" is untouched", string(in.read(path)) == string(before), true)
	}
}

func TestADamagedStoreIsNeverAccepted(t *testing.T) {
	in := newInstallation(t)
	in.put(in.dir.StorePath(), []byte(strings.Repeat("not a database", 100)))
	if _, err := in.start(guard.Guard{Accept: true}); err == nil || !strings.Contains(err.Error(), "muster restore --replace") {
		t.Errorf("the start gave %v", err)
	}
}
