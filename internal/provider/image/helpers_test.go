package image

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// newStore makes an empty store, on a path that would break mount options and shell words.
func newStore(t *testing.T) *Store {
	t.Helper()
	s, err := Open(filepath.Join(t.TempDir(), `my "cache", a:b`))
	must(t, err)
	return s
}

// tinyTree is a stand-in for bootstrap that makes a tree of one file.
func tinyTree(content string) func(context.Context, *job) (draft, error) {
	return func(_ context.Context, j *job) (draft, error) {
		if err := os.Mkdir(j.path("tree"), 0o755); err != nil {
			return draft{}, err
		}
		return draft{tree: j.path("tree"), slurmVersion: "24.11.5"}, os.WriteFile(j.path("tree", "file"), []byte(content), 0o644)
	}
}

// addTiny publishes an image of one file, on top of base if that is not "".
// It has no recipe, so under the stock name it is an outdated stock image.
func addTiny(t *testing.T, s *Store, name, base, content string) Image {
	t.Helper()
	w, err := s.newWorkspace()
	must(t, err)
	defer w.discard()
	d, err := tinyTree(content)(t.Context(), &job{workspace: w})
	must(t, err)
	d.name = name
	if base != "" {
		e, err := s.find(base)
		must(t, err)
		d.base = e.manifest.Layers
	}
	img, err := s.publish(t.Context(), w, d)
	must(t, err)
	return img
}

// stockLayers is how many the stock image has: its tree, and Debian's updates.
const stockLayers = 2

// storeWithStock makes a store that borrows the cached stock image through links.
func storeWithStock(t *testing.T) *Store {
	t.Helper()
	userCache, err := os.UserCacheDir()
	must(t, err)
	cache := cmp.Or(os.Getenv("MUSTER_CACHE"), filepath.Join(userCache, "muster"))
	if !DefaultCached(cache) {
		t.Fatal("the stock image is not cached; run `make image`")
	}
	shared, err := Open(cache)
	must(t, err)
	stock, lock, err := shared.hold(DefaultName)
	must(t, err)
	t.Cleanup(func() { release(lock) })

	s := newStore(t)
	manifest := stock.descriptor.Digest
	must(t, os.Symlink(shared.blob(manifest), s.blob(manifest)))
	for _, layer := range stock.manifest.Layers {
		must(t, os.Symlink(shared.layerDir(layer.Digest), s.layerDir(layer.Digest)))
	}
	must(t, s.makeUserLock(manifest))
	w, err := s.newWorkspace()
	must(t, err)
	defer w.discard()
	must(t, s.update(w, func(catalog) (catalog, error) { return catalog{stock}, nil }))
	return s
}

// startNode takes an image's lock as a provider does.
func startNode(t *testing.T, s *Store, id string) (layers []string, stop func()) {
	t.Helper()
	layers, lockFile, err := s.Rootfs(id)
	must(t, err)
	lock := flock.New(lockFile, flock.SetFlag(os.O_RDONLY))
	must(t, lock.RLock())
	stop = func() { release(lock) }
	t.Cleanup(stop)
	return layers, stop
}

func writeScript(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "setup.sh")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func readText(t *testing.T, elem ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	must(t, err)
	return string(data)
}

// readLayered reads a file from the highest layer that has it.
func readLayered(t *testing.T, layers []string, file string) string {
	t.Helper()
	for _, layer := range layers {
		if data, err := os.ReadFile(filepath.Join(layer, file)); err == nil {
			return string(data)
		}
	}
	t.Fatalf("no layer has %s", file)
	return ""
}

func wantEntries(t *testing.T, dir string, want int) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) != want {
		t.Errorf("%s holds %v (%v), want %d entries", dir, entries, err, want)
	}
}

func wantNames(t *testing.T, s *Store, want string) {
	t.Helper()
	images, err := s.List()
	must(t, err)
	var names []string
	for _, img := range images {
		names = append(names, img.Name)
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the images are %q, want %q", got, want)
	}
}

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	ticker, deadline := time.NewTicker(10*time.Millisecond), time.After(time.Minute)
	defer ticker.Stop()
	for !done() {
		select {
		case <-ticker.C:
		case <-deadline:
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
