package local_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local"
)

const missing = "no such file"

func TestInstanceIsConfined(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "a")
	spec := guestSpec("one", "a")
	spec.BootFile = []byte("secret")
	a := in.start(spec)

	if got, want := strings.Fields(a.do("read", "/proc/self/uid_map")), fmt.Sprint([]int{0, idmap.HostBase, idmap.Size}); fmt.Sprint(got) != want {
		t.Errorf("uid_map is %v, want %s", got, want)
	}
	a.wantError(missing, "stat", in.options.Dir)
	a.wantError(missing, "stat", in.options.Binary)
	a.wantError("function not implemented", "keyring")
	a.wantError("read-only", "write", nodepath.Binary, "")
	a.wantError("not permitted", "remount", nodepath.Binary)
	a.want("secret", "read", nodepath.BootFile)
	a.want("0 600", "stat", nodepath.BootFile)
	a.want("0 755", "stat", "/")
	a.want("0 755", "stat", "/dev")

	// Within those walls it is a real root.
	a.do("bind", "/top", "/bottom")
	a.want("top", "read", "/bottom")
	a.do("write", "/etc/hosts", "")
}

func TestOverlayWritesArePrivate(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "a", "b")
	a, b := in.start(guestSpec("one", "a")), in.start(guestSpec("one", "b"))
	a.want("bottom", "read", "/bottom")
	a.do("write", "/layer", "changed")
	a.want("changed", "read", "/layer")
	b.want("top", "read", "/layer")

	must(t, provider.TerminateAndWait(t.Context(), in, a.ID))
	if _, err := os.Stat(filepath.Join(in.options.Dir, "instances", a.ID)); !os.IsNotExist(err) {
		t.Errorf("the disk outlived its instance: %v", err)
	}
	successor := in.start(guestSpec("one", "a"))
	successor.want("top", "read", "/layer")
	b.want("a", "get", a.url("hostname"))
}

func TestVolumeIsSharedAndLasts(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "a", "b")
	start := func(hostname string) guest {
		spec := guestSpec("one", hostname)
		spec.Mounts = []provider.Mount{{Volume: "home", Path: "/shared/home"}}
		return in.start(spec)
	}
	a, b := start("a"), start("b")
	a.want("0 755", "stat", "/shared/home")
	a.do("write", "/shared/home/file", "kept")
	b.want("kept", "read", "/shared/home/file")
	var file, folder unix.Stat_t
	must(t, errors.Join(unix.Stat(in.options.Dir+"/volumes/home/file", &file), unix.Stat(in.options.Dir, &folder)))
	if file.Uid != idmap.HostBase || folder.Mode&0o077 != 0 {
		t.Errorf("on the host the file has owner %d in a folder of mode %o, want the mapped root and a private folder", file.Uid, folder.Mode)
	}

	must(t, in.Close())
	must(t, local.Shutdown(t.Context(), in.options.Dir))
	in.reopen()
	again := start("b")
	again.want("kept", "read", "/shared/home/file")
	if again.Address != b.Address {
		t.Errorf("b moved from %s to %s across a shutdown", b.Address, again.Address)
	}

	must(t, provider.TerminateAndWait(t.Context(), in, again.ID))
	must(t, in.DeleteVolume(t.Context(), "home"))
	start("a").wantError(missing, "read", "/shared/home/file")
}

func TestLimits(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "free", "capped")
	in.start(guestSpec("one", "free")).do("child", "allocate")
	spec := guestSpec("one", "capped")
	spec.Limits = provider.Resources{CPUs: 1, MemoryMiB: 128}
	capped := in.start(spec)
	capped.wantError("signal: killed", "child", "allocate")

	var quota []byte
	for _, dir := range cgroup.Find(resolve(t, in.options.Dir).Label() + "/instance-" + spec.ID) {
		for _, name := range []string{"cpu.max", "cpu.cfs_quota_us"} {
			text, _ := os.ReadFile(filepath.Join(dir, name))
			quota = append(quota, text...)
		}
	}
	if fields := strings.Fields(string(quota)); len(fields) == 0 || fields[0] != "100000" {
		t.Errorf("the CPU quota is %q, want 100000", quota)
	}

	if has := in.Capabilities(); has.Cgroups && !has.CgroupsV1 {
		capped.do("mkdir", "/sys/fs/cgroup/leaf")
		capped.do("write", "/sys/fs/cgroup/leaf/cgroup.procs", "1")
		capped.do("write", "/sys/fs/cgroup/cgroup.subtree_control", "+memory")
		capped.wantError("permi", "write", "/sys/fs/cgroup/memory.max", "max") // denied, or not permitted under nsdelegate
	} else {
		capped.wantError(missing, "stat", "/sys/fs/cgroup/cgroup.procs")
	}
	must(t, provider.TerminateAndWait(t.Context(), in, spec.ID))
}

