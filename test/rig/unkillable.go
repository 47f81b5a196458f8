package rig

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// MakeUnkillable keeps a node's instance from ever finishing its exit, as a process
// on a hung mount does, until release is called or the test ends.
//
// It starts a process in the node's PID namespace and does not reap it. The first
// process of a namespace cannot end before all the others are reaped (see
// zap_pid_ns_processes in Linux). Unlike a frozen cgroup, that also withstands SIGKILL under cgroup v2.
func (m *Muster) MakeUnkillable(node string) (release func()) {
	m.t.Helper()
	agents := m.Agents()[node]
	if len(agents) != 1 {
		m.t.Fatalf("%s has %d instances, want one", node, len(agents))
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/pid", agents[0]))
	m.Check(err)
	defer func() { _ = namespace.Close() }()

	guest := exec.Command("sleep", "infinity")
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that no other goroutine's children land in the node
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWPID); err != nil {
			started <- err
			return
		}
		started <- guest.Start()
	}()
	m.Check(<-started)

	release = sync.OnceFunc(func() {
		_ = guest.Process.Kill() // it is dead already if the node has been told to end
		_ = guest.Wait()
	})
	m.t.Cleanup(release)
	return release
}

// UntilTerminating waits until a node's instance is being terminated, and Slurm has finished powering the node down.
func (c *Cluster) UntilTerminating(name string) {
	c.t.Helper()
	UntilEqual(c.t, "the state of "+name, "terminating", func() string {
		for _, node := range c.Nodes() {
			if node.Name == name {
				return string(node.State)
			}
		}
		return "gone"
	})
	c.UntilSh("scontrol show node "+name+" | grep -o POWERED_DOWN", "POWERED_DOWN")
}
