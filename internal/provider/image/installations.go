package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
)

// AddInstallation records that the installation with the given state file runs
// nodes on this store, so that whoever removes an image can ask that file
// whether it is needed. Installations that have been purged are forgotten.
func (s *Store) AddInstallation(stateFile string) error {
	if _, err := s.Installations(); err != nil {
		return err
	}
	err := os.Symlink(stateFile, s.path(installationsDir, digest.FromString(stateFile).Encoded()))
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("tell the image cache of this installation: %w", err)
	}
	return nil
}

// Installations returns the state files that were added and still exist, and forgets the others.
func (s *Store) Installations() (stateFiles []string, err error) {
	links, err := os.ReadDir(s.path(installationsDir))
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		path := s.path(installationsDir, link.Name())
		stateFile, err := os.Readlink(path)
		if err != nil || !isDigestName(link.Name()) {
			continue
		}
		if _, err := os.Stat(stateFile); errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(path) // another process may have got there first
			continue
		}
		stateFiles = append(stateFiles, stateFile)
	}
	slices.Sort(stateFiles)
	return stateFiles, nil
}
