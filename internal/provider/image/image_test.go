package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

func TestImagesAreFoundByNameAndID(t *testing.T) {
	s := newStore(t)
	stock := addTiny(t, s, DefaultName, "", "bottom")
	science := addTiny(t, s, "science", DefaultName, "top")
	if stock.ID != DefaultID || science.ID != "ami-0"+science.Digest[len("sha256:"):][:16] ||
		!regexp.MustCompile(`^ami-0[0-9a-f]{16}$`).MatchString(DefaultID) {
		t.Errorf("got ids %s and %s", stock.ID, science.ID)
	}
	for _, key := range []string{"science", science.ID} {
		if got, err := s.Get(key); err != nil || got != science {
			t.Errorf("Get(%q) = %+v, %v; want %+v", key, got, err, science)
		}
	}
	layers, _ := startNode(t, s, science.ID)
	if len(layers) != 2 || readText(t, layers[0], "file") != "top" || readText(t, layers[1], "file") != "bottom" {
		t.Errorf("layers %v are not top first", layers)
	}

	_, err := s.Get("sciense")
	if !fault.Is(err, fault.KindNotFound) {
		t.Errorf("got %v, want NotFound", err)
	}
	wantError(t, err, "did you mean science")
}

func TestOpenKeepsOtherUsersOut(t *testing.T) {
	s := newStore(t)
	must(t, os.Chmod(s.dir, 0o755))
	_, err := Open(filepath.Dir(s.dir))
	must(t, err)
	if info, err := os.Stat(s.dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestLayoutIsOCI(t *testing.T) {
	s := newStore(t)
	addTiny(t, s, "base", "", "1")
	addTiny(t, s, "top", "base", "2")
	follow := func(d oci.Descriptor) string {
		blob := readText(t, s.path("oci", "blobs", "sha256", d.Digest.Encoded()))
		if digest.FromString(blob) != d.Digest || int64(len(blob)) != d.Size {
			t.Errorf("the blob does not match %+v", d)
		}
		return s.blob(d.Digest)
	}
	var (
		layout   oci.ImageLayout
		index    oci.Index
		manifest oci.Manifest
		config   oci.Image
	)
	must(t, readJSON(s.path("oci", "oci-layout"), &layout))
	must(t, readJSON(s.path("oci", "index.json"), &index))
	must(t, readJSON(follow(index.Manifests[1]), &manifest))
	must(t, readJSON(follow(manifest.Config), &config))
	if layout.Version != "1.0.0" || len(manifest.Layers) != 2 || config.OS != "linux" {
		t.Fatalf("got %+v, %+v, %+v", layout, manifest, config)
	}
	for i, layer := range manifest.Layers {
		if digest.FromString(readText(t, follow(layer))) != config.RootFS.DiffIDs[i] {
			t.Errorf("layer %d has the wrong diff id", i)
		}
	}
}

func TestRemove(t *testing.T) {
	s := newStore(t)
	addTiny(t, s, "base", "", "1")
	top := addTiny(t, s, "top", "base", "2")
	addTiny(t, s, "twin", "base", "2")
	_, stop := startNode(t, s, top.ID)

	for name, reason := range map[string]string{"base": "image top is built on image base", top.ID: "image top is in use"} {
		err := s.Remove(name, nil)
		wantError(t, err, reason)
		if !fault.Is(err, fault.KindConflict) {
			t.Errorf("got %v, want Conflict", err)
		}
	}
	wantNames(t, s, "base top twin")

	stop()
	_, lockFile, err := s.Rootfs(top.ID)
	must(t, err)
	must(t, s.Remove("top", nil))
	if os.WriteFile(lockFile, nil, 0o600) == nil {
		t.Error("a node could still lock the removed image")
	}
	layers, _, err := s.Rootfs("twin")
	must(t, err)
	if readText(t, layers[0], "file") != "2" {
		t.Error("the twin's layer changed")
	}

	must(t, errors.Join(s.Remove("twin", nil), s.Remove("base", nil)))
	for _, dir := range []string{s.blobsDir(), s.path(layersDir), s.path(usersDir), s.path(workDir)} {
		wantEntries(t, dir, 0)
	}
	if err := s.Remove("base", nil); !fault.Is(err, fault.KindNotFound) {
		t.Errorf("got %v, want NotFound", err)
	}
}

// signalWriter closes a channel at its first write.
type signalWriter struct {
	once    sync.Once
	written chan struct{}
}

func (w *signalWriter) Write(p []byte) (int, error) {
	w.once.Do(func() { close(w.written) })
	return len(p), nil
}

func TestConcurrentCallersShareOneBuild(t *testing.T) {
	s := newStore(t)
	var builds atomic.Int32
	waiting := &signalWriter{written: make(chan struct{})}
	makeTree := func(ctx context.Context, j *job) (draft, error) {
		builds.Add(1)
		select {
		case <-waiting.written:
		case <-ctx.Done():
		}
		return tinyTree("stock")(ctx, j)
	}
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if img, err := s.ensureStock(t.Context(), DefaultName, recipe(), waiting, makeTree); err != nil || img.ID != DefaultID {
				t.Errorf("got %+v, %v", img, err)
			}
		})
	}
	callers.Wait()
	if builds.Load() != 1 || !DefaultCached(filepath.Dir(s.dir)) {
		t.Errorf("made %d builds, want 1 and a cached image", builds.Load())
	}
}

