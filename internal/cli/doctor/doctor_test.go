package doctor

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/rootless"
	"github.com/muster-hpc/muster/internal/provider/image"
)

// fakeHost is a machine on which every check passes until a test breaks it.
type fakeHost struct {
	root, static, cached         bool
	outputs                      map[string]string // by program; absent ones are not installed
	broken                       string            // a program that does not run
	files                        map[string]string
	fileSystems                  map[string]fileSystem
	usernsErr, overlayErr, links error
	rootless                     bool
	tunnel                       error
	devices                      map[string]error
	stored                       []image.Image
	slowCalls                    int
}

func daysAgo(days int) time.Time { return time.Now().AddDate(0, 0, -days) }

func newFakeHost() *fakeHost {
	roomy := fileSystem{magic: unix.EXT4_SUPER_MAGIC, freeBytes: 50e9}
	return &fakeHost{
		root: true, static: true, cached: true,
		stored:      []image.Image{{ID: image.DefaultID, UpdatedAt: daysAgo(3)}, {ID: "ami-1", Name: "science", CreatedAt: daysAgo(1), UpdatedAt: daysAgo(20)}},
		outputs:     map[string]string{"runc": "runc version 1.1.5\n", "nft": "", "slirp4netns": "", "mke2fs": "", "resize2fs": "", "e2fsck": "", "mmdebstrap": "mmdebstrap 1.3.5\n"},
		files:       map[string]string{controllersPath: "cpuset cpu io memory pids\n", arpLimitPath: "4096\n"},
		fileSystems: map[string]fileSystem{"/state": roomy, "/cache": roomy, "/sys/fs/cgroup": {magic: unix.CGROUP2_SUPER_MAGIC}},
	}
}

func (h *fakeHost) isRoot() bool                               { return h.root }
func (h *fakeHost) isStatic() (bool, error)                    { return h.static, nil }
func (h *fakeHost) stockCached(string) bool                    { return h.cached }
func (h *fakeHost) readFile(path string) (string, error)       { return h.files[path], nil }
func (h *fakeHost) fileSystem(path string) (fileSystem, error) { return h.fileSystems[path], nil }
func (h *fakeHost) tryUserNamespace(context.Context) error     { return h.usernsErr }
func (h *fakeHost) tryOverlay(context.Context, string) error   { h.slowCalls++; return h.overlayErr }
func (h *fakeHost) tryLinks(context.Context) error             { h.slowCalls++; return h.links }

func (h *fakeHost) images(string) ([]image.Image, error) { return h.stored, nil }
func (h *fakeHost) isRootless() bool                     { return h.rootless }
func (h *fakeHost) tryDevice(path string) error          { return h.devices[path] }
func (h *fakeHost) tryTunnel() error                     { return h.tunnel }

func (h *fakeHost) rootlessObstacle() *rootless.Obstacle {
	return &rootless.Obstacle{Cause: "newuidmap is not installed", Fix: "apt-get install uidmap"}
}

func (h *fakeHost) findProgram(name string) (string, error) {
	if _, installed := h.outputs[name]; !installed {
		return "", exec.ErrNotFound
	}
	return "/usr/sbin/" + name, nil
}

func (h *fakeHost) output(_ context.Context, program string, _ ...string) (string, error) {
	h.slowCalls++
	if program == h.broken {
		return "", errors.New("exec format error")
	}
	_, err := h.findProgram(program)
	return h.outputs[program], err
}

func (h *fakeHost) exam(quick bool) exam {
	return exam{host: h, state: "/state", cache: "/cache", quick: quick}
}

