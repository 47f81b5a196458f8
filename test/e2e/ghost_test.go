package e2e

import (
	"os"
	"testing"

	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

func TestAJobThatItsNodeDoesNotRunIsRequeued(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("ghost", 1, 1)
	lost, healthy := c.Hold(""), c.Hold("")

	// With its slurmstepd gone, nothing tells Slurm of the job's end: as when slurmctld dies before saving it.
	c.RootSh("compute-1", `step=$(pgrep -f '^slurmstepd: \[`+lost+`\.batch'); kill -KILL $step $(pgrep -P $step)`)
	c.Sh("sudo scontrol reconfigure")
	c.Sh("touch release-" + lost)
	c.UntilSh(rig.JobOutcome(lost), "COMPLETED 1")
	c.Release(healthy)

	log, err := os.ReadFile(statedir.Dir(c.Home).LogPath())
	c.Check(err)
	contains(t, string(log), "requeueing a job that its node does not run")
}
