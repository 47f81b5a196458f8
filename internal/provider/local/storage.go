package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/diskusage"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
)

// ListStorage implements provider.Provider.
func (p *Provider) ListStorage(context.Context) (all []provider.Stored, err error) {
	volumes, volumesErr := foldersIn(p.dir.Volume(""))
	for _, name := range volumes {
		all = append(all, provider.Stored{Storage: provider.Storage{Volume: name}, Location: p.dir.Volume(name)})
	}
	pools, err := foldersIn(p.dir.Pools())
	for _, pool := range pools {
		live, liveErr := foldersIn(filepath.Join(p.dir.Pools(), pool))
		kept, keptErr := foldersIn(filepath.Join(p.dir.Pools(), pool, keptName))
		err = errors.Join(err, liveErr, keptErr)
		for _, name := range append(live, kept...) {
			files := filepath.Join(p.shareFolder(pool, name), nodepath.ShareFiles)
			if _, err := os.Lstat(files); err == nil {
				all = append(all, provider.Stored{Storage: provider.Storage{Pool: pool, Share: name}, Location: files})
			}
		}
	}
	return all, errors.Join(volumesErr, err)
}

// foldersIn leaves out hidden ones. A folder that is missing has none.
func foldersIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Measure implements provider.Provider.
func (p *Provider) Measure(ctx context.Context, stored provider.Stored) (int64, error) {
	return diskusage.Of(ctx, stored.Location)
}

// RenameStorage implements provider.Provider. A bind mount follows its folder, so jobs notice nothing.
func (p *Provider) RenameStorage(_ context.Context, from provider.Storage, pool, name string) error {
	source, target := p.shareFolder(from.Pool, from.Share), p.shareFolder(pool, name)
	invalid := checkShare(from.Pool, from.Share)
	if from.Volume != "" {
		source, target = p.dir.Volume(from.Volume), filepath.Join(target, nodepath.ShareFiles)
		invalid = checkID("volume name", from.Volume)
	}
	if err := errors.Join(invalid, checkShare(pool, name)); err != nil {
		return err
	}
	p.sharing.Lock()
	defer p.sharing.Unlock()
	if _, err := os.Lstat(source); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.MkdirAll(filepath.Join(p.dir.Pools(), pool), 0o755); err != nil {
		return err
	}
	// Only the host's root may enter the folder of kept shares. EnsureShare opens that of a live one.
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	if err := os.Rename(source, target); err != nil { // it refuses to replace a folder
		return fmt.Errorf("move storage to %s: %w", name, err)
	}
	// The caller now records the new name, so a power cut must not bring back the old.
	return errors.Join(syncFolder(filepath.Dir(source)), syncFolder(filepath.Dir(target)))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
