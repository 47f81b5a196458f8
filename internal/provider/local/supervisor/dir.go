package supervisor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

// Dir is an installation's folder, as an absolute path without symbolic links.
type Dir string

// ResolveDir returns the one spelling of path, which need not exist.
func ResolveDir(path string) (Dir, error) {
	if path == "" {
		return "", errors.New("the local provider's folder is not set")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		parent, err := ResolveDir(filepath.Dir(path))
		return Dir(parent.Join(filepath.Base(path))), err
	}
	return Dir(resolved), err
}

// Join returns the path of an entry in the folder.
func (d Dir) Join(names ...string) string {
	return filepath.Join(append([]string{string(d)}, names...)...)
}

// Hash tells this installation from the others on the host.
func (d Dir) Hash() [sha256.Size]byte { return sha256.Sum256([]byte(d)) }

// Label is the name of the installation's parent cgroup and nft table.
func (d Dir) Label() string {
	hash := d.Hash()
	return fmt.Sprintf("muster-%x", hash[:6])
}

// Binary is the installation's copy of Muster's executable.
func (d Dir) Binary() string { return d.Join("muster") }

// Pools has a folder for each pool of shares.
func (d Dir) Pools() string { return d.Join("pools") }

// Volume is the folder of a volume, or for no name the one that holds them all.
func (d Dir) Volume(name string) string { return filepath.Join(d.volumes(), name) }

// makeFolders makes those that the supervisor writes in.
func (d Dir) makeFolders() error {
	return errors.Join(os.MkdirAll(d.disks(), 0o700), os.MkdirAll(d.volumes(), 0o700))
}

func (d Dir) disk(id string) string { return filepath.Join(d.disks(), id) }

func (d Dir) lockFile() string { return d.Join("holder.lock") }
func (d Dir) logFile() string  { return d.Join("holder.log") }
func (d Dir) disks() string    { return d.Join("instances") }
func (d Dir) volumes() string  { return d.Join("volumes") }

// linkMAC marks the host's link as ours. Unlike an alias, it is set in the call
// that makes the link, so no crash leaves a link unmarked.
func (d Dir) linkMAC() net.HardwareAddr {
	hash := d.Hash()
	return append(net.HardwareAddr{0x06}, hash[:5]...)
}

const socketName = "holder.sock"

// withSocket passes use an address of the supervisor's socket that fits in 108
// bytes however long the folder's path is.
func (d Dir) withSocket(use func(*net.UnixAddr) error) error {
	folder, err := os.Open(string(d))
	if err != nil {
		return err
	}
	defer discard(folder)
	return use(&net.UnixAddr{Net: "unix", Name: fdPath(folder) + "/" + socketName})
}

// fdPath is a short path to an open file, free of special characters.
func fdPath(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

// discard closes something whose Close has nothing to report.
func discard(c interface{ Close() error }) { _ = c.Close() }
