package mounts

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

const maxMirrored = 100

// systemFolders are where another instance may not have this one mount anything,
// since what lies there decides what this one's root runs.
const systemFolders = `/bin /boot /dev /etc /lib /lib32 /lib64 /opt/aws /opt/muster /proc /root /run /sbin /sys /usr
	/var/lib /var/log /var/run /var/spool`

var mirroring sync.Mutex

// Mirror makes the shared mounts of this instance exactly those given; of two
// with one target, the first counts. A mount that is in place stays untouched.
// One that is refused or fails is named in the error, and the rest are still
// made. It starts no process.
func Mirror(given []link.SharedMount) error {
	if len(given) > maxMirrored {
		return fmt.Errorf("%d shared mounts are more than the limit of %d", len(given), maxMirrored)
	}
	mirroring.Lock()
	defer mirroring.Unlock()
	var want []link.SharedMount
	var errs []error
	for _, m := range given {
		if err := checkMirrored(m); err != nil {
			errs = append(errs, err)
		} else if !slices.ContainsFunc(want, func(other link.SharedMount) bool { return other.Target == m.Target }) {
			want = append(want, m)
		}
	}
	slices.SortFunc(want, byTarget) // a folder comes before those in it
	if err := detachAllBut(want); err != nil {
		return err
	}
	for _, m := range want {
		errs = append(errs, ensureMounted(m))
	}
	return errors.Join(errs...)
}

func checkMirrored(m link.SharedMount) error {
	switch {
	case !isID(m.FileSystemID):
		return fmt.Errorf("%.100q is not the id of a file system", m.FileSystemID)
	case m.Folder != "" && (!filepath.IsLocal(m.Folder) || path.Clean(m.Folder) != m.Folder || m.Folder == "."):
		return fmt.Errorf("%.100q is not a folder of %s", m.Folder, m.FileSystemID)
	case !path.IsAbs(m.Target) || path.Clean(m.Target) != m.Target:
		return fmt.Errorf("%.100q is not a mount point for %s", m.Target, m.FileSystemID)
	}
	for folder := range strings.FieldsSeq(systemFolders) {
		if within(m.Target, folder) || within(folder, m.Target) {
			return fmt.Errorf("%s is not mounted on %.100q here, because %s belongs to the system; use a login node group to have it there",
				m.FileSystemID, m.Target, folder)
		}
	}
	return nil
}

// detachAllBut looks again after each mount, as its removal may uncover another.
func detachAllBut(want []link.SharedMount) error {
	for {
		shown, err := readTable()
		shown = slices.DeleteFunc(shown, func(m link.SharedMount) bool { return slices.ContainsFunc(want, sameAs(m)) })
		if len(shown) == 0 {
			return err
		}
		if err := detach(shown[0].Target); err != nil {
			return err
		}
	}
}

func ensureMounted(m link.SharedMount) error {
	stored, err := findStorage(m.FileSystemID)
	if err != nil {
		return err
	}
	if mounted, err := isMounted(m); err != nil {
		return err
	} else if mounted {
		return stored.restrict(m)
	}
	if err := makePlain(m.Target); err != nil {
		return err
	}
	return stored.bind(m)
}
