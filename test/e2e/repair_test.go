package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/test/rig"
)

func TestLargeJobHoldsNoNodesUntilAllFit(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("short", 0, 4)
	c.Run("inject", c.Name, "no-capacity", "compute", "--for", "1h", "--room", "3")
	job := c.Sh("sbatch --parsable -N4 --no-requeue -o hosts --wrap 'srun hostname'")
	rig.Until(t, "`muster why` to name the limit", func() string {
		if why := c.Run("why", c.Name, job); !strings.Contains(why, "InsufficientInstanceCapacity: there is room for only 3 of the group's nodes") {
			return why
		}
		return ""
	})
	c.UntilRunning()
	equal(t, "a job that fits", c.Sh("sbatch -Q -W -N3 -o small --wrap 'srun hostname'; wc -l < small"), "3")

	c.Run("inject", c.Name, "no-capacity", "compute", "--lift")
	c.UntilSh("sort hosts | xargs; squeue -h -t all -j "+job+" -O state,requeue | xargs", "compute-1 compute-2 compute-3 compute-4\nCOMPLETED 0")
}

func TestInteractiveJobWaitsForCapacity(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "instanceTypes: [{name: c7a.large, pools: [{capacity: 1}]}]").Elastic("patient", 0, 1)
	c.CreateGroup("other", 1, 2)
	c.UntilRunning("other-1")
	c.Sh("setsid --fork srun hostname > host 2> messages < /dev/null")
	c.UntilSh("grep -m1 -o InsufficientInstanceCapacity messages", "InsufficientInstanceCapacity")
	rig.Until(t, "`muster why` to give the cause", func() string {
		if why := c.Run("why", c.Name, "1"); !strings.Contains(why, "Not all its nodes can be launched: group compute: InsufficientInstanceCapacity") {
			return why
		}
		return ""
	})
	c.UpdateGroup("other", pcs.UpdateComputeNodeGroupInput{ScalingConfiguration: rig.Scaling(0, 0)})
	c.UntilSh("cat host; "+rig.JobOutcome("1"), "compute-1\nCOMPLETED 0")
}

const checkpointingJob = `cat > job <<'END'
#!/bin/bash
[ ! -e checkpoint ] || exec echo "resumed on $(hostname) from $(cat checkpoint)"
trap 'hostname > checkpoint; exit 1' TERM
touch working
sleep infinity & wait
END
sbatch --parsable -o result job`

func TestInterruptedJobCheckpointsAndFinishesElsewhere(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("spot", 0, 2)
	job := c.Sh(checkpointingJob)
	c.UntilSh("ls working", "working")
	once := c.Sh(`sbatch --parsable --no-requeue -w compute-1 --wrap 'trap "touch warned; exit" TERM; touch once; sleep infinity & wait'`)
	c.UntilSh("ls once", "once")

	// With most of an hour to go, the node is drained and told, and its jobs run on.
	c.Run("inject", c.Name, "spot-interruption", "compute-1", "--notice", "1h")
	c.Kill()
	c.Up()
	c.UntilSh("sinfo -h -n compute-1 -o '%T %E' | cut -d: -f1,2", "draining muster: interrupted")
	c.RootSh("compute-1", `imds=http://127.0.0.1:169/latest
		token=$(curl -fsX PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 600' $imds/api/token)
		until curl -fsH "X-aws-ec2-metadata-token: $token" $imds/meta-data/spot/instance-action | grep terminate; do sleep 0.2; done`)
	equal(t, "the job so far", c.Sh(rig.JobOutcome(job)), "RUNNING 0")

	c.Run("inject", c.Name, "spot-interruption", "compute-1", "--notice", "35s")
	c.UntilSh("grep -o 'from.*' result; "+rig.JobOutcome(job), "from compute-1\nCOMPLETED 1")
	c.UntilSh("ls warned; "+rig.JobOutcome(once)+" | cut -d' ' -f2", "warned\n0")
	rig.UntilEqual(t, "the interrupted instance", "terminated EXTERNALLY_TERMINATED", func() string {
		first := c.Nodes("--all")[0]
		return fmt.Sprint(first.State, " ", first.Reason)
	})
}

func TestLostNodeHasItsJobRunAgain(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("lost", 0, 2)
	// A late order to end an earlier run would come within slurmctld's twelve seconds of retries, which the last run outlasts.
	job := c.Sh(`sbatch --parsable --array 7 -N2 -o /dev/null --wrap 'srun sh -c "echo \${SLURM_RESTART_COUNT:-0} >> runs; [ \${SLURM_RESTART_COUNT:-0} = 2 ] && sleep 12 || sleep infinity"'`)
	for run, victim := range []string{"compute-2", "compute-1"} {
		c.UntilSh(fmt.Sprintf("grep -c %d runs", run), "2")
		c.UntilSh("squeue -h -o %M | grep -cvx '0:0[01]'", "1") // A run that has only just been launched is held for longer.
		c.Check(syscall.Kill(c.Agents()[victim][0], syscall.SIGKILL))
	}
	c.UntilSh(rig.JobOutcome(job), "COMPLETED 2")
	equal(t, "holds cut short", c.RootSh("controller", "grep -c 'setting begin to' /var/log/slurmctld.log"), "2")
	var lost []string
	for _, node := range c.Nodes("--all") {
		if node.Reason == cluster.UnhealthyNode {
			lost = append(lost, node.Name)
		}
	}
	equal(t, "instances lost", len(lost), 2)
}

