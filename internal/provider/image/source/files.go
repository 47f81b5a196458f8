package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	// dockerManifest is the table of contents that `docker save` writes.
	dockerManifest = "manifest.json"
	// fullName is where Docker and containerd put a name with its repository.
	fullName = "io.containerd.image.name"
)

// files opens the regular files of a folder or an archive, and none outside it.
type files func(name string) (io.ReadCloser, error)

func openFolder(opts Options) (*Image, error) {
	root, err := os.OpenRoot(opts.Location)
	if err != nil {
		return nil, err
	}
	return files(func(name string) (io.ReadCloser, error) {
		// Opening a named pipe would otherwise wait for ever.
		file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return nil, err
		}
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
			return nil, errors.Join(damaged("%s is not a file", name), file.Close())
		}
		return file, nil
	}).image(opts.Ref, root)
}

// image gives owner to the image that it returns, or closes it.
func (f files) image(ref string, owner io.Closer) (img *Image, err error) {
	// Newer versions of Docker write both formats, and only their own lists every tag.
	switch {
	case f.has(dockerManifest) && !f.has("version"): // skopeo's dir format has both names
		img, err = f.dockerImage(ref)
	case f.has(oci.ImageIndexFile):
		img, err = f.layoutImage(ref)
	default:
		err = errors.New("it has no " + oci.ImageIndexFile + " and no " + dockerManifest + " of Docker's; " +
			"give an OCI layout, or the output of `docker save` (not `docker export`)")
	}
	if err != nil {
		return nil, errors.Join(err, owner.Close())
	}
	img.Closer = owner
	return img, nil
}

func (f files) has(name string) bool {
	file, err := f(name)
	if err == nil {
		_ = file.Close()
	}
	return !errors.Is(err, fs.ErrNotExist)
}

func (f files) require(name string) (io.ReadCloser, error) {
	file, err := f(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damaged("%.200q is missing", name)
	}
	return file, err
}

func (f files) readJSON(name string, v any) error {
	file, err := f.require(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return decodeJSON(file, fmt.Sprintf("%.200q", name), v)
}

func (f files) layoutImage(ref string) (*Image, error) {
	var index oci.Index
	if err := f.readJSON(oci.ImageIndexFile, &index); err != nil {
		return nil, err
	}
	if _, err := choosePlatform(index.Manifests); err != nil {
		return nil, err
	}
	native := slices.DeleteFunc(index.Manifests, func(d oci.Descriptor) bool { return !isNative(d) })
	names := make([][]string, len(native))
	for i, d := range native {
		for _, key := range []string{oci.AnnotationRefName, fullName} {
			if name := d.Annotations[key]; name != "" {
				names[i] = append(names[i], name)
			}
		}
		if names[i] == nil {
			names[i] = []string{d.Digest.String()}
		}
	}
	i, err := choose(names, ref)
	if err != nil {
		return nil, err
	}
	return blobs(func(d oci.Descriptor) (io.ReadCloser, error) {
		return f.require(path.Join(oci.ImageBlobsDir, "sha256", d.Digest.Encoded()))
	}).resolve(native[i])
}

// dockerImage reads a format that has no digests but those in the configuration.
func (f files) dockerImage(ref string) (*Image, error) {
	var saved []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := f.readJSON(dockerManifest, &saved); err != nil {
		return nil, err
	}
	names := make([][]string, len(saved))
	for i, s := range saved {
		if names[i] = s.RepoTags; len(s.RepoTags) == 0 {
			names[i] = []string{s.Config}
		}
	}
	i, err := choose(names, ref)
	if err != nil {
		return nil, err
	}
	var config oci.Image
	if err := f.readJSON(saved[i].Config, &config); err != nil {
		return nil, err
	}
	var layers []func() (io.ReadCloser, error)
	for _, name := range saved[i].Layers {
		layers = append(layers, func() (io.ReadCloser, error) { return f.require(name) })
	}
	return newImage(config, layers)
}
