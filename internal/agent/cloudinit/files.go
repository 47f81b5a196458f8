package cloudinit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/muster-hpc/muster/internal/agent/users"
	"github.com/muster-hpc/muster/internal/protocol/userdata"
)

func writeFiles(files []userdata.File) error {
	var errs []error
	for _, f := range files {
		if err := writeFile(f); err != nil {
			errs = append(errs, fmt.Errorf("write %s: %w", f.Path, err))
		} else {
			fmt.Printf("wrote %s (%d bytes, mode %04o)\n", f.Path, len(f.Content), f.Mode)
		}
	}
	return errors.Join(errs...)
}

func writeFile(f userdata.File) error {
	uid, gid, ownerErr := users.Owner(f.Owner, f.Group)
	if ownerErr != nil {
		// cloud-init too leaves such a file written, and root's.
		uid, gid, ownerErr = -1, -1, fmt.Errorf("%w; for an owner that user data makes, add defer: true", ownerErr)
	}
	if err := makeOwnedDirs(filepath.Dir(f.Path), uid, gid); err != nil {
		return err
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	if f.Append {
		flags = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	}
	out, err := os.OpenFile(f.Path, flags, 0o600)
	if err != nil {
		return err
	}
	_, err = out.Write(f.Content)
	// The mode comes last, as a change of owner clears set-user-id.
	return errors.Join(ownerErr, err, out.Chown(uid, gid), syscall.Fchmod(int(out.Fd()), f.Mode), out.Close())
}

// makeOwnedDirs gives an owner the folders that it has to make.
func makeOwnedDirs(dir string, uid, gid int) error {
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := makeOwnedDirs(filepath.Dir(dir), uid, gid); err != nil {
		return err
	}
	// On a shared file system another node may be first.
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return os.Lchown(dir, uid, gid)
}
