package main

import (
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/test/rig"
)

// recoveryTarget is in seconds, and holds for the slowest sample.
const recoveryTarget = 10

// measureRecovery kills a node under a job. The group has no node to spare, so
// the job must wait for a new instance of the same one. The baseline is a
// requeue by Slurm alone, on a node that stays up.
func (b *bench) measureRecovery() {
	c := rig.Start(b, "").Elastic("recovery", 0, 2)
	kill := func(string) { b.check(syscall.Kill(c.Agents()["compute-2"][0], syscall.SIGKILL)) }
	requeue := func(job string) { c.Sh("scontrol requeue " + job) }

	baseline := b.timeRestarts(c, "-w compute-2", min(longSamples(), 2), requeue)
	for _, shape := range []struct{ name, flags string }{{"A killed node's job running again", "-w compute-2"}, {"The same for a job on two nodes", "-N2"}} {
		took := b.timeRestarts(c, shape.flags, longSamples(), kill)
		b.compare(shape.name, took.String(), "`scontrol requeue`: "+baseline.String(), fmt.Sprintf("each within %d s", recoveryTarget), slices.Max(took) <= recoveryTarget)
	}
}

// timeRestarts disturbs a new job each time, as one whose node keeps dying is held.
func (b *bench) timeRestarts(c *rig.Cluster, flags string, count int, disturb func(job string)) (took times) {
	for range count {
		took = append(took, b.timeRestart(c, flags, disturb))
	}
	return took
}

// timeRestart returns the seconds from a job's disturbance to the first line of its next run.
func (b *bench) timeRestart(c *rig.Cluster, flags string, disturb func(job string)) float64 {
	const script = `date +%s.%N > new; mv new began-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}; srun sleep infinity`
	job := c.Sh("sbatch --parsable -o /dev/null " + flags + " --wrap '" + script + "'")
	// Slurm waits out its timers for a job that loses its node, or is cancelled, just as it starts.
	settle := func() {
		c.UntilSh("squeue -h -s -j "+job+" -o %j | grep -x sleep", "sleep")
		time.Sleep(2 * time.Second)
	}
	settle()
	from := time.Now()
	disturb(job)
	began, err := strconv.ParseFloat(c.Sh("until cat began-"+job+"-1 2>/dev/null; do sleep 0.2; done"), 64)
	b.check(err)
	settle()
	c.Sh("scancel " + job)
	c.UntilSh("squeue -h -o %i | grep -cx "+job, "0")
	return began - float64(from.UnixNano())/1e9
}
