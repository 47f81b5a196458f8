package slurm

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A node does not say who took it out of service: Slurm's daemons are root, as
// administrators are. So these are all the reasons that Slurm 24.11.5 gives by itself.
// They come from the callers of drain_nodes, set_node_down_ptr and set_node_reason in
// slurmctld and its plugins, and of slurm_update_node in slurmd and slurmstepd. Each is
// matched whole, so an administrator's reason that only starts like one still stands.
// The ReasonKeeper deals with the cases in which a node's reason is not the true one.

// lapses are Slurm's words for an instance that never came, fell silent or is rebooting.
var lapses = []string{"Not responding", "ResumeTimeout reached", "reboot issued", "reboot timed out"}

// breakdowns are faults of the instance itself, which is replaced as soon as it is idle.
var breakdowns = sync.OnceValue(func() *regexp.Regexp {
	return anyOf(
		`Kill task failed`, `Job step not running`, // slurmstepd's step_terminate_monitor.c
		`SlurmdSpoolDir is full`,       // slurmd's cred_context.c, and slurmstepd's mgr.c
		`switch_g_job_postfini failed`, // slurmstepd's mgr.c
		`Duplicate jobid`,              // _notify_slurmctld_nodes
		`batch job complete failure`,   // _slurm_rpc_complete_batch_script
	)
})

// setbacks come of a script or a setting. The instance stays until it is scaled down,
// as someone may want to look at it, and its successor might only do the same.
var setbacks = sync.OnceValue(func() *regexp.Regexp {
	// validate_node_specs joins with commas all that is wrong with a slurmd's registration.
	mismatch := "(?:" + strings.Join([]string{
		`Low (?:socket\*core\*thread count|CPUs|TmpDisk|RealMemory(?: \([^)]*\))?)`,
		`CoreSpec differ`,
		`Could not unpack gres data`,
		`Reported active features \(.*`,
		`RestrictedCoresPerGPU[=:].*`,
		`\S+ (?:count (?:too low|reported lower than configured|changed and jobs are using them)|type changed and jobs are using them).*`,
		`\S+ type \(\S+\) reported but not configured.*`,
		`\S+ GRES (?:autodetected )?core (?:affinity|specification) .*`,
	}, "|") + ")"
	return anyOf(
		`Prolog error`, `Job env setup error`, `Node unexpectedly rebooted`, mismatch+`(?:, `+mismatch+`)*`, // validate_node_specs
		`Epilog error`,                      // job_epilog_complete
		`Prolog/Epilog failure`,             // _notify_slurmctld_nodes
		`Bad core count`,                    // select/cons_tres
		`Cannot collect energy data\.`,      // acct_gather_energy/rapl
		`Failed to set node feature\(s\).*`, // slurmd's _rpc_reboot
		`NO NETWORK ADDRESS FOUND`,          // _set_node_addrs
		regexp.QuoteMeta(drainedBySlurm),
	)
})

// anyOf matches a whole reason, which in an image with a later Slurm may end with the job's id.
func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + strings.Join(patterns, "|") + `)(?: \(JobId=[^)]*\))?$`)
}

func isBreakdown(reason string) bool { return breakdowns().MatchString(reason) }

// isMishap reports whether Slurm gave the reason to an instance that has failed it. The node's next instance may do better.
func isMishap(reason string) bool { return isBreakdown(reason) || setbacks().MatchString(reason) }

// isSlurmsOwn reports whether Slurm gave the last part of a reason.
func isSlurmsOwn(reason string) bool {
	parts := strings.Split(reason, reasonJoint)
	last := parts[len(parts)-1]
	return isMishap(last) || slices.Contains(lapses, last)
}