func TestEachFaultIsFoundWithItsFix(t *testing.T) {
	tests := []struct {
		name   string
		damage func(*fakeHost)
		check  string
		status Status
		fix    string
	}{
		{"not root", func(h *fakeHost) { h.root = false }, "root", Failed, "install uidmap; or run it with sudo"},
		{"rootless", func(h *fakeHost) { h.rootless = true }, "root", Warning, "sudo"},
		{"rootless has no caps", func(h *fakeHost) { h.rootless = true }, "cgroups", Warning, "MemoryMax"},
		{"no e2fsprogs", func(h *fakeHost) { delete(h.outputs, "mke2fs") }, "node disks", Warning, "install e2fsprogs"},
		{"no loop devices", func(h *fakeHost) { h.devices = map[string]error{"/dev/loop-control": unix.ENOENT} }, "node disks", Warning, "modprobe loop"},
		{"no FUSE", func(h *fakeHost) { h.devices = map[string]error{"/dev/fuse": unix.ENOENT} }, "FUSE", Warning, "modprobe fuse"},
		{
			"Ubuntu's AppArmor", func(h *fakeHost) { h.files["/proc/sys/kernel/apparmor_restrict_unprivileged_userns"] = "1\n" },
			"containers in jobs", Warning, "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0",
		},
		{"no tunnel", func(h *fakeHost) { h.tunnel = unix.ENOENT }, "slirp4netns", Warning, "modprobe tun"},
		{"no slirp4netns", func(h *fakeHost) { delete(h.outputs, "slirp4netns") }, "slirp4netns", Warning, "install slirp4netns"},
		{"rootless with no tunnel", func(h *fakeHost) { h.rootless, h.tunnel = true, unix.EACCES }, "slirp4netns", Warning, "chmod 666"},
		{"rootless under AppArmor", func(h *fakeHost) { h.rootless, h.usernsErr = true, unix.EPERM }, "user namespaces", Failed, "apparmor"},
		{"root's checks as a user", func(h *fakeHost) { h.root = false }, "veth and bridge", Warning, "sudo"},
		{"no runc", func(h *fakeHost) { delete(h.outputs, "runc") }, "runc", Failed, "apt-get install runc"},
		{"broken runc", func(h *fakeHost) { h.broken = "runc" }, "runc", Failed, "--reinstall runc"},
		{"no nft", func(h *fakeHost) { delete(h.outputs, "nft") }, "nft", Failed, "apt-get install nftables"},
		{"no mmdebstrap", func(h *fakeHost) { delete(h.outputs, "mmdebstrap") }, "mmdebstrap", Warning, "install mmdebstrap"},
		{"no mmdebstrap and no image", func(h *fakeHost) { delete(h.outputs, "mmdebstrap"); h.cached = false }, "mmdebstrap", Warning, "MUSTER_BASE_IMAGE"},
		{"no user namespaces", func(h *fakeHost) { h.usernsErr = unix.ENOSPC }, "user namespaces", Failed, "max_user_namespaces"},
		{"home on NFS", func(h *fakeHost) { h.fileSystems["/state"] = fileSystem{magic: unix.NFS_SUPER_MAGIC} }, "overlayfs", Failed, "MUSTER_HOME"},
		{"no overlayfs", func(h *fakeHost) { h.overlayErr = unix.ENODEV }, "overlayfs", Failed, "modprobe overlay"},
		{"no veth", func(h *fakeHost) { h.links = unix.EOPNOTSUPP }, "veth and bridge", Failed, "veth"},
		{"no cgroups", func(h *fakeHost) { delete(h.fileSystems, "/sys/fs/cgroup") }, "cgroups", Failed, "unified_cgroup_hierarchy"},
		{"no memory controller", func(h *fakeHost) { h.files[controllersPath] = "cpuset cpu\n" }, "cgroups", Warning, "cgroup_enable=memory"},
		{"cgroup v1", func(h *fakeHost) {
			h.fileSystems["/sys/fs/cgroup"] = fileSystem{magic: unix.TMPFS_MAGIC}
			h.fileSystems["/sys/fs/cgroup/memory"] = fileSystem{magic: unix.CGROUP_SUPER_MAGIC}
		}, "cgroups", Warning, "unified_cgroup_hierarchy"},
		{"no room to build", func(h *fakeHost) { h.cached, h.fileSystems["/cache"] = false, fileSystem{freeBytes: 2e9} }, "disk", Failed, "MUSTER_CACHE"},
		{"no room, nothing to build", func(h *fakeHost) { h.fileSystems["/cache"] = fileSystem{freeBytes: 2e9} }, "disk", OK, ""},
		{"little room for state", func(h *fakeHost) { h.fileSystems["/state"] = fileSystem{freeBytes: 1e8} }, "disk", Warning, "MUSTER_HOME"},
		{"built with cgo", func(h *fakeHost) { h.static = false }, "static binary", Warning, "CGO_ENABLED=0"},
		{"Linux's default ARP table", func(h *fakeHost) { h.files[arpLimitPath] = "1024\n" }, "ARP table", Warning, "gc_thresh3=65536"},
		{"hidden ARP table", func(h *fakeHost) { delete(h.files, arpLimitPath) }, "ARP table", Warning, "on the host"},
		{"no image", func(h *fakeHost) { h.cached = false }, "stock image", Warning, "muster image build"},
		{"no updates", func(h *fakeHost) { h.stored[0].UpdatedAt = time.Time{} }, "stock image", Warning, "build --refresh"},
		{"old updates", func(h *fakeHost) { h.stored[0].UpdatedAt = daysAgo(40) }, "stock image", Warning, "build --refresh"},
		{"an image on old updates", func(h *fakeHost) { h.stored[1].UpdatedAt = daysAgo(40) }, "own images", Warning, "--refresh --from"},
		{"an old import", func(h *fakeHost) { h.stored[1] = image.Image{ID: "ami-1", CreatedAt: daysAgo(40)} }, "own images", Warning, "import a newer"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			h := newFakeHost()
			tt.damage(h)
			got := find(t, h.exam(false).run(t.Context()), tt.check)
			if got.Status != tt.status || !strings.Contains(got.Fix, tt.fix) {
				t.Errorf("got %+v, want %s and a fix with %q", got, tt.status, tt.fix)
			}
		})
	}
}

