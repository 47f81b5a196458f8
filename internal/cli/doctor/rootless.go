package doctor

import (
	"context"
	"fmt"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/rootless"
)

func (thisHost) isRootless() bool                     { return idmap.Rootless() }
func (thisHost) rootlessObstacle() *rootless.Obstacle { return rootless.Check() }

func (e exam) root(context.Context) Check {
	const useSudo = "run it with sudo"
	switch {
	case e.host.isRootless():
		return warning(fmt.Sprintf("rootless, which gives up: reaching nodes by address from the host, user ids above %d, systemd images, "+
			"host.accounts, host.home, host.loginMachines, and mapOwners", idmap.Available()-1), "if you need those, "+useSudo)
	case e.host.isRoot():
		return ok("running as root")
	}
	if obstacle := e.host.rootlessObstacle(); obstacle != nil {
		return failed("Muster needs root, or a user who can run it rootless, and "+obstacle.Cause, obstacle.Fix+"; or "+useSudo)
	}
	return failed("Muster could not enter a user namespace this time", "try again, or "+useSudo)
}

func rootlessCgroups() Check {
	return warning("rootless: nodes' CPU, memory and processes are not capped, and Slurm cannot enforce --mem or end a job's stray processes",
		"cap them all together with `systemd-run --user --scope -p MemoryMax=16G muster up`, or run it with sudo")
}
