package mounts

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/mountspec"
)

var mirroring sync.Mutex

// Mirror makes the shared mounts of this instance exactly those given; of two
// with one target, the first counts. A mount that is in place stays untouched.
// One that is refused or fails is named in the error, and the rest are still
// made. It starts no process.
func Mirror(given []link.SharedMount) error {
	if len(given) > mountspec.MaxMirrored {
		return fmt.Errorf("%d shared mounts are more than the limit of %d", len(given), mountspec.MaxMirrored)
	}
	mirroring.Lock()
	defer mirroring.Unlock()
	var want []link.SharedMount
	var errs []error
	for _, m := range given {
		if err := mountspec.CheckMirrored(m); err != nil {
			errs = append(errs, err)
		} else if !slices.ContainsFunc(want, func(other link.SharedMount) bool { return other.Target == m.Target }) {
			want = append(want, m)
		}
	}
	slices.SortFunc(want, mountspec.ByTarget) // a folder comes before those in it
	if err := detachAllBut(want); err != nil {
		return err
	}
	for _, m := range want {
		errs = append(errs, ensureMounted(m))
	}
	return errors.Join(errs...)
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
