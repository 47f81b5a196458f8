package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Annotations of a manifest, beside the standard ones.
const (
	annotationSlurm   = "io.github.muster-hpc.slurm-version"
	annotationRecipe  = "io.github.muster-hpc.recipe"
	annotationUpdated = "io.github.muster-hpc.updated"
)

// entry is one image of the layout's index.
type entry struct {
	descriptor oci.Descriptor
	manifest   oci.Manifest
	// lost is true if a layer is not unpacked, as after somebody has deleted it.
	// Such an image counts as missing, but keeps its other files until it is removed or replaced.
	lost bool
}

func (e entry) name() string { return e.descriptor.Annotations[oci.AnnotationRefName] }

// recipe is empty unless e is a stock image.
func (e entry) recipe() string { return e.manifest.Annotations[annotationRecipe] }

func (e entry) id() string {
	switch {
	case e.name() == DefaultName:
		return DefaultID
	case e.name() == SystemdName && e.recipe() != "":
		return SystemdID
	}
	return "ami-0" + e.descriptor.Digest.Encoded()[:16]
}

func (e entry) isCalled(idOrName string) bool { return e.name() == idOrName || e.id() == idOrName }

func (e entry) image() Image {
	img := Image{
		ID:           e.id(),
		Name:         e.name(),
		SlurmVersion: e.manifest.Annotations[annotationSlurm],
		Digest:       e.descriptor.Digest.String(),
		UpdatedAt:    e.updatedAt(),
	}
	// An image without a readable date is still usable.
	img.CreatedAt, _ = time.Parse(time.RFC3339, e.manifest.Annotations[oci.AnnotationCreated])
	if p := e.descriptor.Platform; p != nil {
		img.Architecture = p.Architecture
	}
	if img.Architecture == "amd64" {
		img.Architecture = "x86_64"
	}
	for _, layer := range e.manifest.Layers {
		img.SizeBytes += layer.Size
	}
	return img
}

// builtOn reports whether e is base with further layers on top.
func (e entry) builtOn(base entry) bool {
	n := len(base.manifest.Layers)
	return len(e.manifest.Layers) > n &&
		slices.EqualFunc(e.manifest.Layers[:n], base.manifest.Layers, func(a, b oci.Descriptor) bool { return a.Digest == b.Digest })
}

// catalog is the images that exist, oldest first.
type catalog []entry

func (c catalog) find(idOrName string) (entry, error) {
	var known []string
	for _, e := range c {
		if e.lost {
			continue
		}
		if e.isCalled(idOrName) {
			return e, nil
		}
		known = append(known, e.name(), e.id())
	}
	switch idOrName {
	case DefaultName, DefaultID:
		return entry{}, fault.NotFound(resource(idOrName), "the stock image is not built yet; `muster image build` builds it")
	case SystemdName, SystemdID:
		return entry{}, fault.NotFound(resource(idOrName), "the stock image that boots systemd is not built yet; `muster image build systemd` builds it")
	}
	return entry{}, fault.NotFound(resource(idOrName),
		"there is no image %q%s; `muster image list` shows the images", idOrName, fault.Suggest(idOrName, known))
}

func (c catalog) without(name string) catalog {
	return slices.DeleteFunc(c, func(e entry) bool { return e.name() == name })
}

// locked runs fn under the catalog's lock. The wait is short, because holders
// only read small files and rename.
func (s *Store) locked(take func(*flock.Flock) error, fn func() error) error {
	lock := flock.New(s.path(catalogLock), flock.SetFlag(os.O_RDONLY))
	if err := take(lock); err != nil {
		return fmt.Errorf("lock the image cache: %w", err)
	}
	defer release(lock)
	return fn()
}

// release drops a lock. Closing its file does so even if unlocking fails.
func release(lock *flock.Flock) { _ = lock.Close() }

// view calls fn with the catalog, which does not change until fn returns.
// It creates nothing, so a server's looking does not hinder whoever deletes the cache.
func (s *Store) view(fn func(catalog) error) error {
	read := func() error {
		c, err := s.readCatalog()
		if err != nil {
			return err
		}
		return fn(c)
	}
	if _, err := os.Stat(s.path(catalogLock)); errors.Is(err, fs.ErrNotExist) {
		return read() // nothing can change the catalog without that file
	}
	return s.locked((*flock.Flock).RLock, read)
}

