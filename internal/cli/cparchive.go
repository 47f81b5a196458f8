package cli

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// pack writes sources as a tar archive. A source that is a link is followed,
// and links within it stay links. What cannot be read is passed over, and named at the end.
func pack(to io.Writer, sources []source, stages staging) error {
	buffered := bufio.NewWriterSize(to, 64<<10)
	archive := tar.NewWriter(buffered)
	var unread []error
	madeStages := map[string]bool{}
	for _, s := range sources {
		top, err := filepath.EvalSymlinks(s.path)
		if err != nil {
			unread = append(unread, err)
			continue
		}
		err = filepath.WalkDir(top, func(file string, _ fs.DirEntry, err error) error {
			var header *tar.Header
			var content io.ReadCloser
			if err == nil {
				header, content, err = openEntry(file)
			}
			if err != nil {
				unread = append(unread, err)
				return nil
			}
			defer func() { _ = content.Close() }()
			name := s.nameFor(top, file)
			if header.Typeflag == tar.TypeDir && stages.existing[name] {
				return nil // it keeps its mode
			}
			var stage string
			header.Name, stage = stages.place(name)
			if !madeStages[stage] {
				madeStages[stage] = true
				if err := archive.WriteHeader(&tar.Header{Format: tar.FormatGNU, Typeflag: tar.TypeDir, Name: stage, Mode: 0o700, ModTime: time.Now()}); err != nil {
					return err
				}
			}
			if err = archive.WriteHeader(header); err == nil {
				_, err = io.CopyN(archive, content, header.Size)
			}
			if errors.Is(err, io.EOF) {
				return fmt.Errorf("%q shrank while it was copied", file)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return errors.Join(append(unread, archive.Close(), buffered.Flush())...)
}

func openEntry(file string) (*tar.Header, io.ReadCloser, error) {
	info, err := os.Lstat(file)
	if err != nil {
		return nil, nil, err
	}
	// GNU's format takes names as bytes, in any encoding.
	header := &tar.Header{Format: tar.FormatGNU, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	content := io.NopCloser(nil)
	switch info.Mode().Type() {
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		content, err = os.Open(file)
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = os.Readlink(file)
	default:
		err = notCopied(file)
	}
	return header, content, err
}

func notCopied(name string) error {
	return fmt.Errorf("%q was not copied, as it is not a file, a folder or a symbolic link", name)
}

// unpack writes what a node sent for one source. Whatever the archive says, it
// writes only at s.name in root, or below that; and no set-user-id bit or device.
func unpack(from io.Reader, root *os.Root, s source) error {
	archive := tar.NewReader(from)
	header, err := archive.Next()
	switch {
	case errors.Is(err, io.EOF):
		_, err = io.Copy(io.Discard, from) // the node is still saying why
		return cmp.Or(err, fmt.Errorf("the node sent nothing for %q", s.path))
	case err != nil:
		return err
	case !s.isDir && header.Typeflag == tar.TypeReg:
		return unpackFile(root, s.name, header, archive)
	case !s.isDir || header.Typeflag != tar.TypeDir:
		return notCopied(s.path)
	}
	made, err := makeDir(root, s.name)
	if err != nil {
		return err
	}
	below, err := root.OpenRoot(s.name)
	if err != nil {
		return err
	}
	defer func() { _ = below.Close() }()
	t := tree{root: below}
	header.Name = "."
	if made {
		t.newDirs = append(t.newDirs, header)
	}
	err = t.fill(archive)
	for _, dir := range slices.Backward(t.newDirs) {
		t.problems = append(t.problems, setModeAndTime(below, dir.Name, dir))
	}
	if problems := errors.Join(t.problems...); problems != nil {
		return errors.Join(problems, err)
	}
	return err
}

// tree is a folder being unpacked.
type tree struct {
	root *os.Root
	// newDirs get their modes last, as one may be read-only.
	newDirs  []*tar.Header
	problems []error
}

func (t *tree) fill(archive *tar.Reader) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		header.Name = path.Clean(header.Name)
		if !filepath.IsLocal(header.Name) {
			return fmt.Errorf("the node sent %q, which is outside the folder that was asked for", header.Name)
		}
		switch header.Typeflag {
		case tar.TypeReg:
			err = unpackFile(t.root, header.Name, header, archive)
		case tar.TypeSymlink:
			err = replace(t.root, header.Name, func(temp string) error { return t.root.Symlink(header.Linkname, temp) })
		case tar.TypeDir:
			var made bool
			if made, err = makeDir(t.root, header.Name); made {
				t.newDirs = append(t.newDirs, header)
			}
		default:
			t.problems = append(t.problems, notCopied(header.Name))
		}
		if err != nil {
			return err
		}
	}
}

func makeDir(root *os.Root, name string) (made bool, err error) {
	if err = root.Mkdir(name, 0o700); !errors.Is(err, fs.ErrExist) {
		return err == nil, err
	}
	info, err := root.Stat(name)
	if err == nil && !info.IsDir() {
		err = fmt.Errorf("a folder cannot replace the file %q", filepath.Join(root.Name(), name))
	}
	return false, err
}

func unpackFile(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	return replace(root, name, func(temp string) error {
		file, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close(), setModeAndTime(root, temp, header))
	})
}

// replace makes a file aside and renames it, so a copy that is cut short leaves the old one whole.
func replace(root *os.Root, name string, create func(temp string) error) error {
	if old, err := root.Lstat(name); err == nil && old.Mode().Type()&^fs.ModeSymlink != 0 {
		return fmt.Errorf("a file cannot replace %q, which is a folder or a special file", filepath.Join(root.Name(), name))
	}
	temp := path.Join(path.Dir(name), ".muster-"+rand.Text())
	err := create(temp)
	if err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp) // it may not have been made
	}
	return err
}

func setModeAndTime(root *os.Root, name string, header *tar.Header) error {
	return errors.Join(root.Chtimes(name, time.Time{}, header.ModTime), root.Chmod(name, fs.FileMode(header.Mode).Perm()))
}
