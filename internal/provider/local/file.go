package local

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// makeFolder gives a folder its mode whatever the umask, and also if it exists.
func makeFolder(path string, mode fs.FileMode) error {
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// replaceFile changes the file at path in one step, or not at all.
func replaceFile(path string, content io.Reader, mode fs.FileMode) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // does nothing once it is in place
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// installBinary copies source to target unless they are equal. Running
// instances keep the file that they started with.
func installBinary(source, target string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if hasContent(target, file) {
		return nil
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return replaceFile(target, file, 0o755)
}

// hasContent reports false also if either cannot be read.
func hasContent(path string, content io.Reader) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	have, want := make([]byte, 1<<16), make([]byte, 1<<16)
	for {
		n, haveErr := io.ReadFull(file, have)
		m, wantErr := io.ReadFull(content, want)
		if !bytes.Equal(have[:n], want[:m]) {
			return false
		}
		if n == 0 {
			return errors.Is(haveErr, io.EOF) && errors.Is(wantErr, io.EOF)
		}
	}
}
