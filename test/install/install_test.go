//go:build install

// Package install tests Muster as it is installed: from the package, on a host
// without mmdebstrap, and from a clone. `make test-install` prepares its inputs.
package install

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/test/rig"
)

var repository, _ = filepath.Abs("../..")

func TestMain(m *testing.M) {
	rig.Prepare()
	rig.Patience = max(rig.Patience, 15*time.Minute) // one command builds an image, and another the binary
	os.Exit(m.Run())
}

// bash runs a script, which must succeed, and returns its output.
func bash(t *testing.T, m *rig.Muster, script string) string {
	t.Helper()
	result := m.TryProgram("", "bash", "-exo", "pipefail", "-c", script)
	if result.Code != 0 {
		t.Fatalf("exit status %d:\n%s\n%s", result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func expect(t *testing.T, output string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(output, want) {
			t.Errorf("%q is not in:\n%s", want, output)
		}
	}
}

// lastRank is what the demo's job prints once MPI has worked across its nodes.
const lastRank = "compute-4"

func TestReadmeInAClone(t *testing.T) {
	t.Parallel()
	m, dir := rig.New(t, ""), t.TempDir()
	readme, err := os.ReadFile(repository + "/README.md")
	m.Check(err)
	script := fmt.Sprintf(`cd %q
		git init -q --bare origin.git
		git() { command git -c user.name=test -c user.email=test@example.org "$@"; }
		git --git-dir=origin.git --work-tree=%[2]q add --all
		git --git-dir=origin.git --work-tree=%[2]q commit -qm 'The tree under test'
		git clone -q "file://$PWD/origin.git" clone
		cd clone
		sudo() { "$@"; } # this is root already, and sudo would drop MUSTER_HOME
		unset DISPLAY WAYLAND_DISPLAY BROWSER
		`, dir, repository)
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(readme, -1) {
		// CI runs the tests themselves.
		script += regexp.MustCompile(`(?m)^make test\b.*$`).ReplaceAllString(string(block[1]), "")
	}
	expect(t, bash(t, m, script), lastRank, `"name": "demo"`, "its state is deleted")

	expect(t, bash(t, m, fmt.Sprintf(`cd %q; make -C clone install PREFIX="$PWD/prefix"; rm -rf clone; prefix/bin/muster demo --egress none`, dir)), lastRank)
}

// scratchSystem covers the folders that a package writes to, in the test's own
// mount namespace, so that the machine is left as it was.
func scratchSystem(t *testing.T, m *rig.Muster) {
	mount := func(source, target, kind string, flags uintptr, options string) {
		m.Check(os.MkdirAll(target, 0o755))
		m.Check(unix.Mount(source, target, kind, flags, options))
		t.Cleanup(func() { m.Check(unix.Unmount(target, unix.MNT_DETACH)) })
	}
	changes := t.TempDir()
	mount("tmpfs", changes, "tmpfs", 0, "")
	for i, dir := range []string{"/usr", "/etc", "/var/lib", "/var/cache", "/var/log"} {
		upper, work := fmt.Sprint(changes, "/upper", i), fmt.Sprint(changes, "/work", i)
		m.Check(os.Mkdir(upper, 0o755))
		m.Check(os.Mkdir(work, 0o755))
		mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", dir, upper, work))
	}
	// Nodes' disks cannot be on an overlay.
	mount(t.TempDir(), "/var/lib/muster", "", unix.MS_BIND, "")
	mount(t.TempDir(), "/var/cache/muster", "", unix.MS_BIND, "")
	if _, err := os.Stat("/run/systemd"); err == nil { // the package's scripts must not reach the machine's own
		mount("tmpfs", "/run/systemd", "tmpfs", 0, "")
	}
}

// serveDebian returns the reference of a bare Debian in a registry, and the URL of Debian's mirrors, all on loopback.
func serveDebian(t *testing.T, m *rig.Muster) (base, mirrors string) {
	images := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	packages := httptest.NewServer(http.FileServer(http.Dir(repository + "/.tools/debian")))
	t.Cleanup(images.Close)
	t.Cleanup(packages.Close)

	layer, err := tarball.LayerFromFile(repository + "/.tools/debian/base.tar")
	m.Check(err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}})
	m.Check(err)
	image, err = mutate.AppendLayers(image, layer)
	m.Check(err)
	reference, err := name.ParseReference(images.Listener.Addr().String() + "/debian:13")
	m.Check(err)
	m.Check(remote.Write(reference, image))
	return reference.String(), packages.URL
}

// This test is not parallel, because the others would see its scratch system.
func TestPackageOnAHostWithoutMmdebstrap(t *testing.T) {
	m := rig.New(t, "")
	base, mirrors := serveDebian(t, m)
	scratchSystem(t, m)
	run := func(script string) string {
		t.Helper()
		return bash(t, m, fmt.Sprintf("cd /; unset MUSTER_HOME MUSTER_CACHE; PATH=/usr/sbin:/usr/bin:/sbin:/bin; export MUSTER_BASE_IMAGE=%s MUSTER_DEBIAN_MIRROR=%s/mirror MUSTER_DEBIAN_SECURITY_MIRROR=%[2]s/security\n%s",
			base, mirrors, script))
	}
	t.Cleanup(func() { bash(t, m, fmt.Sprintf("MUSTER_HOME=/var/lib/muster %q down", rig.Binary())) })
	install := fmt.Sprintf("dpkg --install %q/dist/muster_*_%s.deb", repository, runtime.GOARCH)

	run(fmt.Sprintf("cd %q/dist; sha256sum --check SHA256SUMS", repository))
	expect(t, run("rm /usr/bin/mmdebstrap; "+install), "sudo muster demo")
	expect(t, run("muster doctor"), "is built on the container image")
	expect(t, run("muster demo --egress none 2>&1"), "Building the stock image on "+base, lastRank)
	run("test -s /var/lib/muster/state.db; test -d /var/cache/muster/images")

	expect(t, run("muster doctor"), "with Debian's security updates of")

	// An upgrade replaces the binary under a running job, and the service takes over from `muster up`.
	run(`muster exec demo -- sh -c 'sbatch --wrap "touch began; until [ -e go ]; do sleep 0.1; done; echo \${SLURM_RESTART_COUNT:-0} > restarts"; until [ -e began ]; do sleep 0.1; done'`)
	run(install)
	service := m.Command(t.Context(), "env", "-u", "MUSTER_HOME", "-u", "MUSTER_CACHE", "/usr/bin/muster", "serve", "--take-over")
	m.Check(service.Start())
	rig.UntilEqual(t, "the server", "new", func() string {
		return run(`muster status --json | grep '"background": false' > /dev/null && echo new || true`)
	})
	if got := run(`muster exec demo -- sh -c 'touch go; until [ -s restarts ]; do sleep 0.1; done; cat restarts'`); got != "0" {
		t.Errorf("the job was restarted %s times", got)
	}

	// An ordinary user's commands are root in a user namespace, and must still use that user's folders.
	expect(t, run(`echo nobody:200000:65536 | tee -a /etc/subuid >> /etc/subgid
		setpriv --reuid=nobody --regid=nogroup --clear-groups env HOME=/nonexistent muster down`), "no installation in /nonexistent/.local/state/muster")

	run("dpkg --remove muster; test ! -e /usr/bin/muster; test -s /var/lib/muster/state.db")
	m.Check(service.Wait())
	packaged := *m
	if packaged.Home = "/var/lib/muster"; len(packaged.Processes()) > 0 {
		t.Errorf("removing the package left processes: %v", packaged.Processes())
	}
}
