package mounts

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

func TestSharedMountsAreReadFromTheKernelsTable(t *testing.T) {
	got := sharedIn(`1 0 0:9 / / rw - overlay overlay rw
2 1 8:1 /state/volumes/home /home rw - ext4 /dev/sda1 rw
3 1 8:1 /state/pools/r /opt/muster/storage/pool rw - ext4 /dev/sda1 rw
4 1 8:2 / /opt/muster/storage/host/fs-9 ro,nosuid - xfs /dev/sda2 rw
5 2 8:1 /state/pools/r/fs-1/files/a /home/covered rw - ext4 /dev/sda1 rw
6 2 8:1 /state/pools/r/fs-1/files /home rw - ext4 /dev/sda1 rw
7 1 8:1 /state/pools/r/fs-2/files/files/x /a\040b ro,noexec - ext4 /dev/sda1 rw
8 1 8:2 /sub /data ro,nosuid - xfs /dev/sda2 rw
9 1 8:1 /state/pools/r/.deleted/x/files//deleted /gone rw - ext4 /dev/sda1 rw
10 1 8:1 /state/pools/rr/fs-3/files /other rw - ext4 /dev/sda1 rw
11 1 8:1 /state/pools/r/fs-1/files /scratch rw - ext4 /dev/sda1 rw
12 11 0:7 / /scratch rw - tmpfs tmpfs rw
`)
	want := []link.SharedMount{
		{FileSystemID: "fs-2", Folder: "files/x", Target: "/a b", ReadOnly: true, NoExec: true},
		{FileSystemID: "fs-9", Folder: "sub", Target: "/data", ReadOnly: true, NoSuid: true},
		{Target: "/gone"},
		{FileSystemID: "fs-1", Target: "/home"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestMountPointsAreMadeWithoutFollowingLinks(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	if err := os.Symlink(elsewhere, dir+"/link"); err != nil {
		t.Fatal(err)
	}
	if err := makePlain(dir + "/a/b"); err != nil {
		t.Error(err)
	}
	err := makePlain(dir + "/link/b")
	if made, _ := os.ReadDir(elsewhere); err == nil || len(made) > 0 {
		t.Errorf("through a link: got %v and made %v", err, made)
	}
}

func TestDiversionsAreAddedOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "diversions")
	const before = "/usr/sbin/mount.nfs\n/usr/sbin/mount.nfs.real\nsite\n"
	if err := os.WriteFile(path, []byte(before), 0o644); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		err := divertHelpers(path)
		if after, _ := os.ReadFile(path); err != nil || !bytes.HasPrefix(after, []byte(before)) || bytes.Count(after, []byte("\n")) != 8*3 {
			t.Fatalf("got %v and\n%s", err, after)
		}
	}
}
