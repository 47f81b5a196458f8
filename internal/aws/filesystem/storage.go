package filesystem

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
)

// Shares is the part of a provider that keeps file systems' files.
type Shares interface {
	EnsureShare(ctx context.Context, share provider.Share) error
	RenameStorage(ctx context.Context, from provider.Storage, pool, name string) error
}

// Storage makes the provider's shares follow the records of file systems. Each
// region is a pool. It never erases files: a deleted file system's are kept.
type Storage struct {
	DB     *store.DB
	Shares Shares
}

// Start records which ids are the operator's directories, and finishes what a crash cut short.
func (s Storage) Start(ctx context.Context, hostDirIDs []string) error {
	regions, err := store.Write(ctx, s.DB, func(tx *store.Tx) ([]*account.Record, error) {
		if err := setHostDirs(tx, hostDirIDs); err != nil {
			return nil, err
		}
		return poolRegions.List(tx, account.Global)
	})
	for _, region := range regions {
		err = errors.Join(err, s.Sync(ctx, region.ID))
	}
	return err
}

func setHostDirs(tx *store.Tx, ids []string) error {
	known, err := hostDirs.List(tx, account.Global)
	for _, dir := range known {
		if !slices.Contains(ids, dir.ID) {
			err = errors.Join(err, forgetHostDir(tx, dir.ID))
		}
	}
	for _, id := range ids {
		if !slices.ContainsFunc(known, func(dir *account.Record) bool { return dir.ID == id }) {
			err = errors.Join(err, hostDirs.Put(tx, new(account.NewRecord(account.Global, id))))
		}
	}
	return err
}

func forgetHostDir(tx *store.Tx, id string) error {
	regions, err := poolRegions.List(tx, account.Global)
	for _, region := range regions {
		f, findErr := fileSystems.Find(tx, region.ID, id)
		if err = errors.Join(err, findErr); f != nil && f.describesHostDir() {
			err = errors.Join(err, fileSystems.Delete(tx, region.ID, id))
		}
	}
	return errors.Join(err, hostDirs.Delete(tx, account.Global, id))
}

// Change runs a change to a region's file systems, and then Sync.
func (s Storage) Change(ctx context.Context, region string, change func(*store.Tx) error) error {
	if err := s.DB.Update(ctx, change); err != nil {
		return err
	}
	return s.Sync(context.WithoutCancel(ctx), region)
}

// Sync follows every transaction that adopts or changes a file system. Repeats are harmless.
func (s Storage) Sync(ctx context.Context, region string) error {
	var failed error
	// As the one writer, it cannot make a share that another Sync has just set aside.
	err := s.DB.Update(ctx, func(tx *store.Tx) error {
		all, err := fileSystems.List(tx, region)
		for _, f := range slices.DeleteFunc(all, (*FileSystem).describesHostDir) {
			if f.Deleted {
				failed = errors.Join(failed, s.keep(ctx, tx, f))
			} else {
				failed = errors.Join(failed, s.ensure(ctx, f))
			}
		}
		return err
	})
	return errors.Join(failed, err)
}

func (s Storage) ensure(ctx context.Context, f *FileSystem) error {
	label := link.FileSystemLabel{Type: f.Type, Notices: f.Notices()}
	if f.Type == Lustre {
		label.MountName = f.LustreMountName()
	}
	text, err := json.Marshal(label)
	if err != nil {
		return err
	}
	return s.Shares.EnsureShare(ctx, provider.Share{Pool: f.Region, Name: f.ID, Label: text})
}
