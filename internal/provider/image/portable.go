package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"github.com/gofrs/flock"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// What a portable image has on top of the image that it is made from.
const (
	portableProgram = "opt/muster/bin/muster"
	portableStorage = "opt/muster/storage/" // shared file systems are attached below, for root alone
)

// Portable is an image that runs without this host: one of the store's, with one
// more layer that holds Muster itself. It is made of the store's blobs, whose
// owners are those that a node sees, and not of the shifted layers.
type Portable struct {
	// From is the store's image.
	From Image

	config v1.ConfigFile
	layers []fileLayer
	work   *workspace
	inUse  *flock.Flock
}

// Portable adds the muster binary at program to an image. The same two always
// give the same result. The image cannot be removed until Close.
func (s *Store) Portable(idOrName, program string) (_ *Portable, err error) {
	p := &Portable{}
	if p.work, err = s.newWorkspace(); err != nil {
		return nil, err
	}
	var e entry
	if e, p.inUse, err = s.hold(idOrName); err == nil {
		err = readJSON(s.blob(e.manifest.Config.Digest), &p.config)
	}
	if err == nil {
		p.From = e.image()
		for _, layer := range e.manifest.Layers {
			p.layers = append(p.layers, plainLayer(s.blob(layer.Digest), layer.Digest, layer.Size))
		}
		err = p.addProgram(program)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close removes the image's temporary files.
func (p *Portable) Close() {
	if p.inUse != nil {
		release(p.inUse)
	}
	p.work.discard()
}

// Image returns the image with its layers as they are stored, uncompressed.
func (p *Portable) Image() (v1.Image, error) { return p.assemble(p.layers) }

// Tag names the image's content, so a kubelet that has the tag has this image.
func (p *Portable) Tag() string {
	text := p.From.Digest + p.layers[len(p.layers)-1].diffID.String()
	return digest.FromString(text).Encoded()[:12]
}

func (p *Portable) assemble(layers []fileLayer) (v1.Image, error) {
	config := p.config
	config.RootFS.DiffIDs = nil
	img, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &config)
	for _, layer := range layers {
		if err == nil {
			img, err = mutate.AppendLayers(img, layer)
		}
	}
	return img, err
}

func (p *Portable) addProgram(program string) error {
	binary, err := os.Open(program)
	if err != nil {
		return fmt.Errorf("read the muster binary: %w", err)
	}
	defer binary.Close()
	info, err := binary.Stat()
	if err != nil {
		return err
	}
	layer, err := p.writeLayer("muster.tar", func(out io.Writer) error {
		w := tar.NewWriter(out)
		for _, header := range []tar.Header{
			{Name: "opt/", Mode: 0o755},
			{Name: "opt/muster/", Mode: 0o755},
			{Name: portableStorage, Mode: 0o700},
			{Name: path.Dir(portableProgram) + "/", Mode: 0o755},
			{Name: portableProgram, Mode: 0o755, Size: info.Size()},
		} {
			header.ModTime = time.Unix(0, 0)
			if err := w.WriteHeader(&header); err != nil {
				return err
			}
		}
		_, err := io.Copy(w, binary)
		return errors.Join(err, w.Close())
	})
	p.layers = append(p.layers, layer)
	return err
}

// writeLayer keeps what write produces in the workspace.
func (p *Portable) writeLayer(name string, write func(io.Writer) error) (fileLayer, error) {
	file, err := os.Create(p.work.path(name))
	if err != nil {
		return fileLayer{}, err
	}
	digester := digest.SHA256.Digester()
	err = write(io.MultiWriter(file, digester.Hash()))
	size, seekErr := file.Seek(0, io.SeekCurrent)
	return plainLayer(file.Name(), digester.Digest(), size), errors.Join(err, seekErr, file.Close())
}

// fileLayer is a layer whose digests are known, so nothing reads it to find them.
type fileLayer struct {
	plain, blob    string // the same file, unless the blob is compressed
	diffID, digest v1.Hash
	size           int64
	mediaType      types.MediaType
}

func plainLayer(file string, d digest.Digest, size int64) fileLayer {
	hash := v1.Hash{Algorithm: d.Algorithm().String(), Hex: d.Encoded()}
	return fileLayer{plain: file, blob: file, diffID: hash, digest: hash, size: size, mediaType: oci.MediaTypeImageLayer}
}

func (l fileLayer) Digest() (v1.Hash, error)             { return l.digest, nil }
func (l fileLayer) DiffID() (v1.Hash, error)             { return l.diffID, nil }
func (l fileLayer) Size() (int64, error)                 { return l.size, nil }
func (l fileLayer) MediaType() (types.MediaType, error)  { return l.mediaType, nil }
func (l fileLayer) Compressed() (io.ReadCloser, error)   { return os.Open(l.blob) }
func (l fileLayer) Uncompressed() (io.ReadCloser, error) { return os.Open(l.plain) }
