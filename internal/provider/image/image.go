// Package image builds and keeps the root file systems that nodes run.
//
// An AMI is an OCI image. The store holds each one twice: in an OCI image
// layout, with the ids that a node sees, and as unpacked layers whose owners are
// shifted by idmap.HostBase, ready to be the lower directories of an overlay.
// Any number of processes may share a store.
package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

const (
	// DefaultName is the name of the stock image.
	DefaultName = "default"
	// DefaultID is the id of the stock image. It stays the same across rebuilds
	// and releases, so that stored node groups keep working.
	DefaultID = "ami-0d3b1a13c0de24110"
	// SystemdName is the name of the stock image that boots systemd.
	SystemdName = "systemd"
	// SystemdID is its id, which also stays the same.
	SystemdID = "ami-05157e3dc0de24110"
)

// Image describes one image.
type Image struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// SlurmVersion is what the image's slurmd reports, such as 24.11.5.
	SlurmVersion string `json:"slurmVersion"`
	// Architecture is spelt as EC2 does: x86_64 or arm64.
	Architecture string `json:"architecture"`
	// Digest is that of the OCI manifest.
	Digest string `json:"digest"`
	// SizeBytes counts every layer, also those shared with other images.
	SizeBytes int64     `json:"sizeBytes"`
	CreatedAt time.Time `json:"createdAt"`
	// UpdatedAt is when Muster last installed Debian's updates in it or its base, if ever.
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
}

// The entries of a store's directory.
const (
	layoutDir        = "oci"           // the OCI image layout; its index.json says which images exist
	layersDir        = "layers"        // an unpacked tree per layer digest
	usersDir         = "users"         // a directory per manifest digest, with the file that its users lock
	workDir          = "work"          // a workspace per build or removal in progress
	logsDir          = "logs"          // the output of builds that are running or have failed
	installationsDir = "installations" // a link to the state file of each installation that uses the store
	catalogLock      = "catalog.lock"  // shared to read the first three, exclusive to change them
	stockLock        = "stock.lock"    // held while a stock image is built
)

// Store is the set of images in one cache directory.
type Store struct {
	dir string
}

// Open opens the store in cacheDir, and creates it if need be.
func Open(cacheDir string) (*Store, error) {
	s, err := locate(cacheDir)
	if err == nil {
		err = s.Mend()
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("open the image cache: %w; run Muster as root", err)
	}
	if errors.Is(err, errForeignFolder) {
		return nil, fmt.Errorf("%w; move them away, or set MUSTER_CACHE to another directory", err)
	}
	if err != nil {
		return nil, fmt.Errorf("open the image cache: %w; set MUSTER_CACHE to a writable directory", err)
	}
	return s, nil
}

func locate(cacheDir string) (*Store, error) {
	dir, err := filepath.Abs(filepath.Join(cacheDir, "images"))
	return &Store{dir: dir}, err
}

// Mend creates whichever of the store's folders and locks are missing, as all
// are in a new store and in one that somebody has deleted.
func (s *Store) Mend() error {
	if err := s.checkOwned(); err != nil {
		return err
	}
	for _, dir := range []string{s.blobsDir(), s.path(layersDir), s.path(usersDir), s.path(workDir), s.path(logsDir), s.path(installationsDir)} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	// Layers hold setuid programs, which would give any host user a node's root id.
	if err := errors.Join(os.Chmod(s.dir, 0o700), touch(s.path(catalogLock))); err != nil {
		return err
	}
	return s.view(func(c catalog) (err error) {
		for _, e := range c {
			err = errors.Join(err, s.makeUserLock(e.descriptor.Digest))
		}
		return err
	})
}

// touch creates an empty file, unless there is one.
func touch(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// Cached is List for a store that need not exist. Unlike Open, it creates none.
func Cached(cacheDir string) ([]Image, error) {
	s, err := locate(cacheDir)
	if err != nil {
		return nil, err
	}
	return s.List()
}

// List returns every image, oldest first.
func (s *Store) List() ([]Image, error) {
	images := []Image{}
	err := s.view(func(c catalog) error {
		for _, e := range c {
			if !e.lost {
				images = append(images, e.image())
			}
		}
		return nil
	})
	return images, err
}

// Get returns the image with the given id or name, or a NotFound fault.
func (s *Store) Get(idOrName string) (Image, error) {
	e, err := s.find(idOrName)
	if err != nil {
		return Image{}, err
	}
	return e.image(), nil
}

// Rootfs returns an image's unpacked layers, top first, and a file on which the
// caller must hold a shared flock from before it mounts them until it is done.
// Only the host's root can reach either. If the image is removed or replaced
// before the lock is taken, opening the file or mounting the layers fails.
func (s *Store) Rootfs(id string) (layers []string, lockFile string, err error) {
	e, err := s.find(id)
	if err != nil {
		return nil, "", err
	}
	return s.lowerDirs(e), s.userLock(e.descriptor.Digest), nil
}

// Remove deletes an image and the layers that no other image needs. It returns
// a Conflict fault if a node runs on the image or another is built on it.
// needed, unless it is nil, has the last word: its error keeps the image.
func (s *Store) Remove(idOrName string, needed func(Image) error) error {
	w, err := s.newWorkspace()
	if err != nil {
		return err
	}
	defer w.discard()

	return s.update(w, func(c catalog) (catalog, error) {
		i := slices.IndexFunc(c, func(e entry) bool { return e.isCalled(idOrName) }) // a lost one too
		if i < 0 {
			_, err := c.find(idOrName)
			return nil, err
		}
		e := c[i]
		for _, other := range c {
			if other.builtOn(e) && !other.lost {
				return nil, fault.Conflict(resource(idOrName),
					"image %s is built on image %s; remove it first with `muster image rm %[1]s`", other.name(), e.name())
			}
		}
		used, err := s.inUse(e.descriptor.Digest)
		if err != nil {
			return nil, err
		}
		if used {
			return nil, fault.Conflict(resource(idOrName),
				"image %s is in use by a running node or build; stop that first (`muster down` stops every node)", e.name())
		}
		if needed != nil {
			if err := needed(e.image()); err != nil {
				return nil, err
			}
		}
		return c.without(e.name()), nil
	})
}

func (s *Store) find(idOrName string) (e entry, err error) {
	err = s.view(func(c catalog) error {
		e, err = c.find(idOrName)
		return err
	})
	return e, err
}

func (s *Store) lowerDirs(e entry) []string {
	var dirs []string
	for _, layer := range slices.Backward(e.manifest.Layers) {
		dirs = append(dirs, s.layerDir(layer.Digest))
	}
	return dirs
}

func (s *Store) path(elem ...string) string {
	return filepath.Join(s.dir, filepath.Join(elem...))
}

func (s *Store) blobsDir() string                { return s.path(layoutDir, "blobs", "sha256") }
func (s *Store) blob(d digest.Digest) string     { return filepath.Join(s.blobsDir(), d.Encoded()) }
func (s *Store) layerDir(d digest.Digest) string { return s.path(layersDir, d.Encoded()) }

// userLock is in a directory of its own so that, once the image is gone, a
// latecomer cannot create the file anew.
func (s *Store) userLock(manifest digest.Digest) string {
	return s.path(usersDir, manifest.Encoded(), "lock")
}

func (s *Store) makeUserLock(manifest digest.Digest) error {
	if err := os.MkdirAll(filepath.Dir(s.userLock(manifest)), 0o700); err != nil {
		return err
	}
	return touch(s.userLock(manifest))
}

func resource(idOrName string) fault.Resource {
	return fault.Resource{Type: "image", ID: idOrName}
}
