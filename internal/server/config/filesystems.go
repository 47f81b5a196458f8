package config

import (
	"fmt"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/provider"
)

const maxFileSystems = 64

// FileSystem is a directory of the operator's that stands for an EFS or FSx file system.
type FileSystem struct {
	ID   string `yaml:"id"`
	Path string `yaml:"path"`
	// Writable is off unless asked for, since any node's root can act as any ordinary user there.
	Writable bool `yaml:"writable"`
	// MapOwners is on unless it is false.
	MapOwners *bool `yaml:"mapOwners"`
}

// HostDir returns the directory as a provider takes it.
func (f FileSystem) HostDir() provider.HostDir {
	return provider.HostDir{Path: filepath.Clean(f.Path), Writable: f.Writable, MapOwners: f.MapOwners == nil || *f.MapOwners}
}

// checkFileSystems returns the first bad setting's path, and what is wrong with
// it. It does not look at the disk, so that `muster down` works with one gone.
func (c Config) checkFileSystems() (path string, err error) {
	if len(c.FileSystems) > maxFileSystems {
		return "fileSystems", fmt.Errorf("has %d entries, and the limit is %d; name a parent directory, and mount its folders", len(c.FileSystems), maxFileSystems)
	}
	seen := map[string]bool{}
	for i, f := range c.FileSystems {
		switch entry := fmt.Sprintf("fileSystems[%d]", i); {
		case !filesystem.IsFileSystemID(f.ID):
			return entry + ".id", fmt.Errorf("must be an id such as fs-0123456789abcdef0, not %q", f.ID)
		case seen[f.ID]:
			return entry + ".id", fmt.Errorf("%s is given twice; remove one", f.ID)
		case !filepath.IsAbs(f.Path):
			return entry + ".path", fmt.Errorf("must be an absolute path such as /srv/data, not %q", f.Path)
		}
		seen[f.ID] = true
	}
	return "", nil
}
