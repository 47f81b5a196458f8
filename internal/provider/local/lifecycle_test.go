package local_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

func resolve(t testing.TB, dir string) supervisor.Dir {
	t.Helper()
	resolved, err := supervisor.ResolveDir(dir)
	must(t, err)
	return resolved
}

func (in *installation) supervisorPID() int {
	in.t.Helper()
	pid, err := supervisor.PID(resolve(in.t, in.options.Dir))
	if pid == 0 {
		in.t.Fatalf("no supervisor runs: %v", err)
	}
	return pid
}

// traces lists the kinds of thing that an installation has on the host, apart
// from links and rules. Its mounts exist only in its processes' namespaces.
func traces(t *testing.T, dir string) []string {
	label := resolve(t, dir).Label()
	var found []string
	note := func(kind string, exists bool) {
		if exists && !slices.Contains(found, kind) {
			found = append(found, kind)
		}
	}
	processes, err := filepath.Glob("/proc/[0-9]*")
	must(t, err)
	for _, process := range processes {
		cgroups, _ := os.ReadFile(process + "/cgroup")
		_, err := os.Readlink(process + "/exe") // a zombie has none
		note("process", err == nil && bytes.Contains(cgroups, []byte(label)))
	}
	note("cgroup", len(cgroup.Find(label)) > 0)
	disks, _ := os.ReadDir(filepath.Join(dir, "instances"))
	note("disk", len(disks) > 0)
	return found
}

func wantNothingLeft(t *testing.T, dir string) {
	t.Helper()
	if left := traces(t, dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// hostState is this test binary's links, routes, rules and mounts.
func hostState(t *testing.T) string {
	links, err := netlink.LinkList()
	must(t, err)
	var names []string
	for _, link := range links {
		names = append(names, link.Attrs().Name)
	}
	routes, err := netlink.RouteList(nil, netlink.FAMILY_V4)
	must(t, err)
	mounts, err := os.ReadFile("/proc/self/mounts")
	must(t, err)
	return fmt.Sprintln(names, routes, ruleset(t), string(mounts))
}

func TestShutdownLeavesNothing(t *testing.T) {
	for name, before := range map[string]func(*testing.T, *installation){
		"running": func(*testing.T, *installation) {},
		"killed":  func(t *testing.T, in *installation) { must(t, unix.Kill(in.supervisorPID(), unix.SIGKILL)) },
		"deleted": func(t *testing.T, in *installation) { must(t, os.RemoveAll(in.options.Dir)) },
	} {
		t.Run(name, func(t *testing.T) {
			clean := hostState(t)
			in := install(t, local.EgressNAT)
			in.network("one", "a")
			in.start(guestSpec("one", "a"))
			if got := traces(t, in.options.Dir); len(got) != 3 || hostState(t) == clean {
				t.Fatalf("of a running installation the test sees only %v", got)
			}
			must(t, in.Close())
			before(t, in)
			for range 2 {
				must(t, local.Shutdown(t.Context(), in.options.Dir))
				wantNothingLeft(t, in.options.Dir)
				if now := hostState(t); now != clean {
					t.Errorf("the host was\n%s\nand is now\n%s", clean, now)
				}
			}
		})
	}
}

func TestShutdownOfNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "never", "made")
	must(t, local.Shutdown(t.Context(), dir))
	if _, err := os.Stat(filepath.Dir(dir)); !os.IsNotExist(err) {
		t.Errorf("Shutdown made its folder: %v", err)
	}
}

func TestSupervisorIsReplaced(t *testing.T) {
	in := install(t, local.EgressNAT)
	in.network("one", "a", "b")
	endpoint := in.Endpoint()
	for _, awaitExits := range []bool{true, false} {
		old := in.start(guestSpec("one", "b"))
		old.want("api", "get", endpoint)
		must(t, unix.Kill(in.supervisorPID(), unix.SIGKILL))
		if awaitExits {
			select {
			case <-in.Changes():
			case <-time.After(time.Minute):
				t.Fatal("Changes did not fire")
			}
		}
		if list := in.list(); len(list) > 0 {
			t.Fatalf("List = %+v after the supervisor died", list)
		}
		stale := cgroup.Find(resolve(t, in.options.Dir).Label() + "/instance-" + old.ID)
		if len(stale) > 0 || slices.Contains(traces(t, in.options.Dir), "disk") {
			t.Errorf("the dead instance's disk or its cgroups %v remain", stale)
		}
		a := in.start(guestSpec("one", "a"))
		a.want("api", "get", endpoint)
		a.want(old.Address.String(), "resolve", "b")
	}
}

func TestInstancesOutliveTheServer(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "a", "b")
	a, pid := in.start(guestSpec("one", "a")), in.supervisorPID()
	_, err := local.Open(t.Context(), in.options)
	wantError(t, err, "another server")
	a.want("api", "get", in.Endpoint())

	must(t, in.Close())
	a.wantError(refused, "get", in.Endpoint())
	a.do("resolve", "b")

	// The next server is an upgrade, which only new instances get.
	binary, err := os.ReadFile(in.options.Binary)
	must(t, err)
	in.options.Binary = filepath.Join(t.TempDir(), "newer")
	must(t, os.WriteFile(in.options.Binary, append(binary, "newer"...), 0o700))
	in.reopen()
	a.want("api", "get", in.Endpoint())
	b := in.start(guestSpec("one", "b"))
	if strings.HasSuffix(a.do("read", nodepath.Binary), "newer") || !strings.HasSuffix(b.do("read", nodepath.Binary), "newer") {
		t.Error("want the old binary in the old instance and the new one in the new")
	}
	if now := in.supervisorPID(); now != pid {
		t.Errorf("supervisor %d was replaced by %d", pid, now)
	}
}

// BenchmarkInstance reports the medians of launching and of terminating.
func BenchmarkInstance(b *testing.B) {
	in := install(b, local.EgressNAT)
	in.network("one", "a")
	spec := guestSpec("one", "a")
	spec.Limits = provider.Resources{CPUs: 1, MemoryMiB: 512}
	times := map[string][]time.Duration{}
	for b.Loop() {
		start := time.Now()
		instance, err := in.Launch(b.Context(), spec)
		must(b, err)
		times["launch"] = append(times["launch"], time.Since(start))
		awaitGuest(b, instance)
		times["answer"] = append(times["answer"], time.Since(start))
		start = time.Now()
		must(b, provider.TerminateAndWait(b.Context(), in, spec.ID))
		times["terminate"] = append(times["terminate"], time.Since(start))
	}
	for name, samples := range times {
		slices.Sort(samples)
		b.ReportMetric(samples[len(samples)/2].Seconds()*1000, "ms/"+name)
	}
}
