// Package amazon makes an instance look like Amazon Linux to PCS scripts: the
// paths that they expect, settings for AWS's clients, and shims for the
// commands that a Debian container lacks or cannot obey.
package amazon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/agent/systemd"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Prepare puts the paths, shims and settings in place, at every boot. It starts
// no process, and keeps whatever the image or an earlier boot's scripts put there.
func Prepare(boot link.Boot) error {
	if err := disk("/").prepare(boot, systemd.Running()); err != nil {
		return fmt.Errorf("lay out the paths of a PCS node: %w", err)
	}
	return nil
}

// disk is the folder that an instance's paths are under.
type disk string

func (d disk) prepare(boot link.Boot, hasSystemd bool) error {
	return errors.Join(d.placeSlurm(boot), d.placePlugins(boot), d.placeEnv(boot), d.placeShims(hasSystemd))
}

func (d disk) at(path string) string { return filepath.Join(string(d), path) }

func (d disk) has(path string) bool {
	_, err := os.Lstat(d.at(path))
	return err == nil
}

// find returns the first of the folders that holds a name, or "".
func (d disk) find(name string, dirs ...string) string {
	for _, dir := range dirs {
		if d.has(dir + "/" + name) {
			return dir
		}
	}
	return ""
}

// create makes something, and its folder if need be, unless the name is taken.
func (d disk) create(path string, create func(path string) error) error {
	err := create(d.at(path))
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(d.at(path)), 0o755); err == nil {
			err = create(d.at(path))
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (d disk) link(path, target string) error {
	return d.create(path, func(path string) error { return os.Symlink(target, path) })
}

func (d disk) write(path string, mode fs.FileMode, text string) error {
	return d.create(path, func(path string) error { return writeText(path, os.O_CREATE|os.O_EXCL, mode, text) })
}

func writeText(path string, flags int, mode fs.FileMode, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
