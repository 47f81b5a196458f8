package supervisor

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestNextServerAdoptsTheRecords(t *testing.T) {
	f := newFixture(t, time.Hour)
	f.launch(newLaunch("one", 1))
	f.launch(newLaunch("two", 2))
	f.Close()
	f.host.exit("i-2", 5, "unseen")
	receive(t, f.supervisor.recordOf("i-2").exited)

	f.Session, f.reported = attachTo(t, f.dir)
	f.wantHint("two")
	if list := f.list(Filter{}); len(list) != 2 || list[0].Exited || list[1].Code != 5 || list[1].Output != "unseen" {
		t.Errorf("List = %+v, want one instance that runs and one that has exited", list)
	}
}

func TestLastAliveOutlastsTheSupervisor(t *testing.T) {
	f := newFixture(t, time.Hour)
	f.launch(newLaunch("one", 1))
	f.launch(newLaunch("one", 2))
	first := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	second := first.Add(aliveEvery)
	seen, err := f.supervisor.noteAlive(first, nil)
	must(t, err)
	f.host.exit("i-2", 0, "")
	f.wantHint("one")
	_, err = f.supervisor.noteAlive(second, seen)
	must(t, err)

	// The next supervisor has no instances yet, and leaves the file for the server to read.
	_, err = newSupervisor(f.dir).noteAlive(second.Add(time.Hour), nil)
	must(t, err)
	if got, want := LastAlive(f.dir), (map[string]time.Time{"i-1": second, "i-2": first}); !maps.EqualFunc(got, want, time.Time.Equal) {
		t.Errorf("LastAlive = %v, want %v", got, want)
	}
	must(t, os.Truncate(f.dir.aliveFile(), 0))
	if got := LastAlive(f.dir); got != nil {
		t.Errorf("after a power cut, LastAlive = %v", got)
	}
}

func TestOnlyOwnLeftoversAreRemoved(t *testing.T) {
	dir := Dir(t.TempDir())
	for _, name := range []string{
		"instances/i-1/upper/etc/hosts", "instances/i-1/output", "instances/.trash123/home/file",
		"instances/thesis/draft", "instances/note", "volumes/home/file",
	} {
		must(t, os.MkdirAll(filepath.Dir(dir.Join(name)), 0o700))
		must(t, os.WriteFile(dir.Join(name), nil, 0o600))
	}
	listenAsSupervisor(t, dir)
	must(t, removeDisks(dir))
	must(t, removeSocket(dir))

	left, err := filepath.Glob(dir.Join("*", "*"))
	must(t, err)
	if want := []string{dir.Join("instances/note"), dir.Join("instances/thesis"), dir.Join("volumes/home")}; !slices.Equal(left, want) {
		t.Errorf("left %q, want %q", left, want)
	}
	if _, err := os.Lstat(dir.Join(socketName)); err == nil {
		t.Error("the socket is still there")
	}
}
