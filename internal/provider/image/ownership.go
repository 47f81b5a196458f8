package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"
)

// The store deletes only in a folder that it made, and there only what has a
// name of its own making.

// workspacePrefix begins the name of every workspace.
const workspacePrefix = "muster-"

var errForeignFolder = errors.New("it has files that Muster did not write")

// checkOwned refuses a folder that has files but none of a store's locks.
func (s *Store) checkOwned() error {
	for _, lock := range []string{catalogLock, stockLock, usersDir + "/" + strings.Repeat("[0-9a-f]", 64) + "/lock"} {
		if found, _ := fs.Glob(os.DirFS(s.dir), lock); len(found) > 0 { // the patterns are sound
			return nil
		}
	}
	// The slash follows a folder that is a symbolic link.
	err := filepath.WalkDir(s.dir+"/", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
			return err
		case entry.Name() == catalogLock: // another process has just made the store
			return fs.SkipAll
		}
		return fmt.Errorf("%s is not an image cache, as %w, such as %s", s.dir, errForeignFolder, path)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func isWorkspaceName(name string) bool {
	number, found := strings.CutPrefix(name, workspacePrefix)
	return found && number != "" && strings.Trim(number, "0123456789") == ""
}

func isDigestName(name string) bool { return digest.SHA256.Validate(name) == nil }
