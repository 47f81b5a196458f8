package image

import (
	"context"
	_ "crypto/sha256" // go-digest finds its hash by registration
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Where a workspace holds a new layer until it is published.
const (
	stagedBlob = "layer.tar"
	stagedTree = "layer"
)

// draft is a finished tree that is not yet an image.
type draft struct {
	name         string
	base         []oci.Descriptor // the layers under tree, bottom first
	staged       []digest.Digest  // those of them that are still in the workspace
	tree         string
	rootID       int // the host id that owns root's files in tree
	slurmVersion string
	recipe       string    // of a stock image only
	updatedAt    time.Time // zero if it has never had Debian's updates
}

// publish makes d an image. Nothing refers to its files until the last rename.
// A stock image replaces its forerunner; any other name must be free.
func (s *Store) publish(ctx context.Context, w *workspace, d draft) (Image, error) {
	layer, err := stageLayer(ctx, w, d)
	if err != nil {
		return Image{}, err
	}
	e, err := stageManifest(w, d, layer)
	if err != nil {
		return Image{}, err
	}
	if err := errors.Join(syncFileSystem(w.dir), ctx.Err()); err != nil {
		return Image{}, err
	}

	err = s.update(w, func(c catalog) (catalog, error) {
		if d.name != DefaultName && d.recipe == "" {
			if err := c.checkFree(d.name); err != nil {
				return nil, err
			}
		}
		for _, below := range d.staged {
			if err := errors.Join(moveIfAbsent(w.blob(below), s.blob(below)), moveIfAbsent(w.layerDir(below), s.layerDir(below))); err != nil {
				return nil, err
			}
		}
		config, manifest := e.manifest.Config.Digest, e.descriptor.Digest
		return append(c.without(d.name), e), errors.Join(
			moveIfAbsent(w.path(stagedBlob), s.blob(layer.Digest)),
			moveIfAbsent(w.path(stagedTree), s.layerDir(layer.Digest)),
			moveIfAbsent(w.path(config.Encoded()), s.blob(config)),
			moveIfAbsent(w.path(manifest.Encoded()), s.blob(manifest)),
			s.makeUserLock(manifest),
		)
	})
	if err != nil {
		return Image{}, err
	}
	return e.image(), nil
}

func (c catalog) checkFree(name string) error {
	if slices.ContainsFunc(c, func(e entry) bool { return e.name() == name && !e.lost }) {
		return fault.Exists(resource(name),
			"image %s exists already; choose another name, or remove it with `muster image rm %[1]s`", name)
	}
	return nil
}

// stageLayer makes the draft's blob and its unpacked form. The blob is not
// compressed: that would slow the first start, and only a push gains by it.
func stageLayer(ctx context.Context, w *workspace, d draft) (oci.Descriptor, error) {
	blob, err := os.Create(w.path(stagedBlob))
	if err != nil {
		return oci.Descriptor{}, err
	}
	defer blob.Close()
	digester := digest.SHA256.Digester()
	if err := pack(ctx, d.tree, d.rootID, io.MultiWriter(blob, digester.Hash())); err != nil {
		return oci.Descriptor{}, err
	}
	size, err := blob.Seek(0, io.SeekCurrent)
	if err != nil {
		return oci.Descriptor{}, err
	}

	if d.rootID == 0 || len(d.base) == 0 {
		// For a whole root file system this is far quicker than unpacking.
		err = errors.Join(shiftOwners(d.tree), os.Rename(d.tree, w.path(stagedTree)))
	} else {
		// An upper directory carries its overlay's private attributes, so it is not reused.
		err = unpack(io.NewSectionReader(blob, 0, size), w.path(stagedTree))
	}
	return oci.Descriptor{MediaType: oci.MediaTypeImageLayer, Digest: digester.Digest(), Size: size}, err
}

func stageManifest(w *workspace, d draft, top oci.Descriptor) (e entry, err error) {
	created := time.Now().UTC().Truncate(time.Second)
	layers := append(slices.Clone(d.base), top)
	config := oci.Image{
		Created:  &created,
		Platform: oci.Platform{OS: "linux", Architecture: runtime.GOARCH},
		Config:   oci.ImageConfig{Env: []string{"PATH=" + systemPath}},
		RootFS:   oci.RootFS{Type: "layers"},
	}
	for _, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
	}

	e.manifest = oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: oci.MediaTypeImageManifest,
		Layers:    layers,
		Annotations: map[string]string{
			// The name keeps apart the ids of two images with the same content.
			oci.AnnotationTitle:   d.name,
			oci.AnnotationCreated: created.Format(time.RFC3339),
			annotationSlurm:       d.slurmVersion,
		},
	}
	if d.recipe != "" {
		e.manifest.Annotations[annotationRecipe] = d.recipe
	}
	if !d.updatedAt.IsZero() {
		e.manifest.Annotations[annotationUpdated] = d.updatedAt.UTC().Format(time.RFC3339)
	}
	if e.manifest.Config, err = stageJSON(w, oci.MediaTypeImageConfig, config); err != nil {
		return entry{}, err
	}
	e.descriptor, err = stageJSON(w, oci.MediaTypeImageManifest, e.manifest)
	e.descriptor.Platform = &config.Platform
	e.descriptor.Annotations = map[string]string{oci.AnnotationRefName: d.name}
	return e, err
}

// stageJSON writes v into the workspace, named by its digest.
func stageJSON(w *workspace, mediaType string, v any) (oci.Descriptor, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return oci.Descriptor{}, err
	}
	d := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	return d, os.WriteFile(w.path(d.Digest.Encoded()), data, 0o600)
}

// moveIfAbsent leaves an existing destination alone: it is named by its
// content, and a node may be running on it.
func moveIfAbsent(from, to string) error {
	if _, err := os.Lstat(to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(from, to)
}

// syncFileSystem keeps a power cut from leaving a listed image with empty files.
func syncFileSystem(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(f.Fd())), f.Close())
}