func TestHealthyHostPassesEverything(t *testing.T) {
	for _, c := range newFakeHost().exam(false).run(t.Context()) {
		if c.Status != OK || c.Fix != "" {
			t.Errorf("got %+v", c)
		}
	}
}

func TestBlockers(t *testing.T) {
	h := newFakeHost()
	delete(h.outputs, "mmdebstrap")
	h.static = false
	if err := h.exam(true).blockers(t.Context()); err != nil {
		t.Errorf("warnings blocked the start: %v", err)
	}

	h.cached = false
	delete(h.outputs, "runc")
	h.fileSystems["/state"] = fileSystem{magic: unix.OVERLAYFS_SUPER_MAGIC}
	err := h.exam(true).blockers(t.Context())
	for _, fix := range []string{"install runc", "set MUSTER_HOME"} {
		if err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("got %v, want it to say %q", err, fix)
		}
	}
	if h.slowCalls != 0 {
		t.Errorf("made %d slow calls", h.slowCalls)
	}
}

func TestThisHostPassesAndIsLeftUntouched(t *testing.T) {
	dir := t.TempDir()
	checks := Run(t.Context(), filepath.Join(dir, "new", "home"), filepath.Join(dir, "cache"))
	for _, name := range []string{"root", "runc", "user namespaces", "overlayfs", "veth and bridge"} {
		if c := find(t, checks, name); c.Status != OK {
			t.Errorf("got %+v", c)
		}
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) != 0 {
		t.Errorf("left behind %v (%v)", left, err)
	}
}

func find(t *testing.T, checks []Check, name string) Check {
	t.Helper()
	for _, c := range checks {
		if c.Name == name {
			return c
		}
	}
	t.Fatalf("no check %q in %+v", name, checks)
	return Check{}
}
