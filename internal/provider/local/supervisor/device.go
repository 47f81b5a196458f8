package supervisor

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// placeDevice puts a twin of the host's device at target, open to all. The
// host's own may be closed to all but a system group, which no instance is in.
func placeDevice(source, target string) error {
	var stat unix.Stat_t
	if err := unix.Stat(source, &stat); err != nil {
		return fmt.Errorf("find the device %s: %w", source, err)
	}
	err := unix.Mknod(target, stat.Mode&unix.S_IFMT, int(stat.Rdev))
	if errors.Is(err, unix.EPERM) { // only the host's root makes devices
		if err := os.WriteFile(target, nil, 0o644); err != nil {
			return err
		}
		return mount(source, target, "", unix.MS_BIND, "")
	} else if err != nil {
		return fmt.Errorf("copy the device %s: %w", source, err)
	}
	return os.Chmod(target, 0o666)
}

func checkGPUsFree(want, other Instance) error {
	for _, gpu := range want.GPUs {
		if slices.Contains(other.GPUs, gpu) {
			return noRoomError(fmt.Sprintf("the GPU %s is taken by %s", gpu, other.Hostname))
		}
	}
	return nil
}
