package supervisor

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// placeDevice puts a copy of the host's device at target, open to all. The
// host's own may be closed to all but a system group, which no instance is in.
func placeDevice(source, target string) error {
	var stat unix.Stat_t
	if err := unix.Stat(source, &stat); err != nil {
		return fmt.Errorf("find the device %s: %w", source, err)
	}
	err := unix.Mknod(target, stat.Mode&unix.S_IFMT, int(stat.Rdev))
	if errors.Is(err, unix.EPERM) {
		// Only the host's root can make devices, so an ordinary user's instance gets the host's own.
		return bindFile(source, target)
	}
	if err != nil {
		return fmt.Errorf("copy the device %s: %w", source, err)
	}
	return os.Chmod(target, 0o666)
}
