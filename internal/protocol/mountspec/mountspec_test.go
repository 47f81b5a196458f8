package mountspec

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

func TestSources(t *testing.T) {
	for text, want := range map[string]Source{
		"efs fs-1a":           {ID: "fs-1a", kind: kindEFS},
		"efs fs-1a:/a//b/":    {ID: "fs-1a", kind: kindEFS, folder: "a/b"},
		"efs fs-1a:/../../up": {ID: "fs-1a", kind: kindEFS, folder: "up"},
		"nfs4 us-east-1a.FS-1A.efs.us-east-1.amazonaws.com:/fsx": {ID: "fs-1a", kind: kindEFS, folder: "fsx"},
		"nfs fs-1a.fsx.cn-north-1.amazonaws.com.cn:/fsx/home":    {ID: "fs-1a", kind: kindOpenZFS, top: "fsx", folder: "home"},
		"lustre fs-1a.fsx.us-east-1.amazonaws.com@tcp0:/name/a":  {ID: "fs-1a", kind: kindLustre, top: "name", folder: "a"},
	} {
		typ, from, _ := strings.Cut(text, " ")
		if got, err := ParseSource(typ, from); got != want || err != nil {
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
		if _, err := ParseSource(typ, from); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("%s: got %v, want an error with %q", text, err, fix)
		}
	}
}

func TestOptionsThatDoNothingAreNamed(t *testing.T) {
	got, err := ParseOptions("ro,defaults,tls,rw,_netdev,noexec,x-systemd.automount,rsize=1048576,flock")
	if err != nil || got.ReadOnly || !got.noExec || !slices.Equal(got.Ignored, []string{"tls", "rsize"}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestMirrorTakesOnlySoundMounts(t *testing.T) {
	sound := link.SharedMount{FileSystemID: "fs-1", Folder: "a/b", Target: "/opt/apps"}
	if err := CheckMirrored(sound); err != nil {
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
		if CheckMirrored(m) == nil {
			t.Errorf("%+v was accepted", m)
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
