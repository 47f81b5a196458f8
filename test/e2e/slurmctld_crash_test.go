package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/slurm"
	"github.com/muster-hpc/muster/test/rig"
)

// keepSave copies slurmctld's next save of its queue. With crash, all that happens in between is as if in the
// five seconds before a save, however slow the machine is.
func keepSave(c *rig.Cluster) {
	c.Sh("sbatch --hold -J last-saved -o /dev/null --wrap true")
	c.RootSh("controller", "cd "+slurm.StateDir+"; until cp -p job_state /tmp && grep -q last-saved /tmp/job_state; do sleep 0.1; done")
}

// crash kills slurmctld with the queue that keepSave kept. Meanwhile is run while it answers nobody.
func crash(c *rig.Cluster, meanwhile func()) {
	const find = "controller=$(pgrep -of '^[^ ]*slurmctld.* -D'); "
	c.RootSh("controller", find+"kill -STOP $controller")
	meanwhile()
	c.RootSh("controller", find+"cp -p /tmp/job_state "+slurm.StateDir+"; kill -KILL $controller")
}

// counted is a job that adds its name to the file "runs" as it starts, and exits with a code once a file exists.
func counted(name, until, code, flags string) string {
	return "sbatch -J " + name + " " + flags + ` --wrap 'echo $SLURM_JOB_NAME$SLURM_ARRAY_TASK_ID | tee -a runs; until [ -e ` + until + ` ]; do sleep 0.1; done; exit ` + code + "'\n"
}

func TestJobsThatHadEndedStayEndedThroughACrash(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("amnesia", 4, 4, withAccounting, quickBackfill)
	c.UntilRunning("compute-1", "compute-2", "compute-3", "compute-4")
	c.Sh(counted("cancelled", "never", "0", "") + counted("finished", "go", "0", "") + counted("failed", "go", "3", "") + counted("healthy", "release", "0", ""))
	c.UntilSh("wc -l <runs", "4")
	c.Sh(counted("whole", ".", "0", "-d afterok:2 -o whole.out") + counted("task", ".", "0", "-d afterok:2 --array=0-1") + counted("after", "release", "0", "-d afterok:4:5:6") +
		counted("unwanted", ".", "0", "-d afterany:4") + counted("some", ".", "0", "-d afterany:4 --array=0-2") + counted("all", ".", "0", "-d afterany:4 --array=0-1") +
		counted("parts", ".", "0", "-d afterok:2 : -J parts"))
	keepSave(c)

	c.Sh("scancel 1 8 9_1 10; touch go")
	c.UntilSh("squeue -h -o %j | sort -u | xargs", "after healthy last-saved some")
	forgotten := c.Sh("sbatch --parsable --hold -J forgotten --wrap 'echo my work'")
	c.UntilSh("sacct -nX -j "+forgotten+" -o state | xargs", "PENDING")
	crash(c, func() {})

	c.UntilSh("squeue -h -o %j | sort -u | xargs", "after healthy last-saved some")
	c.Sh("touch release")
	c.UntilSh(jobTable+" | sort | xargs", strings.Join([]string{
		"after COMPLETED 0 all CANCELLED 0 cancelled CANCELLED 0 failed FAILED 0 finished COMPLETED 0 healthy COMPLETED 0",
		"last-saved PENDING 0 parts+0 COMPLETED 0 parts+1 COMPLETED 0 some_0 COMPLETED 0 some_2 COMPLETED 0 task_0 COMPLETED 0 task_1 COMPLETED 0",
		"unwanted CANCELLED 0 whole COMPLETED 0",
	}, " "))
	equal(t, "the runs", c.Sh("sort runs | xargs"), "after cancelled failed finished healthy parts some0 some2 task0 task1 whole")
	equal(t, "a finished job's output and a failed one's code", c.Sh("cat whole.out; scontrol show job 3 | grep -o 'ExitCode=[0-9:]*'"), "whole\nExitCode=3:0")

	contains(t, c.Run("status"), "they are lost: "+forgotten+".")
	why := c.Run("why", c.Name, forgotten)
	contains(t, why, "was lost in a crash of slurmctld", "unsaved/"+forgotten+"/script")
	contains(t, c.RootSh("controller", "cat "+slurm.StateDir+"/unsaved/"+forgotten+"/script"), "echo my work")
	c.UntilSh("sacct -nX -j "+forgotten+" -o state | xargs; sacct -nX -S 2020-01-01 -o jobname,state | awk '$2 ~ /PENDING|RUNNING/ { print $1 }'", "NODE_FAIL")
}