// update replaces the catalog with what change returns, in one rename, and then
// moves whatever is no longer needed into w.
func (s *Store) update(w *workspace, change func(catalog) (catalog, error)) error {
	return s.locked((*flock.Flock).Lock, func() error {
		c, err := s.readCatalog()
		if err != nil {
			return err
		}
		if c, err = change(c); err != nil {
			return err
		}
		index := oci.Index{
			Versioned: specs.Versioned{SchemaVersion: 2},
			MediaType: oci.MediaTypeImageIndex,
			Manifests: []oci.Descriptor{},
		}
		for _, e := range c {
			index.Manifests = append(index.Manifests, e.descriptor)
		}
		if err := w.replaceJSON(s.path(layoutDir, oci.ImageLayoutFile), oci.ImageLayout{Version: oci.ImageLayoutVersion}); err != nil {
			return err
		}
		if err := w.replaceJSON(s.path(layoutDir, oci.ImageIndexFile), index); err != nil {
			return err
		}
		return s.collect(c, w)
	})
}

func (s *Store) readCatalog() (catalog, error) {
	var index oci.Index
	if err := readJSON(s.path(layoutDir, oci.ImageIndexFile), &index); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, s.damaged(err)
	}
	var c catalog
	for _, d := range index.Manifests {
		if err := d.Digest.Validate(); err != nil {
			return nil, s.damaged(err)
		}
		e := entry{descriptor: d}
		if err := readJSON(s.blob(d.Digest), &e.manifest); errors.Is(err, fs.ErrNotExist) {
			continue // somebody has deleted it, and nothing is known of the image
		} else if err != nil {
			return nil, s.damaged(err)
		}
		e.lost = slices.ContainsFunc(s.lowerDirs(e), func(dir string) bool {
			_, err := os.Stat(dir)
			return errors.Is(err, fs.ErrNotExist)
		})
		c = append(c, e)
	}
	return c, nil
}

func (s *Store) damaged(err error) error {
	return fmt.Errorf("read the image cache: %w; delete %s and build again, which replaces every running instance", err, s.dir)
}

// collect moves into w every blob and layer that no image of c, and no replaced
// image that is still in use, refers to. The caller holds the catalog's lock.
func (s *Store) collect(c catalog, w *workspace) error {
	needed := map[string]bool{}
	keep := func(d digest.Digest, m oci.Manifest) {
		needed[d.Encoded()] = true
		needed[m.Config.Digest.Encoded()] = true
		for _, layer := range m.Layers {
			needed[layer.Digest.Encoded()] = true
		}
	}
	for _, e := range c {
		keep(e.descriptor.Digest, e.manifest)
	}

	users, err := os.ReadDir(s.path(usersDir))
	if err != nil {
		return err
	}
	for _, user := range users {
		if needed[user.Name()] || !isDigestName(user.Name()) {
			continue
		}
		// The lock is kept until the layers are gone, so no node starts on them meanwhile.
		d := digest.NewDigestFromEncoded(digest.SHA256, user.Name())
		lock := flock.New(s.userLock(d))
		free, err := lock.TryLock()
		if err != nil {
			return err
		}
		defer release(lock)
		if !free {
			var m oci.Manifest
			if err := readJSON(s.blob(d), &m); errors.Is(err, fs.ErrNotExist) {
				return nil // a node runs on layers that can no longer be named, so all stay
			} else if err != nil {
				return s.damaged(err)
			}
			keep(d, m)
		}
	}

	for _, dir := range []string{s.path(usersDir), s.path(layersDir), s.blobsDir()} {
		files, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, f := range files {
			if needed[f.Name()] || !isDigestName(f.Name()) {
				continue
			}
			if err := os.Rename(filepath.Join(dir, f.Name()), w.path(filepath.Base(dir)+"-"+f.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) inUse(manifest digest.Digest) (bool, error) {
	lock := flock.New(s.userLock(manifest))
	defer release(lock)
	free, err := lock.TryLock()
	return !free, err
}

func readJSON(path string, v any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// hold finds an image and marks it as in use until the lock is released.
func (s *Store) hold(idOrName string) (e entry, lock *flock.Flock, err error) {
	err = s.view(func(c catalog) error {
		if e, err = c.find(idOrName); err != nil {
			return err
		}
		lock = flock.New(s.userLock(e.descriptor.Digest))
		return lock.RLock()
	})
	return e, lock, err
}
