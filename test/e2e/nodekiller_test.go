package e2e

import (
	"regexp"
	"testing"

	"github.com/muster-hpc/muster/test/rig"
)

func TestJobThatKeepsKillingItsNodeIsHeld(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "users: [{name: ada, uid: 2001}]").Elastic("killer", 0, 1)
	// The killer lets two seconds pass, as a job whose node dies as it starts is kept waiting for fifteen.
	// It has the lower id, so it is the neighbour that is delayed.
	killer := c.Sh(`sudo sbatch --parsable --hold -D / -o /dev/null --wrap 'sleep 2; kill 1 && sleep 600'`)
	neighbour := c.Run("exec", c.Name, "--user", "ada", "--", "bash", "-ec",
		`sbatch --parsable --hold --wrap 'until [ -e /home/ada/release ]; do sleep 0.2; done'`)
	c.Sh("sudo scontrol update jobid=" + killer + " admincomment=watched; sudo scontrol release " + killer + "," + neighbour)

	c.UntilSh("squeue -h -j "+killer+" -o '%T %r'", "PENDING JobHeldAdmin")
	why := c.Run("why", c.Name, killer)
	contains(t, why, "its node died under it 3 times in a row", "the instance ended with status", "sudo scontrol release "+killer)
	c.Run("logs", c.Name, regexp.MustCompile(`i-[0-9a-f]+`).FindString(why))
	contains(t, c.Sh("squeue -h -j "+killer+" -O admin_comment:0"), "watched; held by muster: ")

	// Nothing releases the neighbour, so it completes only if it was never held.
	c.RootSh("login", "touch /home/ada/release")
	c.UntilSh("squeue -h -t all -o %T -j "+neighbour, "COMPLETED")
	equal(t, "the killer", c.Sh("squeue -h -j "+killer+" -o %r"), "JobHeldAdmin")
	equal(t, "the instances, of which the killer ended three", len(c.Nodes("--all")), 4)
}