func TestRunsThatACrashForgotAreSettledByTheirNodes(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("orphans", 3, 3)
	c.UntilRunning("compute-1", "compute-2", "compute-3")
	c.Sh(counted("first", "go", "0", "") + counted("requeued", "release", "0", ""))
	c.UntilSh("wc -l <runs", "2")
	c.Sh(counted("ends", "away", "0", "-d afterok:1") + counted("task", "away", "0", "-d afterok:1 --array=0-1") +
		counted("long", "release", "0", "-d afterok:1") + counted("once", "release", "0", "-d afterok:1 --no-requeue"))
	keepSave(c)

	c.Sh("touch go; scontrol requeue 2")
	c.UntilSh("wc -l <runs", "7")
	crash(c, func() {
		c.Sh("touch away")
		c.UntilSh("ls slurm-3.out slurm-4_?.out | wc -l", "3")
		for _, node := range []string{"compute-1", "compute-2", "compute-3"} {
			c.RootSh(node, `while pgrep -f 'slurm_script' | xargs -I{} grep -lzE '^SLURM_JOB_NAME=(ends|task)$' /proc/{}/environ 2>/dev/null | grep -q .; do sleep 0.1; done`)
		}
	})

	c.UntilSh("scontrol update jobid=2 starttime=now >/dev/null 2>&1; sort runs | xargs", "ends first long long once requeued requeued task0 task1")
	c.Sh("touch release")
	c.UntilSh("squeue -h -t all -O name,state | sort | xargs",
		"ends COMPLETED first COMPLETED last-saved PENDING long COMPLETED once CANCELLED requeued COMPLETED task COMPLETED task COMPLETED")
	equal(t, "the runs", c.Sh("sort runs | xargs"), "ends first long long once requeued requeued task0 task1")
	contains(t, c.Run("why", c.Name, "6"), "forbids a second")
}

// The server is away, so that it too misses the moment in which Slurm has the node up.
func TestANodeJoinsThoughACrashForgotThatItHadRegistered(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("unheard", 0, 1)
	gate := c.Script("gate", "echo waiting; until [ -e /tmp/go ]; do sleep 0.1; done", "")
	c.CreateGroup("late", 1, 1, rig.Stages([]rig.Action{gate}, nil))
	c.UntilLogged("late-1", "waiting")
	c.RootSh("controller", "cd "+slurm.StateDir+`; cp -p node_state /tmp; setsid -f sh -c '
		until scontrol show node late-1 | grep -q SlurmdStartTime=2; do sleep 0.1; done
		controller=$(pgrep -of "^[^ ]*slurmctld.* -D")
		kill -STOP $controller; cp -p /tmp/node_state .; kill -KILL $controller; touch /tmp/crashed' >/dev/null 2>&1 </dev/null`)
	agents := c.Agents()
	inside := func(host, path string) string { return fmt.Sprintf("/proc/%d/root%s", agents[host][0], path) }

	c.Kill()
	c.Check(os.WriteFile(inside("late-1", "/tmp/go"), nil, 0o644))
	rig.Until(t, "the crash", func() string {
		if _, err := os.Stat(inside("controller", "/tmp/crashed")); err != nil {
			return err.Error()
		}
		return ""
	})
	c.Up()

	c.UntilRunning("late-1")
	equal(t, "instances ever launched", len(c.Nodes("--all")), 1)
}
