package mounts

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

func TestSources(t *testing.T) {
	for text, want := range map[string]source{
		"efs fs-1a":           {id: "fs-1a", kind: kindEFS},
		"efs fs-1a:/a//b/":    {id: "fs-1a", kind: kindEFS, folder: "a/b"},
		"efs fs-1a:/../../up": {id: "fs-1a", kind: kindEFS, folder: "up"},
		"nfs4 us-east-1a.FS-1A.efs.us-east-1.amazonaws.com:/fsx": {id: "fs-1a", kind: kindEFS, folder: "fsx"},
		"nfs fs-1a.fsx.cn-north-1.amazonaws.com.cn:/fsx/home":    {id: "fs-1a", kind: kindOpenZFS, top: "fsx", folder: "home"},
		"lustre fs-1a.fsx.us-east-1.amazonaws.com@tcp0:/name/a":  {id: "fs-1a", kind: kindLustre, top: "name", folder: "a"},
	} {
		typ, from, _ := strings.Cut(text, " ")
		if got, err := parseSource(typ, from); got != want || err != nil {
			t.Errorf("%s: got %+v, %v, want %+v", text, got, err, want)
		}
	}
	for text, fix := range map[string]string{
		"efs :/":                             "names no file system",
		"nfs 10.0.0.1:/":                     "fileSystems in muster.yaml",
		"efs ../fs-1a:/":                     "names no file system",
		"lustre fs-1a.fsx.region:/name":      "@tcp:/MOUNTNAME",
		"lustre fs-1a.fsx.region@tcp:/":      "lacks the mount name",
		"efs fs-1a.fsx.region:/fsx":          "change the type",
		"nfs fs-1a.fsx.region:/fsx/../other": "start with /fsx",
	} {
		typ, from, _ := strings.Cut(text, " ")
		if _, err := parseSource(typ, from); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("%s: got %v, want an error with %q", text, err, fix)
		}
	}
}

func TestOptionsThatDoNothingAreNamed(t *testing.T) {
	got, err := parseOptions("ro,defaults,tls,rw,_netdev,noexec,x-systemd.automount,rsize=1048576,flock")
	if err != nil || got.readOnly || !got.noExec || !slices.Equal(got.idle, []string{"tls", "rsize"}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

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

func TestMirrorTakesOnlySoundMounts(t *testing.T) {
	sound := link.SharedMount{FileSystemID: "fs-1", Folder: "a/b", Target: "/opt/apps"}
	if err := checkMirrored(sound); err != nil {
		t.Error(err)
	}
	bad := []link.SharedMount{{FileSystemID: "../fs-1", Target: "/a"}}
	for _, folder := range []string{"..", "/a", "a/../..", "."} {
		bad = append(bad, link.SharedMount{FileSystemID: "fs-1", Folder: folder, Target: "/a"})
	}
	for _, target := range []string{"", "a", "/", "/opt", "/etc/slurm", "/a/../etc", "/usr/local/bin", "/var"} {
		bad = append(bad, link.SharedMount{FileSystemID: "fs-1", Target: target})
	}
	for _, m := range bad {
		if checkMirrored(m) == nil {
			t.Errorf("%+v was accepted", m)
		}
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

func TestPredict(t *testing.T) {
	const userData = `#cloud-config
mounts:
- ["fs-5:/sub", /listed, efs, "ro,_netdev"]
runcmd:
- echo "fs-1:/ /home efs tls,_netdev" >> /etc/fstab
- mount -a -t efs defaults
- if [ ! -z "fs-2" ]; then mkdir -p /shared; mount -t lustre fs-2.fsx.us-east-1.amazonaws.com@tcp:/name /shared; fi
- if [ ! -z "" ]; then mount -t lustre .fsx.us-east-1.amazonaws.com@tcp:/ /unset; fi
- [mount, -t, efs, "fs-6", /bare]
# - mount -t efs fs-7:/ /comment
- mount -t efs fs-7:/ /brief && umount /brief
- echo 'fs-7:/ /manual efs noauto 0 0' | tee -a /etc/fstab
- mount -t efs fs-7:/ /mnt/$UNKNOWN
- mount -t efs fs-7:/ /etc
- |
  ID="fs-3"
  export AT=/zfs
  sudo mount -t nfs -o nfsvers=4.1,noexec \
    "${ID}.fsx.$(region).amazonaws.com:/fsx/" "$AT/"
`
	want := []link.SharedMount{
		{FileSystemID: "fs-6", Target: "/bare"},
		{FileSystemID: "fs-1", Target: "/home"},
		{FileSystemID: "fs-5", Folder: "sub", Target: "/listed", ReadOnly: true},
		{FileSystemID: "fs-2", Target: "/shared"},
		{FileSystemID: "fs-3", Target: "/zfs", NoExec: true},
	}
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, _ = writer.Write([]byte(userData))
	_ = writer.Close()
	for form, text := range map[string]string{
		"plain": userData, "CRLF": strings.ReplaceAll(userData, "\n", "\r\n"), "gzip": zipped.String(),
		"base64": "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/cloud-config\n" +
			"Content-Transfer-Encoding: base64\n\n" + base64.StdEncoding.EncodeToString([]byte(userData)),
	} {
		if got := Predict([]byte(text), nil); !slices.Equal(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", form, got, want)
		}
	}
}

func TestPredictFromStockScripts(t *testing.T) {
	const repo = "s3://aws-pcs-repo-us-east-1/aws-pcs-node-lifecycle-scripts/"
	got := Predict([]byte("#!/bin/sh\nmount -t efs fs-9 /home\n"), [][]string{
		{repo + "configure-efs-homes-v1-latest.sh", "--efs-id", "fs-1"},
		{repo + "mount-efs-v1.0.0.sh", "--mount-point", "/efs", "--file-system-id", "fs-2", "--options", "ro"},
		{repo + "mount-fsx-lustre-v1.0.0.sh", "--fsx-dns-name", "fs-3.fsx.us-east-1.amazonaws.com", "--mount-name", "a", "--mount-point", "/fsx"},
		{repo + "mount-efs-v1.0.0.sh", "--file-system-id"},
		{"s3://mine/mount-efs-v1.0.0.sh", "--file-system-id", "fs-4", "--mount-point", "/mine"},
	})
	want := []link.SharedMount{
		{FileSystemID: "fs-2", Target: "/efs", ReadOnly: true}, {FileSystemID: "fs-3", Target: "/fsx"}, {FileSystemID: "fs-1", Target: "/home"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}
