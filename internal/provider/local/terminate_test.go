package local_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local"
)

// makeUnkillable keeps an instance's first process from ending until release is called. It puts a
// child of the test's into the instance's pid namespace: the kernel lets no first process go
// before all the others have been reaped. Unlike freezing, that works under either version of cgroups.
func (in *installation) makeUnkillable(id string) (release func()) {
	in.t.Helper()
	var members []string
	for _, folder := range cgroup.Find(resolve(in.t, in.options.Dir).Label() + "/instance-" + id) {
		text, _ := os.ReadFile(filepath.Join(folder, "cgroup.procs"))
		members = append(members, strings.Fields(string(text))...)
	}
	if len(members) == 0 {
		in.t.Fatalf("%s has no process", id)
	}
	namespace, err := os.Open("/proc/" + members[0] + "/ns/pid")
	must(in.t, err)
	defer func() { _ = namespace.Close() }()

	child := exec.Command("/proc/self/exe", "exit", "0", "")
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // The thread is never unlocked, so it ends with the goroutine.
		err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWPID)
		if err == nil {
			err = child.Start()
		}
		started <- err
	}()
	must(in.t, <-started)
	release = sync.OnceFunc(func() { _ = child.Wait() })
	in.t.Cleanup(release)
	return release
}

// awaitGone looks only after a hint that names the instance's cluster.
func (in *installation) awaitGone(instance provider.Instance) {
	in.t.Helper()
	for {
		select {
		case hint := <-in.Changes():
			err := in.Terminate(in.t.Context(), instance.ID)
			if hint == instance.ClusterID && errors.Is(err, provider.ErrNotFound) {
				return
			}
		case <-time.After(time.Minute):
			in.t.Fatalf("Changes gave no sign that %s has gone", instance.ID)
		}
	}
}

func TestUnkillableInstanceBlocksNothing(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "a", "b")
	stuck := in.start(guestSpec("one", "a"))
	release := in.makeUnkillable(stuck.ID)

	for range 2 {
		must(t, in.Terminate(t.Context(), stuck.ID))
		eventually(t, func() error {
			if _, err := stuck.try("hostname"); err == nil {
				return errors.New("the instance has not been killed")
			}
			return nil
		})
		in.network("one", "a", "b", "c")
		other := in.start(guestSpec("one", "b"))
		must(t, in.Terminate(t.Context(), other.ID))
		in.awaitGone(other.Instance)

		got, err := in.Get(t.Context(), stuck.ID)
		if list := in.list(); err != nil || got != stuck.Instance || len(list) != 1 {
			t.Fatalf("Get = %+v, %v and List = %+v, want the instance that stays", got, err, list)
		}
		// The second round is that of a server which knows nothing of the first.
		in.reopen()
	}

	must(t, in.Terminate(t.Context(), stuck.ID))
	release()
	in.awaitGone(stuck.Instance)
	in.start(guestSpec("one", "a"))
}

func TestRepeatedTerminateSaysWhyAnInstanceStays(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "a")
	a := in.start(guestSpec("one", "a"))
	// A file that cannot be deleted fails an attempt at once, where a process that cannot be killed takes a minute.
	file, err := os.Open(filepath.Join(in.options.Dir, "instances", a.ID, "output"))
	must(t, err)
	defer func() { _ = file.Close() }()
	const immutable = 0x10 // FS_IMMUTABLE_FL
	flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	must(t, err)
	must(t, unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags|immutable)))
	release := sync.OnceFunc(func() { must(t, unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags))) })
	defer release()

	wantError(t, provider.TerminateAndWait(t.Context(), in, a.ID), "output: operation not permitted")
	_, err = in.Get(t.Context(), a.ID)
	must(t, err)
	release()
	in.awaitGone(a.Instance)
}
