package users

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
)

// MakeHomes makes the homes that are missing. It starts no process.
func MakeHomes(accounts link.Accounts) error {
	passwd, err := readTable(passwdPath, passwdWidth)
	if err != nil {
		return err
	}
	account, err := passwd.account(unixuser.Default)
	if err == nil {
		err = account.makeHome()
	}
	errs := []error{err}
	for _, u := range accounts.Users {
		account, err := passwd.account(u.Name)
		if err != nil || account.UID != u.UID || account.inHostHome() {
			continue // Ensure has told of any clash
		}
		errs = append(errs, account.makeHome())
		var home syscall.Stat_t
		if syscall.Stat(account.Home, &home) == nil && home.Uid != account.UID {
			notice.Tell("The home %s belongs to the id %d, and the user %s has %d; as root, run chown -R %[3]s: %[1]s.",
				account.Home, home.Uid, u.Name, u.UID)
		}
	}
	return errors.Join(errs...)
}

// MakeHome makes one user's home if it is missing.
func MakeHome(name string) error {
	account, err := LookUp(name)
	if err != nil {
		return err
	}
	return account.makeHome()
}

// makeHome fills the home aside and then renames it into place, as /home is
// shared and many nodes boot at once.
func (a Account) makeHome() error {
	if a.inHostHome() {
		return nil
	}
	if _, err := os.Lstat(a.Home); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(a.Home), 0o755); err != nil {
		return err
	}
	temp, err := os.MkdirTemp(filepath.Dir(a.Home), ".muster-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	if err := os.CopyFS(temp, os.DirFS("/etc/skel")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The folder itself goes last, so that the user cannot swap in links meanwhile.
	err = filepath.WalkDir(temp, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == temp {
			return err
		}
		return os.Lchown(path, int(a.UID), int(a.GID))
	})
	if err = errors.Join(err, os.Lchown(temp, int(a.UID), int(a.GID))); err != nil {
		return err
	}
	if err := os.Rename(temp, a.Home); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil // another node was first
}
