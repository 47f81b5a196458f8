package image

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// layerOf makes a layer of executable files.
func layerOf(t *testing.T, files map[string]string, more ...*tar.Header) []byte {
	t.Helper()
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		must(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}))
		_, err := io.WriteString(w, files[name])
		must(t, err)
	}
	for _, header := range more {
		must(t, w.WriteHeader(header))
	}
	must(t, w.Close())
	return data.Bytes()
}

// saved writes an image as `docker save` does, unpacked. If s has the stock
// image, that is the bottom layer, and is left out as s needs no second copy.
func saved(t *testing.T, s *Store, env []string, layers ...[]byte) string {
	t.Helper()
	dir := t.TempDir()
	config := oci.Image{Platform: oci.Platform{OS: "linux", Architecture: runtime.GOARCH}, Config: oci.ImageConfig{Env: env}}
	var names []string
	if stock, err := s.find(DefaultName); err == nil {
		names, config.RootFS.DiffIDs = []string{"stock.tar"}, []digest.Digest{stock.manifest.Layers[0].Digest}
	}
	for i, layer := range layers {
		names, config.RootFS.DiffIDs = append(names, fmt.Sprint(i, ".tar")), append(config.RootFS.DiffIDs, digest.FromBytes(layer))
		must(t, os.WriteFile(filepath.Join(dir, names[len(names)-1]), layer, 0o600))
	}
	for name, v := range map[string]any{"config.json": config, "manifest.json": []map[string]any{{"Config": "config.json", "Layers": names}}} {
		text, err := json.Marshal(v)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	return dir
}

func fakeSlurmd(version string) string { return "#!/bin/sh\necho slurm " + version + "\n" }

func TestImportAdaptsAnImage(t *testing.T) {
	s := storeWithStock(t)
	const pcs = "opt/aws/pcs/scheduler/slurm-"
	repeated := layerOf(t, map[string]string{"opt/last": "again"})
	source := saved(t, s, []string{"PATH=/opt/tools/bin:/usr/bin", "NOTE=it's $(id)", "SLURM_CONF=/elsewhere"},
		repeated,
		layerOf(t, map[string]string{
			"opt/last": "between", "usr/sbin/.wh.slurmd": "", "etc/sudoers.d/.wh..wh..opq": "", "etc/slurm/slurm.key": "secret",
			"etc/passwd": "root:x:0:0::/root:/bin/bash\nsite:x:1000:1000::/home/site:/bin/sh", "etc/group": "root:x:0:\ntaken:x:999:",
			pcs + "24.05/sbin/slurmd": fakeSlurmd("24.05.8"), pcs + "25.05/sbin/slurmd": fakeSlurmd("25.05.1"),
			// It also reports the network that it is run in.
			pcs + "24.11/sbin/slurmd": "#!/bin/sh\ngrep -c : /proc/net/dev >/opt/links\necho slurm 24.11.7\n", pcs + "24.11/bin/srun": "#!/bin/sh\n",
			pcs + "24.11/lib/slurm/auth_slurm.so": "", pcs + "24.11/lib/slurm/hash_k12.so": "",
		}),
		repeated)
	var progress strings.Builder
	img, err := s.Import(t.Context(), ImportOptions{Name: "site", Source: source, Systemd: true}, &progress)
	must(t, err)
	if img.SlurmVersion != "24.11.7" {
		t.Errorf("got Slurm %s", img.SlurmVersion)
	}
	for _, want := range []string{"3 copies of Slurm", "no PMIx", "no cgroup_v2.so", `"SLURM_CONF"`, `"site" has uid 1000`, "/etc/slurm/slurm.key"} {
		if !strings.Contains(progress.String(), want) {
			t.Errorf("want %q in:\n%s", want, &progress)
		}
	}

	// A build on it sees what a node would.
	_, err = s.Build(t.Context(), BuildOptions{Name: "on-top", From: "site", Script: writeScript(t, `. /etc/profile
echo $(cat /opt/last /opt/links) $(id -un 1000) $(getent group wheel) $(cat /etc/sudoers.d/*) $(ls /etc/slurm /etc/muster) \
	$(readlink $(command -v srun)) ${PATH%%:*} "$NOTE" >/opt/seen`)}, nil)
	must(t, err)
	layers, _ := startNode(t, s, "on-top")
	want := "again1 ec2-user wheel:x:998: %wheel ALL=(ALL:ALL) NOPASSWD: ALL /etc/muster: boot-systemd /etc/slurm: slurm.key.imported /" +
		pcs + "24.11/bin/srun /opt/tools/bin it's $(id)\n"
	if got := readText(t, layers[0], "opt/seen"); got != want {
		t.Errorf("saw  %q\nwant %q", got, want)
	}
	_, err = s.Import(t.Context(), ImportOptions{Name: "site", Source: source}, nil)
	wantError(t, err, "exists already")
}

func TestRefusedImportAddsNothing(t *testing.T) {
	s := storeWithStock(t)
	files := func(files map[string]string) string { return saved(t, s, nil, layerOf(t, files)) }
	tampered := files(map[string]string{"a": "1"})
	must(t, os.WriteFile(filepath.Join(tampered, "0.tar"), layerOf(t, map[string]string{"a": "2"}), 0o600))

	for source, want := range map[string][]string{
		files(map[string]string{
			"usr/sbin/slurmd": fakeSlurmd("25.05.1"), "usr/bin/.wh.bash": "", "usr/lib/systemd/.wh.systemd": "",
			"usr/bin/sh": "#!/usr/bin/dash\nexec /usr/bin/dash \"$@\"\n", // the stock image's is bash
			"etc/passwd": "root:x:0:0::/root:/bin/sh\nec2-user:x:500:500::/:/bin/sh\n",
		}): {"Slurm 25.05.1 is newer than the controller's 24.11", "no /bin/bash", `uid "500"`, "leave out --systemd"},
		files(map[string]string{"usr/sbin/slurmd": fakeSlurmd("22.05.8")}):                                  {"older than 23.11"},
		files(map[string]string{"usr/sbin/slurmd": "#!/bin/sh\necho libhwloc is missing\n"}):                {"libhwloc is missing", "no version"},
		files(map[string]string{"opt/slurm/sbin/slurmd": fakeSlurmd("24.11.1"), "usr/sbin/.wh.slurmd": ""}): {"no auth_slurm.so"},
		files(map[string]string{"usr/sbin/.wh.slurmd": ""}):                                                 {"no slurmd"},
		files(map[string]string{"usr/bin/.wh.sh": ""}):                                                      {"needs /bin/sh"},
		files(map[string]string{"../outside": ""}):                                                          {"layer 2", "../outside"},
		saved(t, s, nil, layerOf(t, nil, &tar.Header{Name: "far", Uid: idmap.Size})):                        {`"far" belongs to 100000000:0`},
		saved(t, s, nil, bytes.Repeat([]byte("no tar"), 200)):                                               {"not a whole tar archive"},
		saved(t, s, nil, make([][]byte, maxLayers)...):                                                      {"may have 127"},
		tampered: {"does not match its digest"},
	} {
		_, err := s.Import(t.Context(), ImportOptions{Name: "bad", Source: source, Systemd: true}, nil)
		wantError(t, err, want...)
	}
	wantNames(t, s, DefaultName)
	wantEntries(t, s.path(workDir), 0)
	wantEntries(t, s.path(layersDir), stockLayers)
}

// cancelAt cancels when progress has a text.
type cancelAt struct {
	text   string
	cancel func()
}

func (c cancelAt) Write(p []byte) (int, error) {
	if strings.Contains(string(p), c.text) {
		c.cancel()
	}
	return len(p), nil
}

func TestInterruptedImportAddsNothing(t *testing.T) {
	s := storeWithStock(t)
	source := saved(t, s, nil, layerOf(t, map[string]string{"a": "1"}))
	for _, step := range []string{"Unpacking", "Checking", "Storing"} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := s.Import(ctx, ImportOptions{Name: "cut", Source: source}, cancelAt{step, cancel})
		wantError(t, err, "was stopped")
	}
	wantNames(t, s, DefaultName)
	wantEntries(t, s.path(workDir), 0)
	wantEntries(t, s.path(layersDir), stockLayers)
}

