package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/muster-hpc/muster/internal/lib/disk"
)

// Saved is a backup that has been written.
type Saved struct {
	Summary
	File string `json:"file"`
}

// Save makes a file, for its owner alone, of what write writes. The name is
// given to it only when it is on disk and has been read back whole. One that
// lacks a cluster's state replaces no other, which may have the only copy of that.
func Save(ctx context.Context, name string, write func(io.Writer) error) (Saved, error) {
	saved, err := save(ctx, name, write)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		err = fmt.Errorf("the disk of %s is full, so no backup was written; free some room, or name a file on another disk", name)
	}
	return saved, err
}

func save(ctx context.Context, name string, write func(io.Writer) error) (Saved, error) {
	if _, err := os.Stat(filepath.Dir(name)); err != nil {
		return Saved{}, err
	}
	file, err := renameio.NewPendingFile(name, renameio.WithTempDir(filepath.Dir(name)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return Saved{}, err
	}
	defer func() { _ = file.Cleanup() }()
	if err := write(file); err != nil {
		return Saved{}, err
	}
	archive, err := Open(ctx, file.Name())
	if err != nil {
		return Saved{}, err
	}
	if len(archive.Missing) > 0 && disk.Exists(name) {
		name += ".incomplete"
	}
	if err := errors.Join(archive.Close(), file.Sync()); err != nil {
		return Saved{}, err
	}
	if err := os.Rename(file.Name(), name); err != nil {
		return Saved{}, err
	}
	return Saved{archive.Summary, name}, syncDir(filepath.Dir(name))
}
