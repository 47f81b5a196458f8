package image

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/opencontainers/go-digest"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
)

// workspace is the scratch directory of one build or removal. Its owner keeps it
// locked, so an unlocked one was left by a process that was killed.
type workspace struct {
	dir  string
	lock *flock.Flock
}

// newWorkspace makes a workspace, and deletes those that have no owner.
func (s *Store) newWorkspace() (*workspace, error) {
	var w *workspace
	var abandoned []*workspace
	// The catalog's lock keeps a sweep from coming between making and locking.
	err := s.locked((*flock.Flock).Lock, func() error {
		others, err := os.ReadDir(s.path(workDir))
		if err != nil {
			return err
		}
		for _, other := range others {
			if !isWorkspaceName(other.Name()) {
				continue
			}
			if claimed, err := claim(s.path(workDir, other.Name())); err == nil {
				abandoned = append(abandoned, claimed)
			}
		}
		dir, err := os.MkdirTemp(s.path(workDir), workspacePrefix)
		if err != nil {
			return err
		}
		w, err = claim(dir)
		return err
	})
	for _, other := range abandoned {
		other.discard()
	}
	return w, err
}

func claim(dir string) (*workspace, error) {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !free {
		return nil, errors.New(dir + " belongs to another build")
	}
	return &workspace{dir: dir, lock: lock}, nil
}

// discard deletes the workspace. What it cannot delete, the next sweep finds.
func (w *workspace) discard() {
	// A killed runc leaves its cgroup, whose processes may still be writing here.
	if cgroup.Remove(context.Background(), w.containerName()) == nil {
		_ = os.RemoveAll(w.dir)
	}
	release(w.lock)
}

func (w *workspace) path(elem ...string) string {
	return filepath.Join(w.dir, filepath.Join(elem...))
}

// blob and layerDir are where an imported layer waits until it is published.
func (w *workspace) blob(d digest.Digest) string     { return w.path(d.Encoded() + ".tar") }
func (w *workspace) layerDir(d digest.Digest) string { return w.path(d.Encoded() + ".d") }

func (w *workspace) containerName() string {
	return "muster-build-" + strings.TrimPrefix(filepath.Base(w.dir), workspacePrefix)
}

// replaceJSON writes v to path so that a reader, even after a power cut, finds
// the old content or the new.
func (w *workspace) replaceJSON(path string, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(text, '\n'), 0o600, renameio.WithTempDir(w.dir))
}
