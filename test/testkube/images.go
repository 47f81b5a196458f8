package testkube

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"

	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/server/config"
)

// cloneImages makes a containerd root that has the images already. Importing the
// stock image is slow, so that is done once, into a seed in Muster's cache. A
// clone has its own databases, and links to the seed's blobs and unpacked layers.
func (l *launch) cloneImages(ctx context.Context, root string) error {
	seed, err := l.seed(ctx)
	if err != nil {
		return fmt.Errorf("import the images: %w", err)
	}
	return filepath.WalkDir(seed, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		clone := filepath.Join(root, strings.TrimPrefix(path, seed))
		switch parent := filepath.Base(filepath.Dir(path)); {
		case parent == "snapshots" && entry.IsDir():
			if err := os.Symlink(path, clone); err != nil {
				return err
			}
			return fs.SkipDir
		case parent == "sha256":
			return os.Symlink(path, clone)
		case entry.IsDir():
			return os.MkdirAll(clone, 0o711)
		}
		data, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(clone, data, 0o600))
	})
}

// seed returns the containerd root that has today's images, and makes it if need be.
func (l *launch) seed(ctx context.Context) (string, error) {
	paths, err := config.Locate()
	if err != nil {
		return "", err
	}
	stock, err := stockImage(paths.Cache)
	if err != nil {
		return "", err
	}
	busybox, err := Busybox()
	if err != nil {
		return "", err
	}
	images := map[string]v1.Image{NodeImage: stock, BusyboxImage: busybox}
	key, err := exec.CommandContext(ctx, "containerd", "--version").Output()
	if err != nil {
		return "", err
	}
	for _, reference := range []string{NodeImage, BusyboxImage} {
		id, err := images[reference].ConfigName()
		if err != nil {
			return "", err
		}
		key = fmt.Append(key, reference, id)
	}

	// The layers hold setuid programs, so only root may enter.
	dir := filepath.Join(paths.Cache, "test-kubernetes")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	seed := filepath.Join(dir, digest.FromBytes(key).Encoded()[:16])
	if _, err := os.Stat(seed); err == nil {
		return seed, nil
	}
	draft := filepath.Join(dir, "draft")
	if err := errors.Join(os.RemoveAll(draft), l.importImages(ctx, draft, images)); err != nil {
		return "", err
	}
	return seed, os.Rename(draft, seed)
}

// importImages runs a containerd on root for as long as the import takes.
func (l *launch) importImages(ctx context.Context, root string, images map[string]v1.Image) error {
	socket, file := l.path("seed.sock"), l.path("seed.toml")
	const settings = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.grpc.v1.cri"]`
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		return err
	}
	daemon := exec.Command("containerd", "--config", file, "--root", root, "--state", l.path("seed"), "--address", socket)
	daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // the signal comes when the thread ends
	defer runtime.UnlockOSThread()
	if err := daemon.Start(); err != nil {
		return err
	}
	defer func() { _, _ = daemon.Process.Signal(syscall.SIGTERM), daemon.Wait() }()
	if err := until(ctx, "containerd", func(context.Context) error { _, err := os.Stat(socket); return err }); err != nil {
		return err
	}
	for reference, img := range images {
		tag, err := name.NewTag(reference)
		if err != nil {
			return err
		}
		archive, writer := io.Pipe()
		go func() { writer.CloseWithError(tarball.Write(tag, img, writer)) }()
		ctr := exec.CommandContext(ctx, "ctr", "--address", socket, "--namespace", "k8s.io", "images", "import", "-")
		ctr.Stdin = archive
		output, err := ctr.CombinedOutput()
		_ = archive.Close()
		if err != nil {
			return fmt.Errorf("%s: %w: %s", reference, err, output)
		}
	}
	return nil
}

func stockImage(cache string) (v1.Image, error) {
	store, err := image.Open(cache)
	if err != nil {
		return nil, err
	}
	stock, err := store.Get(image.DefaultName)
	if err != nil {
		return nil, err
	}
	hash, err := v1.NewHash(stock.Digest)
	if err != nil {
		return nil, err
	}
	return layout.Path(filepath.Join(cache, "images", "oci")).Image(hash)
}

// Busybox is BusyboxImage. It sleeps by default, so it also holds each Pod's namespaces.
func Busybox() (v1.Image, error) {
	plugins, err := pluginDir()
	if err != nil {
		return nil, err
	}
	program := filepath.Join(plugins, "busybox")
	binary, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	applets, err := exec.Command(program, "--list").Output()
	if err != nil {
		return nil, err
	}
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	err = errors.Join(w.WriteHeader(&tar.Header{Name: "bin/", Mode: 0o755}), w.WriteHeader(&tar.Header{Name: "tmp/", Mode: 0o1777}))
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			err = errors.Join(err, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}))
		}
	}
	err = errors.Join(err, w.WriteHeader(&tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(binary))}))
	_, written := w.Write(binary)
	if err := errors.Join(err, written, w.Close()); err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: []string{"PATH=/bin"}, Cmd: []string{"sh", "-c", "trap exit TERM; sleep 2147483647 & wait"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer))
}