func TestForeignLayerIsFilteredAndBounded(t *testing.T) {
	layer := layerOf(t, map[string]string{"file": "12345"},
		&tar.Header{Name: "dir/", Typeflag: tar.TypeDir, PAXRecords: map[string]string{"SCHILY.xattr.trusted.overlay.redirect": "/etc"}},
		&tar.Header{Name: "device", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3})
	dir := filepath.Join(t.TempDir(), "tree")
	must(t, unpackForeign(t.Context(), bytes.NewReader(layer), dir, &budget{bytes: 5, files: 3}))
	wantEntries(t, dir, 2)
	if _, err := unix.Lgetxattr(filepath.Join(dir, "dir"), "trusted.overlay.redirect", nil); err == nil {
		t.Error("the overlay's attribute was kept")
	}
	for _, small := range []budget{{bytes: 4, files: 3}, {bytes: 5, files: 2}} {
		wantError(t, unpackForeign(t.Context(), bytes.NewReader(layer), filepath.Join(t.TempDir(), "tree"), &small), "this one has more")
	}
}

func TestImportsAreJudgedAgainstTheStockSlurm(t *testing.T) {
	stock, err := storeWithStock(t).Get(DefaultName)
	must(t, err)
	if !strings.HasPrefix(stock.SlurmVersion, controllerSlurm.String()+".") {
		t.Errorf("the controller runs %s, not %s", stock.SlurmVersion, controllerSlurm)
	}
}
