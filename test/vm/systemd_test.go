//go:build vm

package vm

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"

	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/test/rig"
)

// On cgroup v2, systemd and Slurm divide one hierarchy between them.
func TestSystemdLeavesSlurmItsCgroups(t *testing.T) {
	c := rig.Start(t, "").CreateCluster("units", func(in *pcs.CreateClusterInput) {
		in.SlurmConfiguration.SlurmCustomSettings = rig.Settings("SelectTypeParameters=CR_CPU_Memory")
	})
	group := c.CreateGroup("compute", 0, 1, func(in *pcs.CreateComputeNodeGroupInput) { in.AmiId = new(image.SystemdID) })
	c.CreateQueue("batch", rig.Settings("Default=YES"), group)

	confined := func(when string) {
		t.Helper()
		const script = `srun --mem=64 bash -c 'cgroup=$(cut -d: -f3 /proc/self/cgroup); cat /proc/1/comm "/sys/fs/cgroup${cgroup%/step_*}/memory.max"'`
		if got, want := strings.Join(strings.Fields(c.Sh(script)), " "), "systemd 67108864"; got != want {
			t.Fatalf("%s, the first process and a job's memory limit are %q, want %q", when, got, want)
		}
	}
	confined("at the first boot")
	instance := c.Nodes()[0].InstanceID

	// After a reload, systemd disables the controllers that it thinks are unused.
	c.RootSh("compute-1", "systemctl daemon-reload; systemd-run --wait -p MemoryMax=32M true; systemctl restart slurmd")
	confined("after a reload")

	c.Try("", "exec", c.Name, "--node", "compute-1", "--user", "root", "--", "bash", "-c", "touch /run/old; reboot")
	rig.UntilEqual(t, "slurmd's socket after a reboot", "/run/slurm/sack.socket", func() string {
		return c.Try("", "exec", c.Name, "--node", "compute-1", "--", "bash", "-c", "[ ! -e /run/old ] && ls /run/slurm/sack.socket").Stdout
	})
	confined("after a reboot")
	if now := c.Nodes()[0].InstanceID; now != instance {
		t.Fatalf("the instance %s was replaced by %s", instance, now)
	}
}
