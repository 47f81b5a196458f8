// Package config finds an installation's folders and reads its muster.yaml.
package config

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// Paths are the folders of one installation.
type Paths struct {
	// State holds the installation's state and its optional muster.yaml.
	State string
	// Cache holds images, and may be shared between installations.
	Cache string
}

// packagedBinary is where the .deb and the .rpm put Muster.
const packagedBinary = "/usr/bin/muster"

// Locate reads MUSTER_HOME and MUSTER_CACHE. They default to the XDG folders,
// or for root with the packaged binary to the system's, which the service uses.
func Locate() (Paths, error) {
	state, err := folder("MUSTER_HOME", "/var/lib", "XDG_STATE_HOME", ".local/state")
	if err != nil {
		return Paths{}, err
	}
	cache, err := folder("MUSTER_CACHE", "/var/cache", "XDG_CACHE_HOME", ".cache")
	return Paths{State: state, Cache: cache}, err
}

func folder(variable, systemDefault, xdgVariable, xdgDefault string) (string, error) {
	if dir := os.Getenv(variable); dir != "" {
		return filepath.Abs(dir)
	}
	if self, _ := os.Executable(); self == packagedBinary && os.Geteuid() == 0 && !idmap.Rootless() {
		return filepath.Join(systemDefault, "muster"), nil
	}
	if dir := os.Getenv(xdgVariable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "muster"), nil
	}
	userHome, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; set %s", err, variable)
	}
	return filepath.Join(userHome, xdgDefault, "muster"), nil
}