func TestOvercommit(t *testing.T) {
	in := install(t, local.EgressNone)
	in.options.Overcommit = true
	in.reopen()
	in.network("one", "a")
	spec, host := guestSpec("one", "a"), in.Capabilities().Capacity
	spec.Limits = provider.Resources{CPUs: 4 * host.CPUs, MemoryMiB: 4 * host.MemoryMiB}
	in.start(spec).want("a", "hostname")
}

// These exits race with their own launches.
func TestQuickExitKeepsTheEndOfTheOutput(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "a")
	spec := guestSpec("one", "a")
	for code := range 10 {
		spec.Command = []string{nodepath.Binary, "exit", fmt.Sprint(code), strings.Repeat("x", 10_000) + "end"}
		_, err := in.Launch(t.Context(), spec)
		must(t, err)
		eventually(t, func() error {
			if in.list()[0].Exit == nil {
				return errors.New("the instance still runs")
			}
			return nil
		})
		if exit := in.list()[0].Exit; exit.Code != code || len(exit.Output) != 4096 || !strings.HasSuffix(exit.Output, "xend") {
			t.Fatalf("got code %d and %d bytes, want %d and the last 4096", exit.Code, len(exit.Output), code)
		}
		must(t, provider.TerminateAndWait(t.Context(), in, spec.ID))
	}
}

func TestImageIsLockedWhileInUse(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "a")
	a := in.start(guestSpec("one", "a"))
	lock, err := os.Open(in.rootfs.LockFile)
	must(t, err)
	defer func() { must(t, lock.Close()) }()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
		t.Errorf("locking an image in use gave %v", err)
	}
	must(t, provider.TerminateAndWait(t.Context(), in, a.ID))
	must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB))
}

func TestFailedLaunchLeavesNothing(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "a")
	mounts := func() string {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/mounts", in.supervisorPID()))
		must(t, err)
		return string(text)
	}
	before := mounts()
	spec := guestSpec("one", "a")
	spec.Command = []string{"/missing"}
	_, err := in.Launch(t.Context(), spec)
	wantError(t, err, "/missing")

	disks, err := os.ReadDir(filepath.Join(in.options.Dir, "instances"))
	must(t, err)
	if cgroups := cgroup.Find(resolve(t, in.options.Dir).Label() + "/instance-" + spec.ID); len(disks)+len(cgroups) > 0 {
		t.Errorf("left disks %v and cgroups %v", disks, cgroups)
	}
	in.start(guestSpec("one", "a"))
	if after := mounts(); after != before {
		t.Errorf("launches changed the supervisor's mounts from\n%s\nto\n%s", before, after)
	}
}

func TestBadInput(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "a")
	for cause, change := range map[string]func(*provider.Spec){
		"instance id":    func(s *provider.Spec) { s.ID = "../up" },
		"volume name":    func(s *provider.Spec) { s.Mounts = []provider.Mount{{Volume: "..", Path: "/v"}} },
		"mount path":     func(s *provider.Spec) { s.Mounts = []provider.Mount{{Volume: "v", Path: "v"}} },
		"no command":     func(s *provider.Spec) { s.Command = nil },
		"negative limit": func(s *provider.Spec) { s.Limits.CPUs = -1 },
		"no image":       func(s *provider.Spec) { s.Image = "ami-other" },
	} {
		spec := guestSpec("one", "a")
		change(&spec)
		_, err := in.Launch(t.Context(), spec)
		wantError(t, err, cause)
	}
	for cause, network := range map[string]provider.Network{
		"network id":   {ClusterID: "a b", Size: 1},
		"size 0":       {ClusterID: "two"},
		"host name":    {ClusterID: "two", Size: 1, Hosts: []string{"a\nb"}},
		"ignores case": {ClusterID: "two", Size: 2, Hosts: []string{"a", "A"}},
	} {
		wantError(t, in.EnsureNetwork(t.Context(), network), cause)
	}
	wantError(t, provider.TerminateAndWait(t.Context(), in, ""), "instance id")
	wantError(t, in.DeleteVolume(t.Context(), "../instances"), "volume name")
	if list := in.list(); len(list) > 0 {
		t.Errorf("bad input left %+v", list)
	}
	in.options.Egress = "open"
	_, err := local.Open(t.Context(), in.options)
	wantError(t, err, "use nat or none")
}
