package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sample makes an image of two layers, whose working directory is its label.
func sample(t *testing.T, architecture, label string) v1.Image {
	t.Helper()
	img, err := random.Image(256, 2)
	must(t, err)
	config, err := img.ConfigFile()
	must(t, err)
	config.OS, config.Architecture, config.Config.WorkingDir = "linux", architecture, label
	img, err = mutate.ConfigFile(img, config)
	must(t, err)
	return img
}

func platforms(t *testing.T, architectures ...string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, a := range architectures {
		platform := v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: a}}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: sample(t, a, a), Descriptor: platform})
	}
	return index
}

func writeLayout(t *testing.T, images map[string]v1.Image) layout.Path {
	t.Helper()
	dir, err := layout.Write(t.TempDir(), empty.Index)
	must(t, err)
	for ref, img := range images {
		must(t, dir.AppendImage(img, layout.WithAnnotations(map[string]string{oci.AnnotationRefName: ref})))
	}
	return dir
}

func writeFile(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "image.tar")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func tarOf(t *testing.T, dir layout.Path) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	must(t, archive.AddFS(os.DirFS(string(dir))))
	must(t, archive.Close())
	return data.Bytes()
}

func gzipOf(t *testing.T, plain []byte) []byte {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	_, err := w.Write(plain)
	must(t, err)
	must(t, w.Close())
	return data.Bytes()
}

// serve starts a registry that only the user "me" may read below /private.
func serve(t *testing.T) (host string) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, _, _ := r.BasicAuth(); user != "me" && r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/private/") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func tag(t *testing.T, text string) name.Tag {
	parsed, err := name.NewTag(text)
	must(t, err)
	return parsed
}

// read returns an image's label, having checked each layer against its digest.
func read(t *testing.T, location, ref string) (string, error) {
	img, err := Open(t.Context(), Options{Location: location, Ref: ref, Scratch: filepath.Join(t.TempDir(), "plain"), MaxBytes: 1 << 20})
	if err != nil {
		return "", err
	}
	defer img.Close()
	for _, layer := range img.Layers {
		stored, err := layer.Open()
		if err != nil {
			return "", err
		}
		var plain bytes.Buffer
		err = Decompress(t.Context(), &plain, stored, 1<<20)
		must(t, stored.Close())
		if err != nil {
			return "", err
		}
		if got := digest.FromBytes(plain.Bytes()); got != layer.DiffID || len(img.Layers) != 2 {
			t.Errorf("one of %d layers is %s, want %s", len(img.Layers), got, layer.DiffID)
		}
	}
	return img.Config.WorkingDir, nil
}

func TestEveryKindOfSource(t *testing.T) {
	a, b := sample(t, runtime.GOARCH, "a"), sample(t, runtime.GOARCH, "b")
	one, two := writeLayout(t, map[string]v1.Image{"a": a}), writeLayout(t, map[string]v1.Image{"a": a, "b": b})
	nested := writeLayout(t, nil)
	must(t, nested.AppendIndex(platforms(t, "s390x", runtime.GOARCH)))
	var saved bytes.Buffer
	must(t, tarball.MultiWrite(map[name.Tag]v1.Image{tag(t, "node:a"): a, tag(t, "node:b"): b}, &saved))
	host := serve(t)
	must(t, remote.Write(tag(t, host+"/node"), a))
	must(t, remote.WriteIndex(tag(t, host+"/node:all"), platforms(t, "s390x", runtime.GOARCH)))
	must(t, remote.Write(tag(t, host+"/private/node"), b))
	login := `{"auths": {"` + host + `": {"username": "me", "password": "made up"}}}`
	must(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(login), 0o600))
	id, err := a.Digest()
	must(t, err)

	for what, c := range map[string]struct{ location, ref, want string }{
		"a layout":              {string(one), "", "a"},
		"one of two":            {string(two), "b", "b"},
		"an index of platforms": {string(nested), "", runtime.GOARCH},
		"a layout's tar":        {writeFile(t, tarOf(t, two)), "a", "a"},
		"docker save":           {writeFile(t, saved.Bytes()), "node:b", "b"},
		"docker save | gzip":    {writeFile(t, gzipOf(t, saved.Bytes())), "node:a", "a"},
		"a registry":            {host + "/node", "", "a"},
		"a digest":              {"docker://" + host + "/node@" + id.String(), "", "a"},
		"a registry's index":    {host + "/node:all", "", runtime.GOARCH},
		"a login":               {host + "/private/node", "", "b"},
	} {
		if got, err := read(t, c.location, c.ref); got != c.want || err != nil {
			t.Errorf("%s: got %q (%v), want %q", what, got, err, c.want)
		}
	}
}