func TestRebuildKeepsFilesUnderRunningNodes(t *testing.T) {
	s := newStore(t)
	old := addTiny(t, s, DefaultName, "", "old")
	oldLayers, stop := startNode(t, s, DefaultID)
	if DefaultCached(filepath.Dir(s.dir)) {
		t.Error("an image of another recipe counts as cached")
	}

	rebuilt, err := s.ensureStock(t.Context(), DefaultName, recipe(), nil, tinyTree("new"))
	must(t, err)
	newLayers, _ := startNode(t, s, DefaultID)
	if rebuilt.ID != old.ID || readText(t, newLayers[0], "file") != "new" || readText(t, oldLayers[0], "file") != "old" {
		t.Errorf("got %+v after %+v", rebuilt, old)
	}
	wantNames(t, s, DefaultName)

	stop()
	addTiny(t, s, "other", "", "new")
	if _, err := os.Stat(oldLayers[0]); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the unused layer was not collected: %v", err)
	}
}

func TestBuildNamesEveryBadOption(t *testing.T) {
	s := newStore(t)
	addTiny(t, s, "taken", "", "1")
	jq := []string{"jq"}
	for _, tt := range []struct {
		opts BuildOptions
		want []string
	}{
		{BuildOptions{}, []string{"needs a name", "nothing to add"}},
		{BuildOptions{Name: "../x", Packages: []string{"jq; id", "-o", "sudo-", "g++", "jq=1.7-1"}}, []string{`"../x"`, `"jq; id"`, `"-o"`, `"sudo-"`}},
		{BuildOptions{Name: DefaultName, Packages: jq}, []string{"reserved"}},
		{BuildOptions{Name: "ami-1", Packages: jq}, []string{"reserved"}},
		{BuildOptions{Name: "taken", Packages: []string{"g++", "jq=1:1.7-1"}}, []string{"exists already"}},
		{BuildOptions{Name: "x", From: "nowhere", Packages: jq}, []string{`no image "nowhere"`}},
		{BuildOptions{Name: "x", Script: filepath.Join(t.TempDir(), "absent.sh")}, []string{"absent.sh"}},
		{BuildOptions{Name: "x", Script: writeScript(t, "\ufeff\r\n")}, []string{"is empty"}},
		{BuildOptions{Name: "x", Script: writeScript(t, "\x7fELF\x00")}, []string{"is not text"}},
	} {
		_, err := s.Build(t.Context(), tt.opts, nil)
		wantError(t, err, tt.want...)
	}
	wantNames(t, s, "taken")
}

func TestReadScript(t *testing.T) {
	for saved, want := range map[string]string{
		"\ufeff#!/bin/sh\r\nid\r\n":          "#!/bin/sh\nid\n",
		"\xff\xfei\x00d\x00\r\x00\n\x00":     "id\n",
		"\xfe\xff\x00i\x00d":                 "id",
		"#!/bin/sh\nexit\n\x00payload\r\n\n": "#!/bin/sh\nexit\n\x00payload\r\n\n",
	} {
		if got, err := readScript(writeScript(t, saved)); err != nil || string(got) != want {
			t.Errorf("read %q as %q (%v), want %q", saved, got, err, want)
		}
	}
}

func TestHostSettings(t *testing.T) {
	const carried = "Acquire::Check-Date \"false\";\nAcquire::http::Proxy::mirror.example \"DIRECT\";\n"
	got := carriedAptSettings("Acquire::AllowInsecureRepositories \"1\";\nAcquire::http::Proxy-Auto-Detect \"/bin/x\";\n" + carried)
	if !strings.HasSuffix(got, carried) || strings.Contains(got, "Insecure") || strings.Contains(got, "Detect") {
		t.Errorf("carried over:\n%s", got)
	}

	for targets, want := range map[string]string{
		"Debian|Debian-Security|http://s.example/\nDebian|Debian|https://m.example/debian/\n": "https://m.example/debian",
		"Ubuntu|Ubuntu|http://u.example/ubuntu/\n":                                            defaultMirror,
		"Debian|Debian|mirror+file:/etc/apt/mirrors/debian.list/\n":                           defaultMirror,
	} {
		if got := mainArchive.chooseMirror(targets).String(); got != want {
			t.Errorf("chose %s from %q, want %s", got, targets, want)
		}
	}

	t.Setenv(mirrorVariable, "http://m.example/debian trixie main")
	_, err := mainArchive.mirror(t.Context())
	wantError(t, err, mirrorVariable)
}
