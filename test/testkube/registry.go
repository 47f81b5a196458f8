package testkube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
)

// serveRegistry serves Registry, from dir, until ctx ends.
func serveRegistry(ctx context.Context, dir string) error {
	listener, err := net.Listen("tcp", Registry)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithBlobHandler(registry.NewDiskBlobHandler(dir)))}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }() // it returns when it is closed
	return nil
}

// LoadMuster gives every node the stock image with the given muster binary, as
// `muster image push` would make it, and returns its reference. Only the
// binary's layer travels, since the nodes have the rest.
func (c *Cluster) LoadMuster(ctx context.Context, binary string) (reference string, err error) {
	paths, err := config.Locate()
	if err != nil {
		return "", err
	}
	store, err := image.Open(paths.Cache)
	if err != nil {
		return "", err
	}
	portable, err := store.Portable(image.DefaultName, binary)
	if err != nil {
		return "", err
	}
	defer portable.Close()
	img, err := portable.Image()
	if err != nil {
		return "", err
	}
	tag, err := name.NewTag(Registry+"/muster/default:"+portable.Tag(), name.Insecure)
	if err != nil {
		return "", err
	}
	if err := pushTop(ctx, tag, img); err != nil {
		return "", fmt.Errorf("push %s: %w", tag, err)
	}
	var pulls errgroup.Group
	sockets, _ := filepath.Glob(filepath.Join(c.Dir, "*", "containerd.sock")) // the pattern is sound
	for _, socket := range sockets {
		pulls.Go(func() error {
			ctr := exec.CommandContext(ctx, "ctr", "--address", socket, "--namespace", "k8s.io", "images", "pull", "--plain-http", tag.String())
			ctr.Env = []string{} // no proxy
			if output, err := ctr.CombinedOutput(); err != nil {
				return fmt.Errorf("pull %s: %w: %s", tag, err, output[max(0, len(output)-500):])
			}
			return nil
		})
	}
	return tag.String(), pulls.Wait()
}

// pushTop pushes an image without any layer but its last.
func pushTop(ctx context.Context, tag name.Tag, img v1.Image) error {
	layers, err := img.Layers()
	if err != nil {
		return err
	}
	configuration, err := partial.ConfigLayer(img)
	if err != nil {
		return err
	}
	options := []remote.Option{remote.WithContext(ctx), remote.WithTransport(&http.Transport{})}
	return errors.Join(
		remote.WriteLayer(tag.Repository, layers[len(layers)-1], options...),
		remote.WriteLayer(tag.Repository, configuration, options...),
		remote.Put(tag, manifestOnly{img}, options...),
	)
}

// manifestOnly hides an image's layers, which remote.Put would push.
type manifestOnly struct{ partial.WithRawManifest }

func (manifestOnly) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