func TestBadSources(t *testing.T) {
	img := sample(t, runtime.GOARCH, "a")
	manifest, err := img.Manifest()
	must(t, err)
	config, layer := "blobs/sha256/"+manifest.Config.Digest.Hex, "blobs/sha256/"+manifest.Layers[1].Digest.Hex
	// altered returns a layout in which change has replaced one file.
	altered := func(file string, change func(path string, old []byte) error) string {
		dir := string(writeLayout(t, map[string]v1.Image{"a": img}))
		path := filepath.Join(dir, file)
		old, err := os.ReadFile(path)
		must(t, err)
		must(t, os.Remove(path))
		must(t, change(path, old))
		return dir
	}
	edited := func(file, from, to string) string {
		return altered(file, func(path string, old []byte) error {
			return os.WriteFile(path, bytes.Replace(old, []byte(from), []byte(to), 1), 0o600)
		})
	}
	two := writeLayout(t, map[string]v1.Image{"a": img, "b": img})
	foreignIndex, deep := writeLayout(t, nil), writeLayout(t, nil)
	must(t, foreignIndex.AppendIndex(platforms(t, "s390x", "ppc64le")))
	index := platforms(t, runtime.GOARCH)
	for range maxNesting {
		index = mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index})
	}
	must(t, deep.AppendIndex(index))
	host := serve(t)

	for _, c := range []struct{ location, ref, want string }{
		{t.TempDir(), "", "not `docker export`"},
		{writeFile(t, []byte(strings.Repeat("<html>", 200))), "", "not a whole tar archive"},
		{writeFile(t, tarOf(t, two)[:600]), "", "not a whole tar archive"}, // within its second header, whatever the blobs are
		{writeFile(t, gzipOf(t, make([]byte, 2<<20))), "", "more than the 1.0 MiB allowed"},
		{string(two), "", "holds 2 images; choose one with --ref"},
		{string(two), "c", `no image named "c"`},
		{string(writeLayout(t, map[string]v1.Image{"a": sample(t, "s390x", "")})), "", `it is for "linux/s390x"`},
		{string(foreignIndex), "", `"linux/s390x, linux/ppc64le"`},
		{string(deep), "", "nested more than"},
		{edited(config, "linux", "LINUX"), "", "does not match its digest"},
		{edited("index.json", "sha256:", "sha256:../../"), "", "is not a SHA-256 digest"},
		{edited("index.json", "{", strings.Repeat(" ", maxJSONBytes)+"{"), "", "larger than 4 MiB"},
		{altered(layer, func(path string, _ []byte) error { return os.WriteFile(path, gzipOf(t, []byte("other")), 0o600) }), "", "does not match its digest"},
		{altered(layer, func(string, []byte) error { return nil }), "", "is missing"},
		{altered(layer, func(path string, _ []byte) error { return syscall.Mkfifo(path, 0o600) }), "", "is not a file"},
		{altered(layer, func(path string, old []byte) error { return os.Symlink(writeFile(t, old), path) }), "", "escapes"},
		{host + "/absent", "", "does not have it"},
		{host + "/private/node", "", "docker login"},
		{host + "/node", "a", "put the tag in the reference"},
	} {
		if _, err := read(t, c.location, c.ref); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got error %v, want one with %q", err, c.want)
		}
	}
}

func TestAMistypedFileNameIsNoReference(t *testing.T) {
	for _, location := range []string{"", "node", "node:1", "team/node", "node.tar", "./out/node", "../node", "/srv/node", "v1.2/node.tar.gz"} {
		if ref, err := parseReference(location); err == nil {
			t.Errorf("%q was taken for %s", location, ref.Name())
		}
	}
}
