package e2e

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"

	"github.com/muster-hpc/muster/test/rig"
)

// The node that cannot be killed is the first by name, and so the one that Slurm would give to the next job.
func TestNodeThatCannotBeKilledHoldsUpNothing(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("stuck", 0, 2, rig.IdleFor(1))
	job := c.Hold("")
	release := c.MakeUnkillable("compute-1")
	c.Release(job)
	c.UntilTerminating("compute-1")

	c.Release(c.Hold("--job-name beside"))
	c.UntilSh("squeue -h -t all -n beside -o %N", "compute-2")
	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{ScalingConfiguration: rig.Scaling(0, 3)})
	contains(t, untilProblems(t, c.Muster, "InstanceStuck"), "compute-1")
	c.UntilTerminating("compute-1")

	release()
	c.UntilRunning()
	untilProblems(t, c.Muster)
	equal(t, "the node of a job that asks for it", c.Sh("srun -w compute-1 hostname"), "compute-1")
}