func TestJobLaunchedOnADeadNodeRunsOnce(t *testing.T) {
	t.Parallel()
	for name, least := range map[string]int32{"static": 1, "dynamic": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.Start(t, "").Elastic("late", least, 2)
			c.Sh("srun -N2 true")
			c.Sh(`setsid -f bash >/dev/null 2>&1 -c 'until [ -e died ]; do sleep 0.1; done
sbatch -o /dev/null --wrap "echo started >>runs; sleep 12; echo finished >>runs"
until squeue -h -t running | grep -q .; do sleep 0.1; done; touch launched'`)
			home := filepath.Join(c.Home, "local/volumes/home-"+c.Resource(c.Name).ID, "ec2-user")
			node := c.Agents()["compute-1"][0]

			// With no server, Slurm does not hear of the death. It tries the launch for about as long as the job takes.
			c.Kill()
			c.Check(errors.Join(syscall.Kill(node, syscall.SIGKILL), os.WriteFile(filepath.Join(home, "died"), nil, 0o600)))
			rig.Until(t, "the launch", func() string {
				if _, err := os.Stat(filepath.Join(home, "launched")); err != nil {
					return err.Error()
				}
				return ""
			})
			c.Up()
			// The node's wait outlasts the server too.
			c.UntilSh("squeue -h -t all -j 2 -O restartcnt | grep -cv '^0'", "1")
			c.Kill()
			c.Up()
			c.UntilSh("squeue -h -t all -j 2 -o %T", "COMPLETED")
			equal(t, "the job's runs", c.Sh("xargs <runs"), "started finished")
		})
	}
}

func TestNodeOutlivesItsSlurmdAFreezeAndACut(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("hardy", 0, 1)
	job := c.Hold("")
	agent := c.Agents()["compute-1"][0]

	slurmd := c.RootSh("compute-1", "pid=$(pgrep -ox slurmd); kill -KILL $pid; echo $pid")
	c.RootSh("compute-1", `until pid=$(pgrep -ox slurmd) && [ $pid != `+slurmd+` ]; do sleep 0.1; done`)
	equal(t, "a step of the job", c.Sh("srun --jobid "+job+" --overlap hostname"), "compute-1")

	// Undraining marks a node as silent until it answers, where Slurm would take minutes to notice.
	// Slurm records answers up to 2 s late, so one from before the cut may clear the mark.
	markSilent := func() { c.UntilSh("sudo scontrol update node=compute-1 state=undrain; sinfo -h -o %T", "mixed*") }
	callSlurmd := "if timeout 1 bash -c ': </dev/tcp/" + c.Nodes()[0].Address + "/6818'; then echo answers; else echo silent; fi"
	c.UntilSh(callSlurmd, "answers")
	inNode := func(args ...string) {
		if result := c.TryProgram("", "nsenter", append([]string{"--net", "--target", fmt.Sprint(agent)}, args...)...); result.Code != 0 {
			t.Fatalf("%q: %s", args, result.Stderr)
		}
	}
	inNode("ip", "rule", "add", "priority", "1", "blackhole")
	c.Check(syscall.Kill(agent, syscall.SIGSTOP))
	equal(t, "the node, cut off", c.Sh(callSlurmd), "silent")
	markSilent()
	c.Kill()
	c.Up()
	equal(t, "the node, to the next server", string(c.Nodes()[0].State), "running")
	c.Check(syscall.Kill(agent, syscall.SIGCONT))
	inNode("ip", "rule", "del", "priority", "1")

	equal(t, "host", c.RootSh("compute-1", "hostname"), "compute-1")
	c.Release(job)
	equal(t, "launches", len(c.Nodes("--all")), 1)
}

// Only one release of Slurm is to be had here, so the slurmd is a stand-in. It does as
// one that is too new does: it gets no answer that it can read, and waits.
func TestSlurmThatCannotJoinFailsOnce(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("mismatch")
	upgrade := c.Script("upgrade", `printf '#!/bin/sh\n[ "$1" = -V ] && echo slurm 25.05.1 || sleep infinity\n' > /usr/local/sbin/slurmd; chmod +x /usr/local/sbin/slurmd`, "")
	c.CreateGroup("compute", 1, 1, rig.Stages([]rig.Action{upgrade}, nil))
	rig.Until(t, "the group to be paused", func() string {
		if why := c.Run("why", c.Name, "compute"); !strings.Contains(why, "are paused") || !strings.Contains(why, "Slurm 25.05 cannot talk to the controller's 24.11") {
			return why
		}
		return ""
	})
	c.UntilRunning()
	equal(t, "launches", len(c.Nodes("--all")), 1)
}
