package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// trashName is a folder of each pool that instances cannot enter. It is in the
// pool so that an instance can still tell a mount of a deleted share from others.
const trashName = ".deleted"

// keptName is another such folder, for the shares of deleted file systems.
const keptName = ".kept"

func (p *Provider) shareFolder(pool, name string) string {
	if _, kept := provider.SplitKeptName(name); kept {
		return filepath.Join(p.dir.Pools(), pool, keptName, name)
	}
	return filepath.Join(p.dir.Pools(), pool, name)
}

func checkShare(pool, name string) error {
	return errors.Join(checkID("pool name", pool), checkID("share name", name))
}

// EnsureShare implements provider.Provider. Instances have the whole pool, so
// it needs no help from the supervisor.
func (p *Provider) EnsureShare(_ context.Context, share provider.Share) error {
	if err := checkShare(share.Pool, share.Name); err != nil {
		return err
	}
	p.sharing.Lock()
	defer p.sharing.Unlock()
	if err := makeShare(p.shareFolder(share.Pool, share.Name), share.Label); err != nil {
		return fmt.Errorf("make the storage of %s: %w", share.Name, err)
	}
	return nil
}

func makeShare(folder string, label []byte) error {
	if err := makeFolder(folder, 0o755); err != nil {
		return err
	}
	if path := filepath.Join(folder, nodepath.ShareLabel); !hasContent(path, bytes.NewReader(label)) {
		if err := replaceFile(path, bytes.NewReader(label), 0o644); err != nil {
			return err
		}
	}
	files := filepath.Join(folder, nodepath.ShareFiles)
	if _, err := os.Lstat(files); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// It gets its name last, because from then on its owner and mode are the users'.
	next := files + ".new"
	if err := makeFolder(next, 0o755); err != nil {
		return err
	}
	if err := os.Chown(next, idmap.HostBase, idmap.HostBase); err != nil {
		return err
	}
	return os.Rename(next, files)
}

// DeleteShare implements provider.Provider. The share vanishes in one step, and
// its files are erased in the background, or else after the next Open.
func (p *Provider) DeleteShare(_ context.Context, pool, name string) error {
	if err := checkShare(pool, name); err != nil {
		return err
	}
	p.sharing.Lock()
	defer p.sharing.Unlock()
	folder := p.shareFolder(pool, name)
	if _, err := os.Lstat(folder); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	trash := filepath.Join(p.dir.Pools(), pool, trashName)
	err := os.MkdirAll(trash, 0o700)
	if err == nil {
		err = os.Rename(folder, filepath.Join(trash, ids.Lower(16)))
	}
	if err != nil {
		return fmt.Errorf("delete the storage of %s: %w", name, err)
	}
	go p.eraseDeletedShares()
	// The caller now forgets the share, so a power cut must not bring it back.
	return syncFolder(filepath.Dir(folder))
}

func (p *Provider) eraseDeletedShares() {
	p.erasing.Lock()
	defer p.erasing.Unlock()
	deleted, _ := fs.Glob(os.DirFS(p.dir.Pools()), "*/"+trashName+"/*") // fails only for a bad pattern
	for _, path := range deleted {
		if err := os.RemoveAll(filepath.Join(p.dir.Pools(), path)); err != nil {
			p.options.Log.Warn("cannot erase a deleted file system, perhaps as a job still writes to it; the next start tries again",
				"error", err)
		}
	}
}

// CheckHostDir says why a directory of the operator's could not be attached to an instance.
func CheckHostDir(dir provider.HostDir) error { return supervisor.CheckHostDir(dir) }
