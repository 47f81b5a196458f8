package filesystem

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/provider"
)

// KeptFileSystem is one that has been deleted, and whose files are still there.
type KeptFileSystem struct {
	// Share is the name under which the providers have the files.
	Share      string     `json:"share"`
	DeletedAt  time.Time  `json:"deletedAt"`
	FileSystem FileSystem `json:"fileSystem"`
}

var keptFileSystems = store.Table[KeptFileSystem]{Name: "kept_file_systems", Key: func(k *KeptFileSystem) store.Key { return store.Key{ID: k.Share} }}

// ListKeptFileSystems returns those of every region.
func ListKeptFileSystems(tx *store.Tx) ([]*KeptFileSystem, error) {
	return keptFileSystems.All(tx)
}

// ForgetKeptFileSystem drops the record of a share, if it has one.
func ForgetKeptFileSystem(tx *store.Tx, share string) error {
	return keptFileSystems.Delete(tx, share)
}

// SharedFileSystems returns the file systems of every region that have a share of their own name.
func SharedFileSystems(tx *store.Tx) (shared []*FileSystem, err error) {
	regions, err := poolRegions.List(tx, account.Global)
	for _, region := range regions {
		all, listErr := fileSystems.List(tx, region.ID)
		err = errors.Join(err, listErr)
		for _, f := range all {
			if !f.describesHostDir() {
				shared = append(shared, f)
			}
		}
	}
	return shared, err
}

// keep moves the files of a deleted file system out of nodes' reach, and frees its id.
func (s Storage) keep(ctx context.Context, tx *store.Tx, f *FileSystem) error {
	// An earlier release marked a file system deleted without naming a share.
	kept := KeptFileSystem{Share: cmp.Or(f.KeptAs, provider.KeptName(f.ID)), DeletedAt: time.Now().UTC(), FileSystem: *f}
	if err := s.Shares.RenameStorage(ctx, provider.Storage{Pool: f.Region, Share: f.ID}, f.Region, kept.Share); err != nil {
		return err
	}
	if err := keptFileSystems.Put(tx, &kept); err != nil {
		return err
	}
	return fileSystems.Delete(tx, f.Region, f.ID)
}

// Restore makes a file system of a region out of a volume, or a share that none
// has, and returns its id. That is the id it had, unless there is none or it is taken.
func (s Storage) Restore(ctx context.Context, region string, from provider.Storage) (id string, err error) {
	id, _ = provider.SplitKeptName(from.Share)
	// The files move first. After a crash they are a stray, which can be restored in its turn.
	err = s.Change(context.WithoutCancel(ctx), region, func(tx *store.Tx) error {
		f, err := restoredFileSystem(tx, region, id, from.Share)
		if err != nil {
			return err
		}
		id = f.ID
		if err := errors.Join(putFileSystem(tx, f, nil), ForgetKeptFileSystem(tx, from.Share)); err != nil {
			return err
		}
		if from.Share == id {
			return nil
		}
		return s.Shares.RenameStorage(context.WithoutCancel(ctx), from, region, id)
	})
	return id, err
}

// restoredFileSystem is the one that a share was deleted as. Without a record, it serves as any type.
func restoredFileSystem(tx *store.Tx, region, id, share string) (*FileSystem, error) {
	live, liveErr := fileSystems.Find(tx, region, id)
	dir, dirErr := hostDirs.Find(tx, account.Global, id)
	kept, keptErr := keptFileSystems.Get(tx, share)
	if err := errors.Join(liveErr, dirErr, keptErr); err != nil {
		return nil, err
	}
	f := &FileSystem{Record: account.NewRecord(region, id)}
	f.Adopted = true
	if kept != nil {
		f = &kept.FileSystem
		f.Deleted, f.KeptAs = false, ""
		f.Token = ids.Hex(32) // its own may have made another since
	}
	if id == "" || live != nil || dir != nil {
		f.ID = ids.EC2("fs")
	}
	return f, nil
}
