package filesystem_test

import (
	"errors"
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/provider/memory"
)

const storageRegion, storedID = "eu-west-1", "fs-0123abcd"

func adoptStored(tx *store.Tx) error {
	_, _, err := adopt.ID(tx, storageRegion, storedID)
	return err
}

func deleteStored(tx *store.Tx) error {
	return filesystem.DeleteFileSystem(tx, storageRegion, filesystem.ServiceEFS, storedID)
}

func TestStartFinishesWhatWasCutShort(t *testing.T) {
	shares := memory.New(memory.Options{})
	storage := filesystem.Storage{DB: apitest.DB(t), Shares: shares}
	for _, step := range []struct {
		change func(*store.Tx) error
		stored bool
	}{{adoptStored, true}, {deleteStored, false}, {adoptStored, true}} {
		broken := errors.New("the disk is broken")
		shares.SetFaults(memory.Faults{Shares: broken})
		apitest.Equal(t, "the change fails", errors.Is(storage.Change(t.Context(), storageRegion, step.change), broken), true)
		shares.SetFaults(memory.Faults{})
		apitest.Equal(t, "Start", storage.Start(t.Context(), nil), nil)
		_, stored := shares.Share(storageRegion, storedID)
		apitest.Equal(t, "the share exists", stored, step.stored)
	}

	storage.DB = apitest.DB(t)
	apitest.Equal(t, "with the database lost", errors.Join(storage.Start(t.Context(), nil), storage.Sync(t.Context(), storageRegion)), nil)
	_, stored := shares.Share(storageRegion, storedID)
	apitest.Equal(t, "the share is kept", stored, true)
}

func TestHostDirLastsAsLongAsItsSetting(t *testing.T) {
	shares := memory.New(memory.Options{})
	storage := filesystem.Storage{DB: apitest.DB(t), Shares: shares}
	apitest.Equal(t, "Start", storage.Start(t.Context(), []string{storedID}), nil)
	apitest.Equal(t, "adopting and tagging it", storage.Change(t.Context(), storageRegion, func(tx *store.Tx) error {
		return errors.Join(adoptStored(tx), filesystem.TagFileSystem(tx, storageRegion, filesystem.ServiceFSx, storedID, []account.Tag{{Key: "a"}}, nil))
	}), nil)
	_, stored := shares.Share(storageRegion, storedID)
	apitest.Equal(t, "it has a share", stored, false)
	apitest.Equal(t, "deletion is refused", fault.Is(storage.Change(t.Context(), storageRegion, deleteStored), fault.KindConflict), true)

	apitest.Equal(t, "Start", storage.Start(t.Context(), nil), nil)
	apitest.Equal(t, "it is gone", fault.Is(storage.Change(t.Context(), storageRegion, deleteStored), fault.KindNotFound), true)
}
