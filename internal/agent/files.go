package agent

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// writeFile never lets a reader see half a file, or a secret with a loose mode.
func writeFile(file link.File) error {
	if file.Absent {
		if err := os.Remove(file.Path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	dir := filepath.Dir(file.Path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, ".muster-")
	if err != nil {
		return err
	}
	_, err = temp.Write(file.Content)
	if err = errors.Join(err, temp.Chmod(file.Mode), temp.Close()); err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return os.Rename(temp.Name(), file.Path)
}

func sendFile(path string, to io.Writer) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		_, err = to.Write(content)
	}
	return err
}

// closeToUsers makes a folder that only root can enter. A kubelet leaves the parents of its mounts open to all.
func closeToUsers(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.Mode().Perm() == 0o700 {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}
