package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/provider/image/source"
)

// ImportOptions describes an image that was made elsewhere.
type ImportOptions struct {
	// Name is the new image's name, which must be free.
	Name string
	// Source is an OCI layout as a folder or tar file, a file from `docker save`, or a registry reference.
	Source string
	// Ref chooses among the images of a folder or file.
	Ref string
	// Systemd makes the image's nodes boot systemd.
	Systemd bool
}

// budget is what an image's layers may still hold.
type budget struct{ bytes, files int64 }

const (
	maxImportBytes = 64 << 30
	maxImportFiles = 4_000_000
)

// Import makes an image of another's layers and one more, which adapts it to
// Muster. It refuses one that cannot be a node, with all the reasons, and tells
// progress, which may be nil, what else the image lacks.
func (s *Store) Import(ctx context.Context, opts ImportOptions, progress io.Writer) (Image, error) {
	var bad fault.List
	checkName(&bad, opts.Name)
	if err := cmp.Or(bad.Err(), s.view(func(c catalog) error { return c.checkFree(opts.Name) }), requireRunc()); err != nil {
		return Image{}, err
	}
	if progress == nil {
		progress = io.Discard
	}
	return s.runJob(ctx, opts.Name, progress, func(j *job) (Image, error) {
		j.report("Reading %s", opts.Source)
		layers, err := s.importLayers(ctx, j, opts.Source, opts.Ref)
		if err != nil {
			return Image{}, err
		}

		c, err := newContainer(j, layers.dirs, nil, nil)
		if err != nil {
			return Image{}, err
		}
		c.confined = true
		version, err := adapt(ctx, c, layers.config, opts.Systemd)
		if err != nil {
			return Image{}, err
		}
		j.report("Storing the image")
		return s.publish(ctx, j.workspace, draft{
			name: opts.Name, base: layers.descriptors, staged: layers.staged,
			tree: c.upper(), rootID: idmap.HostBase, slurmVersion: version,
		})
	})
}

// importer gathers an image's layers, from the store where it has them.
type importer struct {
	store *Store
	job   *job
	left  budget

	config      oci.ImageConfig
	descriptors []oci.Descriptor // bottom first
	dirs        []string         // top first
	staged      []digest.Digest
}

func (s *Store) importLayers(ctx context.Context, j *job, location, ref string) (*importer, error) {
	from, err := source.Open(ctx, source.Options{Location: location, Ref: ref, Scratch: j.path("archive"), MaxBytes: maxImportBytes})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	defer from.Close()
	i := &importer{store: s, job: j, left: budget{maxImportBytes, maxImportFiles}, config: from.Config}
	if err := i.addAll(ctx, from.Layers); err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return i, nil
}

func (i *importer) addAll(ctx context.Context, layers []source.Layer) error {
	if len(layers) >= maxLayers {
		return fmt.Errorf("it has %d layers and may have %d; squash some", len(layers), maxLayers-1)
	}
	for n, layer := range layers {
		// An overlay takes a directory only once, and the higher copy hides the lower.
		if slices.ContainsFunc(layers[n+1:], func(above source.Layer) bool { return above.DiffID == layer.DiffID }) {
			continue
		}
		d, dir, err := i.borrow(layer.DiffID)
		if err == nil && dir == "" {
			i.job.report("Unpacking layer %d of %d", n+1, len(layers))
			d, dir, err = i.stage(ctx, layer)
		}
		if err != nil {
			return fmt.Errorf("layer %d: %w", n+1, err)
		}
		i.descriptors, i.dirs = append(i.descriptors, d), slices.Insert(i.dirs, 0, dir)
	}
	return nil
}

// borrow returns the store's copy of a layer, if any, and holds an image that has it.
func (i *importer) borrow(id digest.Digest) (d oci.Descriptor, dir string, err error) {
	err = i.store.view(func(c catalog) error {
		for _, e := range c {
			if n := slices.IndexFunc(e.manifest.Layers, func(l oci.Descriptor) bool { return l.Digest == id }); n >= 0 && !e.lost {
				d, dir = e.manifest.Layers[n], i.store.layerDir(id)
				lock := flock.New(i.store.userLock(e.descriptor.Digest))
				i.job.held = append(i.job.held, lock)
				return lock.RLock()
			}
		}
		return nil
	})
	return d, dir, err
}

// stage unpacks a layer into the workspace, but only once its digest is known to be right.
func (i *importer) stage(ctx context.Context, layer source.Layer) (d oci.Descriptor, dir string, err error) {
	stored, err := layer.Open()
	if err != nil {
		return d, "", err
	}
	defer stored.Close()
	blob, err := os.Create(i.job.blob(layer.DiffID))
	if err != nil {
		return d, "", err
	}
	defer blob.Close()
	hash := layer.DiffID.Verifier()
	if err := source.Decompress(ctx, io.MultiWriter(blob, hash), stored, i.left.bytes); err != nil {
		return d, "", err
	}
	if !hash.Verified() {
		return d, "", fmt.Errorf("its content does not match its digest %s; the image is damaged, so export or push it again", layer.DiffID)
	}
	size, err := blob.Seek(0, io.SeekCurrent)
	if err != nil {
		return d, "", err
	}

	dir, before := i.job.layerDir(layer.DiffID), i.left.bytes
	if err := unpackForeign(ctx, io.NewSectionReader(blob, 0, size), dir, &i.left); err != nil {
		return d, "", err
	}
	i.left.bytes = min(i.left.bytes, before-size) // only sparse files make the tree the larger
	i.staged = append(i.staged, layer.DiffID)
	return oci.Descriptor{MediaType: oci.MediaTypeImageLayer, Digest: layer.DiffID, Size: size}, dir, nil
}

func (b *budget) spend(bytes int64) error {
	if b.files--; b.files < 0 || bytes > b.bytes {
		return errors.New("an image may hold " + humanize.IBytes(maxImportBytes) + " in " + humanize.Comma(maxImportFiles) +
			" files, and this one has more; keep large data on a shared file system")
	}
	b.bytes -= bytes
	return nil
}
