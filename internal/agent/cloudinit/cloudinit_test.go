package cloudinit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/userdata"
	"github.com/muster-hpc/muster/internal/protocol/userdata/sample"
)

const hello = "#!/bin/sh\necho hello\n"

func TestStepsOfEachBoot(t *testing.T) {
	root := t.TempDir()
	userData := sample.Multipart("text/x-shellscript", hello, "text/x-shellscript-per-boot", hello, "text/cloud-boothook", hello, "text/cloud-config", `
bootcmd: [cloud-init-per once a b]
packages: {}
runcmd:
- x=kept
- "false"
- '[ a == a ] && echo $x'
- [printf, '%s|', "it's $x", 007]`)
	names := func(steps []Step) (all []string) {
		for _, step := range steps {
			all = append(all, step.Name)
		}
		return all
	}
	for firstBoot, want := range map[bool]string{
		true:  "[boothook part-003 bootcmd runcmd] [per-boot part-002 script part-001]",
		false: "[boothook part-003 bootcmd] [per-boot part-002]",
	} {
		steps, err := Unpack(root, []byte(userData), "i-1", firstBoot)
		if got := fmt.Sprint(names(steps.Early), names(steps.Late)); got != want {
			t.Errorf("first boot %v: the steps are %s, want %s", firstBoot, got, want)
		}
		if err == nil || !strings.Contains(err.Error(), "packages does not run") {
			t.Errorf("the error is %v, want one of packages", err)
		}
	}
	out, err := exec.Command(filepath.Join(root, "var/lib/cloud/instances/i-1/scripts/runcmd")).CombinedOutput()
	if want := "kept\nit's $x|007|"; err != nil || string(out) != want {
		t.Errorf("runcmd printed %q (%v), want %q", out, err, want)
	}
	for path, want := range map[string]os.FileMode{userDataPath: 0o600, perPath: 0o755, userdata.InstanceDir + "/boothooks/part-003": 0o700} {
		if info, err := os.Stat(filepath.Join(root, path)); err != nil || info.Mode() != want {
			t.Errorf("%s: %v, %v; want the mode %v", path, info, err, want)
		}
	}
}

func TestWriteFiles(t *testing.T) {
	dir := t.TempDir()
	userData := []byte(sample.Config(strings.ReplaceAll(`
write_files:
- &base {path: DIR/new/plain, owner: '', content: "one\n"}
- {<<: *base, append: true, content: 2.50, permissions: 0640}
- {<<: *base, path: DIR/unknown, owner: no-such-user}
- {<<: *base, path: DIR/packed, encoding: gz+b64, permissions: '755', content: `+sample.Base64(sample.Gzip("packed"))+`}
- {<<: *base, path: DIR/binary, encoding: gzip, content: !!binary `+sample.Base64(sample.Gzip("binary"))+`}`, "DIR", dir)))
	p, said := userdata.Parse(userData), userdata.Review(userData)
	if err := writeFiles(p.Config.Files); err == nil || !strings.Contains(err.Error(), "defer: true") || len(said) > 0 {
		t.Errorf("got %v and %q, want only an error of the owner", err, said)
	}
	for name, want := range map[string]string{"new/plain": "640 one\n2.50", "packed": "755 packed", "binary": "644 binary"} {
		content, _ := os.ReadFile(filepath.Join(dir, name))
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || fmt.Sprintf("%o %s", info.Mode(), content) != want {
			t.Errorf("%s holds %q (%v, %v), want %q", name, content, info, err, want)
		}
	}
}

func TestFstab(t *testing.T) {
	p := userdata.Parse([]byte(sample.Config(`mounts:
- [fs-1:/, /my data, efs, "tls,_netdev", 0, 0]
- [fs-2:/, /gone]
- [fs-2:/, null]
- [fs-3:/, /c, null, ro]`)))
	const want = "a /a nfs ro 0 0\nfs-1:/\t/my\\040data\tefs\ttls,_netdev,comment=cloudconfig\t0\t0\nfs-3:/\t/c\tauto\tro,comment=cloudconfig\t0\t2\n"
	once := fstabWith("a /a nfs ro 0 0", p.Config.Mounts)
	if twice := fstabWith(once, p.Config.Mounts); once != want || twice != want {
		t.Errorf("got %q and then %q, want %q", once, twice, want)
	}
}
