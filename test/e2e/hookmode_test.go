package e2e

import (
	"testing"

	"github.com/muster-hpc/muster/internal/slurm"
	"github.com/muster-hpc/muster/test/rig"
)

// slurmd writes the hook in this way when it is reconfigured before it has registered.
func TestJobsRunAfterSlurmdLosesTheHooksMode(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("modes", 1, 1)
	c.Sh("srun true")
	c.RootSh("compute-1", "hook="+slurm.NodeHookPath+"; cat $hook >$hook.new; mv $hook.new $hook")
	rig.Until(t, "the hook to be executable", func() string {
		return c.RootSh("compute-1", "test -x "+slurm.NodeHookPath+" || echo it is not")
	})
	equal(t, "a job's output", c.Sh("srun -Q hostname"), "compute-1")
}
