package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

const replyTimeout = time.Minute

// parseReference assumes no registry, so that a mistyped file name is sent nowhere.
func parseReference(location string) (name.Reference, error) {
	location = strings.TrimPrefix(location, "docker://")
	ref, err := name.ParseReference(location, name.WithDefaultRegistry(""))
	if err != nil || ref.Context().RegistryStr() == "" || strings.HasPrefix(location, ".") || strings.Contains(ref.Context().RepositoryStr(), ".tar") {
		return nil, errors.New("there is no such file or folder; for an image in a registry, give the host too, as in registry.example.com/team/node:1.2")
	}
	return ref, nil
}

func openRegistry(ctx context.Context, opts Options) (*Image, error) {
	ref, err := parseReference(opts.Location)
	if err != nil {
		return nil, err
	}
	if opts.Ref != "" {
		return nil, errors.New("--ref is for files and folders; put the tag in the reference")
	}
	web := remote.DefaultTransport.(*http.Transport).Clone()
	web.ResponseHeaderTimeout = replyTimeout
	puller, err := remote.NewPuller(remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(web))
	if err != nil {
		return nil, err
	}
	top, err := puller.Get(ctx, ref)
	if err != nil {
		return nil, explain(err)
	}

	// Blobs are fetched by digest alone, never from a URL that the image gives.
	img, err := blobs(func(d oci.Descriptor) (io.ReadCloser, error) {
		at := ref.Context().Digest(d.Digest.String())
		switch {
		case d.Digest.String() == top.Digest.String():
			return io.NopCloser(bytes.NewReader(top.Manifest)), nil
		case strings.Contains(d.MediaType, ".manifest.") || d.MediaType == oci.MediaTypeImageIndex:
			found, err := puller.Get(ctx, at)
			if err != nil {
				return nil, explain(err)
			}
			return io.NopCloser(bytes.NewReader(found.Manifest)), nil
		}
		layer, err := puller.Layer(ctx, at)
		if err != nil {
			return nil, explain(err)
		}
		blob, err := layer.Compressed()
		return blob, explain(err)
	}).resolve(oci.Descriptor{Digest: digest.Digest(top.Digest.String()), Size: top.Size})
	if err != nil {
		return nil, err
	}
	img.Closer = connections{web}
	return img, nil
}

type connections struct{ *http.Transport }

func (c connections) Close() error {
	c.CloseIdleConnections()
	return nil
}

func explain(err error) error {
	reply, replied := errors.AsType[*transport.Error](err)
	switch {
	case err == nil:
		return nil
	case !replied:
		return fmt.Errorf("cannot read from the registry: %w; check the host's name, or import a file from `docker save`", err)
	case reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden:
		return fmt.Errorf("the registry refuses: %w; check the name, and run `docker login` as the user who runs this", err)
	case reply.StatusCode == http.StatusNotFound:
		return fmt.Errorf("the registry does not have it: %w; check the name and the tag", err)
	}
	return err
}
