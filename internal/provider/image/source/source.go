// Package source reads an OCI image from a layout, an archive or a registry.
// It trusts none of them: every size is bounded and every digest checked.
package source

import (
	"context"
	_ "crypto/sha256" // go-digest finds its hash by registration
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/muster-hpc/muster/internal/lib/text"
)

const (
	maxJSONBytes = 4 << 20
	maxNesting   = 4 // of indexes
)

// Options says where an image is.
type Options struct {
	// Location is a folder, a file or a registry reference.
	Location string
	// Ref chooses among the images of a folder or file.
	Ref string
	// Scratch is a file that may be made, to hold a compressed archive's content.
	Scratch string
	// MaxBytes bounds that content.
	MaxBytes int64
}

// Image is an image for this machine's architecture. It must be closed.
type Image struct {
	io.Closer
	Config oci.ImageConfig
	// Layers are bottom first.
	Layers []Layer
}

// Layer is one layer of an Image.
type Layer struct {
	// DiffID is the digest that the layer claims to have once it is decompressed.
	DiffID digest.Digest
	// Open returns the layer as it is stored.
	Open func() (io.ReadCloser, error)
}

// blobs opens content by its descriptor, without checking it.
type blobs func(oci.Descriptor) (io.ReadCloser, error)

// Open finds an image. The context also bounds the reading of its layers.
func Open(ctx context.Context, opts Options) (*Image, error) {
	info, err := os.Stat(opts.Location)
	switch {
	case err == nil && info.IsDir():
		return openFolder(opts)
	case err == nil && info.Mode().IsRegular():
		return openArchive(ctx, opts)
	case err == nil:
		return nil, errors.New("it is neither a file nor a folder; save the image to a file first")
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	return openRegistry(ctx, opts)
}

// resolve follows a descriptor through any indexes to an image.
func (b blobs) resolve(d oci.Descriptor) (*Image, error) {
	for range maxNesting {
		var document struct {
			Manifests []oci.Descriptor `json:"manifests"`
			Config    oci.Descriptor   `json:"config"`
			Layers    []oci.Descriptor `json:"layers"`
		}
		err := b.readJSON(d, &document)
		if err != nil {
			return nil, err
		}
		if document.Config.Digest != "" {
			return b.image(document.Config, document.Layers)
		}
		if d, err = choosePlatform(document.Manifests); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("its indexes are nested more than %d deep; export the image alone", maxNesting-1)
}

func choosePlatform(manifests []oci.Descriptor) (oci.Descriptor, error) {
	if len(manifests) == 0 {
		return oci.Descriptor{}, errors.New("it holds no image in the OCI format or Docker's schema 2; export or push it again")
	}
	var others []string
	for _, d := range manifests {
		if isNative(d) {
			return d, nil
		}
		if d.Platform.OS != "unknown" { // an attestation
			others = append(others, d.Platform.OS+"/"+d.Platform.Architecture)
		}
	}
	return oci.Descriptor{}, foreign(others...)
}

func isNative(d oci.Descriptor) bool {
	return d.Platform == nil || d.Platform.OS == "linux" && d.Platform.Architecture == runtime.GOARCH
}

func foreign(platforms ...string) error {
	return fmt.Errorf("it is for %.200q and this machine is linux/%s; build or pull it with --platform linux/%[2]s", strings.Join(platforms, ", "), runtime.GOARCH)
}

func (b blobs) image(config oci.Descriptor, layers []oci.Descriptor) (*Image, error) {
	var parsed oci.Image
	if err := b.readJSON(config, &parsed); err != nil {
		return nil, err
	}
	var openers []func() (io.ReadCloser, error)
	for _, d := range layers {
		openers = append(openers, func() (io.ReadCloser, error) { return b.verified(d) })
	}
	return newImage(parsed, openers)
}

func newImage(config oci.Image, layers []func() (io.ReadCloser, error)) (*Image, error) {
	ids := config.RootFS.DiffIDs
	switch {
	case len(ids) == 0:
		return nil, errors.New("it has no file system; name a container image")
	case !isNative(oci.Descriptor{Platform: &config.Platform}):
		return nil, foreign(config.OS + "/" + config.Architecture)
	case len(ids) != len(layers):
		return nil, damaged("its configuration lists %d layers and its manifest %d", len(ids), len(layers))
	}
	img := &Image{Config: config.Config}
	for i, id := range ids {
		if err := checkDigest(id); err != nil {
			return nil, err
		}
		img.Layers = append(img.Layers, Layer{DiffID: id, Open: layers[i]})
	}
	return img, nil
}

// checkDigest must pass before a digest becomes part of a path.
func checkDigest(d digest.Digest) error {
	if d.Validate() != nil || d.Algorithm() != digest.SHA256 {
		return damaged("%.100q is not a SHA-256 digest", d)
	}
	return nil
}

func damaged(format string, args ...any) error {
	return fmt.Errorf(format+"; the image is damaged, so export or push it again", args...)
}

// verified returns a blob whose reader fails at the end unless the content is what d describes.
func (b blobs) verified(d oci.Descriptor) (io.ReadCloser, error) {
	if err := checkDigest(d.Digest); err != nil {
		return nil, err
	}
	blob, err := b(d)
	if err != nil {
		return nil, err
	}
	return &verifier{ReadCloser: blob, want: d, hash: d.Digest.Verifier()}, nil
}

type verifier struct {
	io.ReadCloser
	want oci.Descriptor
	hash digest.Verifier
	size int64
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	_, _ = v.hash.Write(p[:n]) // a hash never fails
	v.size += int64(n)
	if v.size > v.want.Size || errors.Is(err, io.EOF) && (v.size < v.want.Size || !v.hash.Verified()) {
		return n, damaged("the blob %s does not match its digest and size", v.want.Digest)
	}
	return n, err
}

func (b blobs) readJSON(d oci.Descriptor, v any) error {
	blob, err := b.verified(d)
	if err != nil {
		return err
	}
	defer blob.Close()
	return decodeJSON(blob, "the blob "+d.Digest.String(), v)
}

func decodeJSON(r io.Reader, what string, v any) error {
	data, err := io.ReadAll(io.LimitReader(r, maxJSONBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxJSONBytes {
		return damaged("%s is larger than %d MiB", what, maxJSONBytes>>20)
	}
	if err := json.Unmarshal(text.Decode(data), v); err != nil {
		return damaged("%s cannot be read (%w)", what, err)
	}
	return nil
}

// choose returns the index of the one image that has the name ref, or of the only image.
func choose(names [][]string, ref string) (int, error) {
	i := slices.IndexFunc(names, func(of []string) bool { return slices.Contains(of, ref) })
	all := strings.Join(slices.Concat(names...), ", ")
	switch {
	case len(names) == 0:
		return 0, errors.New("it holds no image; export one again")
	case ref == "" && len(names) == 1:
		return 0, nil
	case ref == "":
		return 0, fmt.Errorf("it holds %d images; choose one with --ref, from %.1000q", len(names), all)
	case i < 0:
		return 0, fmt.Errorf("it holds no image named %q; leave out --ref or choose from %.1000q", ref, all)
	}
	return i, nil
}
