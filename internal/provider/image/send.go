package image

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A registry may read a whole layer back before it answers.
const pushReplyTimeout = 5 * time.Minute

// Target is the name that an image gets outside the store.
type Target struct {
	tag name.Tag // with no tag, if the image's content is to give one
}

// ParseTarget reads HOST/REPOSITORY[:TAG]. It assumes no registry, so that a
// slip sends nothing to a public one.
func ParseTarget(text string, plainHTTP bool) (Target, error) {
	options := []name.Option{name.WithDefaultRegistry(""), name.WithDefaultTag("")}
	if plainHTTP {
		options = append(options, name.Insecure)
	}
	tag, err := name.NewTag(text, options...)
	if err != nil || tag.RegistryStr() == "" || strings.HasPrefix(text, ".") || strings.HasSuffix(text, "/") || strings.Contains(text, "//") {
		return Target{}, fmt.Errorf("%.200q is not HOST/REPOSITORY[:TAG] in lower case, such as registry.example.com/hpc/muster", text)
	}
	return Target{tag}, nil
}

func (p *Portable) tagAt(target Target) name.Tag {
	if target.tag.TagStr() != "" {
		return target.tag
	}
	return target.tag.Tag(p.Tag())
}

// Export writes the image as `docker save` would, and returns its name in there.
func (p *Portable) Export(ctx context.Context, target Target, out io.Writer) (reference string, err error) {
	img, err := p.Image()
	if err != nil {
		return "", err
	}
	tag := p.tagAt(target)
	buffered := bufio.NewWriterSize(stoppable{ctx.Err, out}, tarBufferBytes)
	if err := tarball.Write(tag, img, buffered); err != nil {
		return "", err
	}
	return tag.String(), buffered.Flush()
}

// Push sends the image to a registry, with Docker's or Podman's logins, and
// returns a reference that will always mean this content.
func (p *Portable) Push(ctx context.Context, target Target, progress io.Writer) (reference string, err error) {
	tag := p.tagAt(target)
	web := remote.DefaultTransport.(*http.Transport).Clone()
	web.ResponseHeaderTimeout = pushReplyTimeout
	defer web.CloseIdleConnections()
	options := []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(web)}
	if err := p.pushConfig(tag.Repository, options); err != nil {
		return "", explainPush(tag, err)
	}

	var layers []fileLayer
	var size int64
	for i, plain := range p.layers {
		fmt.Fprintf(progress, "Compressing layer %d of %d (%s)\n", i+1, len(p.layers), humanize.Bytes(uint64(plain.size)))
		layer, err := p.compress(ctx, plain)
		if err != nil {
			return "", err
		}
		layers, size = append(layers, layer), size+layer.size
	}
	img, err := p.assemble(layers)
	if err != nil {
		return "", err
	}
	fmt.Fprintf(progress, "Sending what %s lacks of %s\n", tag.RegistryStr(), humanize.Bytes(uint64(size)))
	if err := remote.Write(tag, img, options...); err != nil {
		return "", explainPush(tag, err)
	}
	if tag.TagStr() == p.Tag() {
		return tag.String(), nil
	}
	// A kubelet that has an older image under a chosen tag would not look for this one.
	manifest, err := img.Digest()
	return tag.String() + "@" + manifest.String(), err
}

// pushConfig sends the smallest blob, so that a refusal comes before the long work of compressing.
func (p *Portable) pushConfig(repository name.Repository, options []remote.Option) error {
	img, err := p.Image()
	if err != nil {
		return err
	}
	config, err := partial.ConfigLayer(img)
	if err != nil {
		return err
	}
	return remote.WriteLayer(repository, config, options...)
}

// compress gives the same bytes each time, so a registry that has them is not sent them again.
func (p *Portable) compress(ctx context.Context, plain fileLayer) (fileLayer, error) {
	file, err := os.Open(plain.plain)
	if err != nil {
		return fileLayer{}, err
	}
	defer file.Close()
	layer, err := p.writeLayer(plain.diffID.Hex+".tar.gz", func(out io.Writer) error {
		buffered := bufio.NewWriterSize(stoppable{ctx.Err, out}, tarBufferBytes)
		zip, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // the level is sound
		if _, err := io.Copy(zip, file); err != nil {
			return err
		}
		return errors.Join(zip.Close(), buffered.Flush())
	})
	layer.plain, layer.diffID, layer.mediaType = plain.plain, plain.diffID, types.OCILayer
	return layer, err
}

func explainPush(tag name.Tag, err error) error {
	reply, replied := errors.AsType[*transport.Error](err)
	switch {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case !replied:
		return fmt.Errorf("cannot write to %s: %w; check the host's name, add --plain-http if it has no TLS, or use `muster image export`", tag.RegistryStr(), err)
	case reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%s refuses: %w; check the name, and run `docker login` as the user who runs this", tag.RegistryStr(), err)
	}
	return fmt.Errorf("push %s: %w", tag, err)
}

// stoppable is a writer that fails once its context has ended.
type stoppable struct {
	ended func() error
	io.Writer
}

func (s stoppable) Write(data []byte) (int, error) {
	if err := s.ended(); err != nil {
		return 0, err
	}
	return s.Writer.Write(data)
}
