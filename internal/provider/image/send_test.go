package image

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// portableFiles is what tinyPortable holds. Its owners are not the shifted ones.
const portableFiles = `file 644 0:0 "upper"
opt 755 0:0 ""
opt/muster 755 0:0 ""
opt/muster/bin 755 0:0 ""
opt/muster/bin/muster 755 0:0 "the program"
opt/muster/storage 700 0:0 ""`

func tinyStore(t *testing.T) *Store {
	t.Helper()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	s := newStore(t)
	addTiny(t, s, "base", "", "lower")
	addTiny(t, s, "top", "base", "upper")
	return s
}

func tinyPortable(t *testing.T, s *Store, program string) *Portable {
	t.Helper()
	p, err := s.Portable("top", writeScript(t, program))
	must(t, err)
	t.Cleanup(p.Close)
	return p
}

func wantPortableFiles(t *testing.T, img v1.Image) {
	t.Helper()
	config, err := img.ConfigFile()
	must(t, err)
	layers, err := img.Layers()
	must(t, err)
	for i, layer := range layers {
		content, err := layer.Uncompressed()
		must(t, err)
		diffID, _, err := v1.SHA256(content)
		if must(t, errors.Join(err, content.Close())); diffID != config.RootFS.DiffIDs[i] {
			t.Errorf("layer %d is %s, and the configuration says %s", i, diffID, config.RootFS.DiffIDs[i])
		}
	}
	flat := mutate.Extract(img)
	defer flat.Close()
	var lines []string
	for files := tar.NewReader(flat); ; {
		h, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		content, err := io.ReadAll(files)
		must(t, err)
		lines = append(lines, fmt.Sprintf("%s %o %d:%d %q", strings.TrimSuffix(h.Name, "/"), h.Mode&0o7777, h.Uid, h.Gid, content))
	}
	slices.Sort(lines)
	if got := strings.Join(lines, "\n"); got != portableFiles {
		t.Errorf("the image holds:\n%s\nwant:\n%s", got, portableFiles)
	}
}

func targetAt(t *testing.T, text string) Target {
	t.Helper()
	target, err := ParseTarget(text, false)
	must(t, err)
	return target
}

func TestPushSendsAWholeImageAndThenOnlyWhatChanged(t *testing.T) {
	s := tinyStore(t)
	var uploads atomic.Int32
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch {
			uploads.Add(1)
		}
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	repository := server.Listener.Addr().String() + "/hpc/muster"
	push := func(program, to string, wantUploads int32) string {
		t.Helper()
		reference, err := tinyPortable(t, s, program).Push(t.Context(), targetAt(t, to), io.Discard)
		must(t, err)
		if got := uploads.Swap(0); got != wantUploads {
			t.Errorf("%d blobs went to %s, want %d", got, reference, wantUploads)
		}
		return reference
	}

	first := push("the program", repository, 4)
	if again := push("the program", repository, 0); again != first {
		t.Errorf("the same content is %s and then %s", first, again)
	}
	if upgraded := push("a newer program", repository, 2); upgraded == first {
		t.Errorf("other content is also %s", first)
	}
	pinned := push("the program", repository+":mine", 0)
	if !strings.HasPrefix(pinned, repository+":mine@sha256:") {
		t.Errorf("%s is not pinned to its content", pinned)
	}
	for _, text := range []string{first, pinned} {
		reference, err := name.ParseReference(text)
		must(t, err)
		img, err := remote.Image(reference)
		must(t, err)
		wantPortableFiles(t, img)
	}
}

func TestPushSaysWhyItFailsBeforeCompressing(t *testing.T) {
	p := tinyPortable(t, tinyStore(t), "the program")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	target := targetAt(t, server.Listener.Addr().String()+"/hpc/muster")
	var progress bytes.Buffer
	_, err := p.Push(t.Context(), target, &progress)
	wantError(t, err, "refuses", "docker login")
	server.Close()
	_, err = p.Push(t.Context(), target, &progress)
	wantError(t, err, "cannot write to", "muster image export")
	if progress.Len() > 0 {
		t.Errorf("it got as far as %q", &progress)
	}
}

func TestExportWritesWhatDockerSaveWould(t *testing.T) {
	p := tinyPortable(t, tinyStore(t), "the program")
	var file bytes.Buffer
	reference, err := p.Export(t.Context(), targetAt(t, "localhost/muster/top"), &file)
	must(t, err)
	tag, err := name.NewTag("localhost/muster/top:" + p.Tag())
	must(t, err)
	if reference != tag.String() {
		t.Errorf("the reference is %s, want %s", reference, tag)
	}
	img, err := tarball.Image(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(file.Bytes())), nil }, &tag)
	must(t, err)
	wantPortableFiles(t, img)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = p.Export(ended, targetAt(t, reference), io.Discard)
	wantError(t, err, "canceled")
}

func TestAnImageStaysWhileItIsSent(t *testing.T) {
	s := tinyStore(t)
	p, err := s.Portable("top", writeScript(t, "the program"))
	must(t, err)
	wantError(t, s.Remove("top", nil), "in use")
	p.Close()
	must(t, s.Remove("top", nil))
	_, err = s.Portable("top", writeScript(t, "the program"))
	wantError(t, err, `there is no image "top"`)
	wantEntries(t, s.path(workDir), 0)
}

func TestATargetMustNameItsRegistry(t *testing.T) {
	for _, text := range []string{
		"", "muster", "hpc/muster", "./muster.tar", "registry.example.com", "registry.example.com/", "registry.example.com/HPC",
		"https://registry.example.com/muster", "registry.example.com/muster:a b", "registry.example.com/muster@sha256:" + strings.Repeat("0", 64),
	} {
		_, err := ParseTarget(text, false)
		wantError(t, err, fmt.Sprintf("%q is not HOST/REPOSITORY", text))
	}
}
