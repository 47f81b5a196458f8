package diagnosis

import (
	"fmt"

	"github.com/muster-hpc/muster/internal/slurm"
)

// heldAsNodeKiller explains a job that the scaler has held because its nodes kept dying under it.
func (f Facts) heldAsNodeKiller(job slurm.Job) Cause {
	return Cause{
		Text: "Muster has held it, as it seems to kill its node: " + job.HoldCause() + ".",
		Fix: fmt.Sprintf("Look for what in the job ends a node, such as taking all its memory or signalling its first process; "+
			"`muster logs %s INSTANCE` has that instance's end. Then cancel the job, or let it try again with `sudo scontrol release %s`.",
			f.Cluster.Name, job.Ref),
	}
}
