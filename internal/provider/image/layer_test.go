package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

func tarOf(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	t.Helper()
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, h := range headers {
		must(t, w.WriteHeader(&h))
	}
	must(t, w.Close())
	return &layer
}

func describeTar(t *testing.T, layer io.Reader) (lines []string) {
	t.Helper()
	for r := tar.NewReader(layer); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return lines
		}
		must(t, err)
		lines = append(lines, fmt.Sprintf("%s %c %o %d:%d %s", h.Name, h.Typeflag, h.Mode, h.Uid, h.Gid, h.Linkname))
	}
}

func TestUnpackShiftsAndPackRestores(t *testing.T) {
	layer := tarOf(t,
		tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o2755, Gid: 50},
		tar.Header{Name: "bin/.wh.gone", Typeflag: tar.TypeReg},
		tar.Header{Name: "bin/link", Typeflag: tar.TypeSymlink, Mode: 0o777, Uid: 7, Linkname: "/bin/sudo"},
		tar.Header{Name: "bin/sudo", Typeflag: tar.TypeReg, Mode: 0o4755, Gid: 42},
		tar.Header{Name: "bin/sudoedit", Typeflag: tar.TypeLink, Mode: 0o4755, Gid: 42, Linkname: "bin/sudo"},
		tar.Header{Name: "fresh/", Typeflag: tar.TypeDir, Mode: 0o1777, Uid: 1000, Gid: 1000},
		tar.Header{Name: "fresh/.wh..wh..opq", Typeflag: tar.TypeReg},
	)
	want := describeTar(t, bytes.NewReader(layer.Bytes()))
	dir := filepath.Join(t.TempDir(), "layer")
	must(t, unpack(layer, dir))

	const base = idmap.HostBase
	for name, want := range map[string][3]uint32{
		".":        {unix.S_IFDIR | 0o755, base, base},
		"bin/sudo": {unix.S_IFREG | 0o4755, base, base + 42},
		"bin/link": {unix.S_IFLNK | 0o777, base + 7, base},
		"bin/gone": {unix.S_IFCHR, base, base},
		"fresh":    {unix.S_IFDIR | 0o1777, base + 1000, base + 1000},
	} {
		var stat unix.Stat_t
		must(t, unix.Lstat(filepath.Join(dir, name), &stat))
		if got := [3]uint32{stat.Mode, stat.Uid, stat.Gid}; got != want {
			t.Errorf("%s has mode, uid and gid %v, want %v", name, got, want)
		}
	}

	var packed bytes.Buffer
	must(t, pack(t.Context(), dir, base, &packed))
	got := describeTar(t, &packed)
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("packed\n%q, want\n%q", got, want)
	}
}

func TestShiftOwnersKeepsAllButTheOwners(t *testing.T) {
	dir := t.TempDir()
	ping := filepath.Join(dir, "ping")
	const netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	must(t, errors.Join(
		os.WriteFile(ping, []byte("program"), 0o600),
		os.Chown(ping, 0, 42),
		unix.Chmod(ping, 0o6755),
		unix.Setxattr(ping, "security.capability", []byte(netRaw), 0),
		os.Link(ping, ping+"4"),
		os.Symlink("ping", ping+"6"),
		unix.Mknod(filepath.Join(dir, "null"), unix.S_IFCHR, int(unix.Mkdev(1, 3))),
	))
	var before, after bytes.Buffer
	must(t, pack(t.Context(), dir, 0, &before))
	must(t, shiftOwners(dir))
	must(t, pack(t.Context(), dir, idmap.HostBase, &after))
	if !bytes.Equal(before.Bytes(), after.Bytes()) || !bytes.Contains(after.Bytes(), []byte(netRaw)) {
		t.Errorf("packed as %q, then as %q", describeTar(t, &before), describeTar(t, &after))
	}
	wantEntries(t, dir, 3)
}

func TestUnpackStaysInItsDirectory(t *testing.T) {
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "precious"), []byte("kept"), 0o600))
	for name, headers := range map[string][]tar.Header{
		"dot dot":       {{Name: "../precious", Typeflag: tar.TypeReg}},
		"absolute":      {{Name: outside + "/precious", Typeflag: tar.TypeReg}},
		"relative link": {{Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "up/precious", Typeflag: tar.TypeReg}},
		"absolute link": {{Name: "up", Typeflag: tar.TypeSymlink, Linkname: outside}, {Name: "up/precious", Typeflag: tar.TypeReg}},
		"hard link":     {{Name: "mine", Typeflag: tar.TypeLink, Linkname: "../precious"}},
		"whiteout":      {{Name: "../.wh.precious", Typeflag: tar.TypeReg}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(outside, "layer")
			t.Log("unpack returned:", unpack(tarOf(t, headers...), dir))
			var stat unix.Stat_t
			must(t, unix.Lstat(filepath.Join(outside, "precious"), &stat))
			if stat.Uid != 0 || stat.Nlink != 1 || readText(t, outside, "precious") != "kept" {
				t.Errorf("the file outside changed: %+v", stat)
			}
			must(t, os.RemoveAll(dir))
			wantEntries(t, outside, 1)
		})
	}
}

func TestUnpackMakesNoDevicesAndNoUnmappedOwners(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "layer")
	must(t, unpack(tarOf(t, tar.Header{Name: "null", Typeflag: tar.TypeChar, Mode: 0o666, Devmajor: 1, Devminor: 3}), dir))
	wantEntries(t, dir, 0)

	err := unpack(tarOf(t, tar.Header{Name: "file", Typeflag: tar.TypeReg, Uid: idmap.Size}), dir+"2")
	wantError(t, err, fmt.Sprint(idmap.Size))
}

func TestPackRefusesANameThatWouldReadAsAWhiteout(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, ".wh.notes"), nil, 0o600))
	wantError(t, pack(t.Context(), dir, 0, io.Discard), "/.wh.notes")
}
