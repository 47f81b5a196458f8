//go:build vm

package loopdisk

import (
	"os"
	"path/filepath"
	"testing"
)

// This needs CAP_SYS_RESOURCE, which a container's root lacks.
func TestAVolumeGrowsWhileMounted(t *testing.T) {
	target := mountPoint(t)
	volume := Reserved{Folder: filepath.Join(t.TempDir(), "state"), Room: 64 << 20, Run: run}
	must(t, os.Mkdir(volume.Folder, 0o700))
	must(t, volume.Convert(0, 0))
	disk, err := volume.Mount(target)
	must(t, err)
	defer unmount(t, disk, target)
	for _, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} { // twice its first room
		size, err := volume.SizeWanted(disk)
		must(t, err)
		if size > 0 {
			must(t, volume.GrowMounted(disk, size))
		}
		must(t, os.WriteFile(filepath.Join(target, name), make([]byte, 16<<20), 0o600))
	}
}
