package image

import (
	"os"
	"path/filepath"
	"testing"
)

func plant(t *testing.T, elem ...string) string {
	t.Helper()
	path := filepath.Join(elem...)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte("mine"), 0o644))
	return path
}

func TestAForeignFolderIsLeftAlone(t *testing.T) {
	cache := t.TempDir()
	photo := plant(t, cache, "images", "work", "2024", "photo.jpg")
	_, err := Open(cache)
	wantError(t, err, "did not write", photo, "MUSTER_CACHE")
	wantEntries(t, filepath.Join(cache, "images"), 1)
	if info, err := os.Stat(filepath.Join(cache, "images")); err != nil || info.Mode().Perm() != 0o755 {
		t.Errorf("the folder is now %v (%v)", info.Mode(), err)
	}
}

func TestForeignFilesInTheStoreStay(t *testing.T) {
	s := newStore(t)
	var planted []string
	for _, dir := range []string{s.path(workDir), s.path(layersDir), s.path(usersDir), s.path(installationsDir), s.blobsDir()} {
		planted = append(planted, plant(t, dir, "notes.txt"), plant(t, dir, "2024", "photo.jpg"))
	}
	addTiny(t, s, "brief", "", "1")
	must(t, s.AddInstallation(filepath.Join(t.TempDir(), "state.db")))
	must(t, s.Remove("brief", nil))
	for _, path := range planted {
		if got := readText(t, path); got != "mine" {
			t.Errorf("%s holds %q", path, got)
		}
	}
}

func TestStoreGetsOverADeletion(t *testing.T) {
	for _, part := range []string{".", layoutDir, filepath.Join(layoutDir, "blobs"), layersDir, usersDir} {
		t.Run(part, func(t *testing.T) {
			s := newStore(t)
			_, err := s.ensureStock(t.Context(), DefaultName, recipe(), nil, tinyTree("first"))
			must(t, err)
			running, _ := startNode(t, s, DefaultID)
			must(t, os.RemoveAll(s.path(part)))
			want := "first"
			if part != usersDir {
				want = "second"
				wantNames(t, s, "")
			}

			must(t, s.Mend())
			_, err = s.ensureStock(t.Context(), DefaultName, recipe(), nil, tinyTree("second"))
			must(t, err)
			if layers, _ := startNode(t, s, DefaultID); readText(t, layers[0], "file") != want {
				t.Errorf("a new node lacks the %s image", want)
			}
			if part != "." && part != layersDir && readText(t, running[0], "file") != "first" {
				t.Error("the running node's files have changed")
			}
		})
	}
}
