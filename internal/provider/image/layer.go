package image

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/moby/go-archive"
	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

const (
	tarBufferBytes = 1 << 20

	// notInLayers is the kinds of file that are left out: nodes get their own /dev.
	notInLayers = fs.ModeDevice | fs.ModeSocket
)

// unpack extracts an uncompressed OCI layer into the new directory dir, as an
// overlay's lower directory with shifted owners. No entry can reach outside dir.
func unpack(layer io.Reader, dir string) error {
	if err := makeRoot(dir); err != nil {
		return err
	}
	shift := []user.IDMap{{ID: 0, ParentID: idmap.HostBase, Count: int64(idmap.Available())}}
	return archive.Unpack(bufio.NewReaderSize(layer, tarBufferBytes), dir, &archive.TarOptions{
		IDMap:          user.IdentityMapping{UIDMaps: shift, GIDMaps: shift},
		WhiteoutFormat: archive.OverlayWhiteoutFormat,
		InUserNS:       true, // leaves out device nodes
	})
}

// shiftOwners turns a tree that the host's root made into what packing and
// unpacking it would give.
func shiftOwners(dir string) error {
	return filepath.Walk(dir, func(file string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if info.Mode()&notInLayers != 0 {
			return os.Remove(file)
		}
		stat := info.Sys().(*syscall.Stat_t)
		if stat.Uid >= idmap.HostBase {
			return nil // made so, or a hard link to a file that is done
		}
		// A change of owner clears a file's capabilities and its setuid and setgid bits.
		const attribute = "security.capability"
		capabilities := make([]byte, 64)
		size, noCapabilities := unix.Lgetxattr(file, attribute, capabilities)
		err = os.Lchown(file, int(stat.Uid)+idmap.HostBase, int(stat.Gid)+idmap.HostBase)
		if err == nil && info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			err = os.Chmod(file, info.Mode())
		}
		if err == nil && noCapabilities == nil {
			err = unix.Lsetxattr(file, attribute, capabilities[:size], 0)
		}
		return err
	})
}

// makeRoot makes a directory that can be a node's "/".
func makeRoot(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return errors.Join(os.Chmod(dir, 0o755), os.Chown(dir, idmap.HostBase, idmap.HostBase))
}

// pack writes the tree at dir as an OCI layer, taking rootID from every owner
// and turning overlay whiteouts into OCI's. It stands in for archive.Tar, which
// only logs a file that it cannot read.
func pack(ctx context.Context, dir string, rootID int, out io.Writer) error {
	buffered := bufio.NewWriterSize(out, tarBufferBytes)
	p := packer{tar: tar.NewWriter(buffered), rootID: rootID, firstName: map[uint64]string{}}
	err := filepath.Walk(dir, func(file string, info fs.FileInfo, err error) error {
		if err := errors.Join(err, ctx.Err()); err != nil || file == dir {
			return err
		}
		return p.add(file, strings.TrimPrefix(file, dir+"/"), info)
	})
	if err != nil {
		return err
	}
	return errors.Join(p.tar.Close(), buffered.Flush())
}

type packer struct {
	tar       *tar.Writer
	rootID    int
	firstName map[uint64]string // by inode, for hard links
}

func (p *packer) add(file, name string, info fs.FileInfo) error {
	stat := info.Sys().(*syscall.Stat_t)
	switch {
	case strings.HasPrefix(info.Name(), archive.WhiteoutPrefix):
		return fmt.Errorf("/%s: an OCI image cannot hold a name that starts with %q; rename the file", name, archive.WhiteoutPrefix)
	case info.Mode()&fs.ModeCharDevice != 0 && stat.Rdev == 0:
		return p.addMarker(path.Join(path.Dir(name), archive.WhiteoutPrefix+info.Name()))
	case info.Mode()&notInLayers != 0:
		return nil
	}

	header, err := p.header(file, name, info)
	if err != nil {
		return err
	}
	if !info.IsDir() && stat.Nlink > 1 {
		if first, seen := p.firstName[stat.Ino]; seen {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		} else {
			p.firstName[stat.Ino] = name
		}
	}
	if err := p.tar.WriteHeader(header); err != nil {
		return err
	}
	switch {
	case info.IsDir() && isOpaque(file):
		return p.addMarker(path.Join(name, archive.WhiteoutOpaqueDir))
	case header.Size > 0:
		return p.addContent(file)
	}
	return nil
}

func (p *packer) header(file, name string, info fs.FileInfo) (header *tar.Header, err error) {
	var target string
	if info.Mode()&fs.ModeSymlink != 0 {
		if target, err = os.Readlink(file); err != nil {
			return nil, err
		}
	}
	if header, err = archive.FileInfoHeader(name, info, target); err != nil {
		return nil, err
	}
	header.Uid -= p.rootID
	header.Gid -= p.rootID
	return header, archive.ReadSecurityXattrToTarHeader(file, header)
}

func (p *packer) addMarker(name string) error {
	return p.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name})
}

func (p *packer) addContent(file string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	_, err = io.Copy(p.tar, f)
	return errors.Join(err, f.Close())
}

// isOpaque reports whether an overlay's upper directory hides those below it.
func isOpaque(dir string) bool {
	value := make([]byte, 1)
	n, err := unix.Lgetxattr(dir, opaqueAttribute(), value)
	return err == nil && string(value[:n]) == "y"
}
