package e2e

import (
	"testing"

	"github.com/muster-hpc/muster/test/rig"
)

func TestSSHWithinAClusterNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, "users: [{name: ada, uid: 2001}, {name: bob, uid: 2002}, {name: cat, uid: 2003, groups: [wheel]}]")
	c := m.Elastic("ssh", 2, 2)
	c.CreateGroup("front", 1, 1)
	c.UntilRunning("compute-1", "compute-2", "front-1")
	as := func(user, script string) rig.Result {
		return m.Try("", "exec", c.Name, "--user", user, "--", "bash", "-ec", script)
	}
	says := func(user, script, want string) {
		t.Helper()
		result := as(user, script)
		equal(t, user+"'s "+script, result.Stdout+result.Stderr, want)
	}

	fails(t, as("ada", "ssh compute-1 hostname"), "ada has no job on compute-1")
	says("cat", "ssh compute-1 hostname", "compute-1")
	says("ada", "ssh front-1 ssh login hostname", "login") // Neither runs jobs.
	says("ada", "srun -Q -w compute-1 ssh compute-1 hostname", "compute-1")
	says("ada", "salloc -Q -N2 ssh compute-1 ssh "+c.Nodes()[1].Address+" hostname", "compute-2")
	fails(t, as("ada", "srun -w compute-1 ssh compute-2 hostname"), "ada has no job on compute-2")
	// Her own key does as much, and no more.
	as("ada", `ssh-keygen -q -N '' -t ed25519 -f ~/.ssh/own; cp ~/.ssh/own.pub ~/.ssh/authorized_keys`)
	const withOwnKey = "ssh -F none -i ~/.ssh/own -o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no -o LogLevel=error compute-1 hostname"
	says("ada", "srun -Q -w compute-1 "+withOwnKey, "compute-1")
	equal(t, "her own key's status, with no job", as("ada", withOwnKey).Code, 255)

	// A session lasts until her last job on the node has ended, and takes what it has started with it.
	first, second := submit(c, "ada", "-w compute-1", "sleep 600"), submit(c, "ada", "-w compute-1", "sleep 600")
	c.UntilSh("squeue -h -t running | wc -l", "2")
	fails(t, as("bob", "ssh compute-1 hostname"), "bob has no job on compute-1")
	fails(t, as("bob", "ssh -o BatchMode=yes ada@compute-1 hostname"), "Permission denied")
	as("ada", "setsid -f ssh compute-1 'setsid -f sleep 701; exec sleep 702' >/dev/null 2>&1 </dev/null")
	inSession := func() string { return c.RootSh("compute-1", "pgrep -c -r S -fx 'sleep 70[12]' || true") }
	rig.UntilEqual(t, "the session's processes", "2", inSession)
	c.RootSh("login", "scancel "+second)
	outcome(c, second)
	equal(t, "the session's processes, while she has a job", inSession(), "2")
	c.RootSh("login", "scancel "+first)
	outcome(c, first)
	equal(t, "the session's processes, after her last job", inSession(), "0")

	// A node's next instance has its key, also for a client that knows nothing of the cluster's authority.
	const hostKey = "ssh-keyscan -t ed25519 compute-1 2>/dev/null | grep -v '^#'"
	before, instance := c.Sh(hostKey), c.Nodes()[0].InstanceID
	m.Run("replace", c.Name, "compute-1")
	rig.Until(t, "another instance", func() string {
		if now := c.Nodes()[0]; now.InstanceID == instance || now.Name != "compute-1" || now.State != "running" {
			return now.InstanceID + " " + string(now.State)
		}
		return ""
	})
	equal(t, "the host key", c.Sh(hostKey), before)
	says("cat", "ssh compute-1 hostname", "compute-1")
}
