package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

// untilReleased is the command of a job that runs until the file "release" exists.
const untilReleased = `--wrap 'until [ -e release ]; do sleep 0.2; done'`

// jobTable is a script that prints each job's name, state and restarts, with an array's tasks one by one.
const jobTable = `squeue -a -h -t all --array -S i -O jobarrayid,name,state,restartcnt | awk '{ sub(/^[0-9]*/, $2, $1); print $1, $3, $4 }'`

// quickBackfill is for heterogeneous jobs, which only the backfill scheduler starts.
func quickBackfill(in *pcs.CreateClusterInput) {
	in.SlurmConfiguration.SlurmCustomSettings = rig.Settings("SchedulerParameters=bf_interval=1")
}

func deleteQueue(t *testing.T, c *rig.Cluster, name string) {
	t.Helper()
	_, err := c.PCS().DeleteQueue(t.Context(), &pcs.DeleteQueueInput{ClusterIdentifier: &c.Name, QueueIdentifier: &name})
	c.Check(err)
	c.Await(name, "GONE")
}

func TestDeletingAQueueSparesJobsThatHaveAnother(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("queues", quickBackfill)
	compute, other := c.CreateGroup("compute", 0, 3), c.CreateGroup("other", 0, 0)
	c.CreateQueue("fast", rig.Settings("Default=YES", "PriorityTier=2"), compute)
	c.CreateQueue("slow", nil, compute)
	c.CreateQueue("third", nil, compute, other)
	c.Sh(`sbatch -J runs -p fast,slow ` + untilReleased + `
		sbatch -J sleeps -p third,slow,fast ` + untilReleased + `
		sbatch -J mixed -p fast : -J mixed -p slow ` + untilReleased)
	c.UntilSh("squeue -h -t R | wc -l", "4")
	c.Sh(`sudo scontrol suspend 2
		sbatch -J waits -p slow,fast -d afterany:1 --wrap true
		sbatch -J tasks -p fast,slow -d afterany:1 --array=0-1 --wrap true
		sbatch -J only -p slow --hold --wrap true
		sudo scontrol create reservation reservationname=lab partition=slow nodes=compute-3 users=root flags=ignore_jobs start=now+1day duration=10`)

	deleteQueue(t, c, "slow")
	c.CreateQueue("fourth", nil, compute) // one more reconfiguration
	equal(t, "the jobs", c.Sh(jobTable+" | sort | xargs"),
		"mixed+0 CANCELLED 0 mixed+1 CANCELLED 0 only CANCELLED 0 runs RUNNING 0 sleeps SUSPENDED 0 tasks_0 PENDING 0 tasks_1 PENDING 0 waits PENDING 0")
	equal(t, "the queues", c.Sh("sinfo -h -o %R | sort | xargs"), "fast fourth third")
	fails(t, c.Try("", "exec", c.Name, "--", "sbatch", "-p", "slow", "--wrap", "true"))
	contains(t, c.Sh("scontrol show reservation"), "ReservationName=lab")

	// With nothing of Slurm's own left in it, the queue goes for good, from under a job that lists it.
	c.Sh("sudo scontrol delete reservationname=lab; sudo scontrol resume 2; scancel -n waits; scancel -n tasks")
	deleteQueue(t, c, "third")
	deleteQueue(t, c, "fourth")
	equal(t, "the partitions", c.Sh("sinfo -a -h -o %R"), "fast")
	c.CreateQueue("slow", nil, compute)
	c.Sh("sbatch -J later -p slow,fast -d afterany:1 --wrap true; touch release")
	equal(t, "a job in a new queue of the same name", c.Sh("srun -p slow echo ran"), "ran")
	c.UntilSh(jobTable+" | grep -E '^(runs|sleeps|later)' | xargs", "runs COMPLETED 0 sleeps COMPLETED 0 later COMPLETED 0")
}

func deleteGroup(t *testing.T, c *rig.Cluster, name string) {
	t.Helper()
	_, err := c.PCS().DeleteComputeNodeGroup(t.Context(), &pcs.DeleteComputeNodeGroupInput{
		ClusterIdentifier: &c.Name, ComputeNodeGroupIdentifier: &name,
	})
	c.Check(err)
}

func TestDeletingAGroupCancelsOnlyWhatIsOnIt(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("groups")
	compute, extra := c.CreateGroup("compute", 0, 2), c.CreateGroup("extra", 0, 1)
	c.CreateQueue("batch", rig.Settings("Default=YES"), compute, extra)
	c.Sh("sbatch -J choosy -N1 -w compute-1,extra-1 " + untilReleased)
	c.UntilSh("squeue -h -o '%T %N'", "RUNNING compute-1")
	// The task on extra-1 outlives its cancellation, so that the deletion can be seen under way.
	c.Sh(`sbatch -J task --array=0-3 --wrap 'trap "" TERM; touch on-$SLURMD_NODENAME
		until [ -e release ] || [ -e release-$SLURMD_NODENAME ]; do sleep 0.2; done'`)
	c.UntilSh("ls on-extra-1; squeue -h -t R -w extra-1 -o %i; squeue -h -t R | wc -l", "on-extra-1\n2_3\n5")
	c.Sh("sbatch -J either --hold -N1 -w compute-2,extra-1 --wrap true; sbatch -J there --hold -w extra-1 --wrap true")

	updateQueue(t, c, "ACTIVE", rig.Groups(compute), "Default=YES")
	c.Sh(`sudo scontrol create partitionname=own nodes=compute-1,extra-1; sudo scontrol create partitionname=theirs nodes=extra-1
		sbatch -J next -p own --exclusive ` + untilReleased)
	deleteGroup(t, c, "extra")
	c.UntilSh("squeue -h -t all -w extra-1 -o %T", "COMPLETING")
	equal(t, "the nodes that can get a job", c.Sh("sinfo -a -h -N -o %N | uniq | xargs"), "compute-1 compute-2")
	c.Sh("touch release-extra-1")
	c.Await("extra", "GONE")
	equal(t, "the partitions", c.Sh("sinfo -h -S R -o %R:%N | xargs"), "batch:compute-[1-2] own:compute-1 theirs:")
	c.Sh("touch release; scontrol release $(squeue -h -n either -o %i)")
	c.UntilSh(jobTable+" | sort | xargs",
		"choosy COMPLETED 0 either COMPLETED 0 next COMPLETED 0 task_0 COMPLETED 0 task_1 COMPLETED 0 task_2 COMPLETED 0 task_3 CANCELLED 0 there CANCELLED 0")
}

func TestARequeuedJobOutlivesTheGroupThatItHasLeft(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("requeued")
	compute, extra := c.CreateGroup("compute", 0, 1), c.CreateGroup("extra", 0, 1)
	c.CreateQueue("batch", rig.Settings("Default=YES"), compute, extra)
	c.Sh(`printf '#!/bin/sh\nuntil [ $SLURMD_NODENAME != compute-1 ] || [ -e /home/ec2-user/go ]; do sleep 0.2; done\n' > epilog
		chmod +x epilog`)
	updateCluster(t, c, "ACTIVE", "Epilog=/home/ec2-user/epilog")
	job := c.Hold("-N2")
	updateQueue(t, c, "ACTIVE", rig.Groups(compute, c.CreateGroup("other", 0, 1)), "Default=YES")
	c.Sh("scontrol requeue " + job)
	c.UntilSh("squeue -h -o '%T %N'", "COMPLETING compute-1")

	// For as long as the epilog keeps the job on compute-1, Slurm counts extra-1 as the job's too.
	deleteGroup(t, c, "extra")
	c.Await("extra", "GONE")
	c.CreateQueue("second", nil)
	c.Sh("touch go release-" + job)
	c.UntilSh("squeue -h -t all -o %T", "PENDING")
	c.Sh("scontrol update jobid=" + job + " starttime=now+2")
	c.UntilSh(rig.JobOutcome(job), "COMPLETED 1")

	c.CreateQueue("third", nil)
	lacks(t, c.RootSh("controller", "cat /etc/slurm/slurm.conf"), "extra-1")
}

func TestAGroupDeletedWhileSlurmIsAwayTakesNoBystander(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("away")
	compute, extra := c.CreateGroup("compute", 0, 1), c.CreateGroup("extra", 0, 1)
	c.CreateQueue("batch", rig.Settings("Default=YES"), compute, extra)
	c.Sh("sbatch -J choosy -N1 -w compute-1,extra-1 " + untilReleased + "; sbatch -J there --no-requeue -w extra-1 " + untilReleased)
	c.UntilSh("squeue -h -S i -o '%T %N' | xargs", "RUNNING compute-1 RUNNING extra-1")
	c.Sh("sbatch -J either --hold -N1 -w compute-1,extra-1 --wrap true")
	updateQueue(t, c, "ACTIVE", rig.Groups(compute), "Default=YES")

	c.RootSh("controller", `chmod a-x /usr/sbin/slurmctld
		pid=$(cat /run/slurmctld.pid); kill -KILL $pid
		while [ -d /proc/$pid ]; do sleep 0.05; done`)
	deleteGroup(t, c, "extra")
	c.Await("extra", "GONE")
	c.RootSh("controller", "chmod a+x /usr/sbin/slurmctld")
	c.UntilSh(jobTable+" | xargs", "choosy RUNNING 0 there NODE_FAIL 0 either PENDING 0")

	c.CreateQueue("again", nil, c.CreateGroup("extra", 0, 1))
	equal(t, "a job in a new group of the same name", c.Sh("srun -p again hostname"), "extra-1")
	c.Sh("touch release; scontrol release $(squeue -h -n either -o %i)")
	c.UntilSh(jobTable+" | grep -v hostname | xargs", "choosy COMPLETED 0 there NODE_FAIL 0 either COMPLETED 0")
}

func TestJobsThatAreSlowToStartAreNotTakenForLost(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("prolog", 3, 3)
	slow := c.CreateGroup("slow", 0, 1, rig.Stages([]rig.Action{c.Script("wait", "until [ -e /home/ec2-user/go ]; do sleep 0.2; done", "")}, nil))
	c.CreateQueue("late", nil, slow)
	c.Sh(`printf '#!/bin/sh\nwhile [ $SLURMD_NODENAME = compute-2 ] && [ ! -e /home/ec2-user/go ]; do sleep 0.2; done\n' > prolog; chmod +x prolog`)
	updateCluster(t, c, "ACTIVE", "PrologFlags=Alloc,DeferBatch", "SchedulerParameters=bf_interval=1", "Prolog=/home/ec2-user/prolog")
	c.UntilRunning("compute-1", "compute-2", "compute-3")
	c.Sh(`sbatch -J deferred -N2 -w compute-[1-2] --wrap 'echo deferred >>runs'
		sbatch -J parts -w compute-1 : -J parts -p late --wrap 'echo parts >>runs'`)
	c.UntilSh("squeue -h -S i -o %T | xargs", "RUNNING RUNNING CONFIGURING")

	// A job that really is lost, and started later, shows that the others have had all the time that they get.
	lost := c.Sh(`sbatch --parsable -J lost -w compute-3 --wrap '[ -e pids ] || { echo $PPID $$ >pids; exec sleep infinity; }'`)
	c.RootSh("compute-3", "cd /home/ec2-user; until [ -s pids ]; do sleep 0.05; done; kill -KILL $(cat pids)")
	c.UntilSh(rig.JobOutcome(lost), "COMPLETED 1")
	log, err := os.ReadFile(statedir.Dir(c.Home).LogPath())
	c.Check(err)
	equal(t, "the jobs that were taken for lost", strings.Count(string(log), "requeueing a job that its node does not run"), 1)

	c.Sh("touch go")
	c.UntilSh(jobTable+" | xargs; sort runs | xargs", "deferred COMPLETED 0 parts+0 COMPLETED 0 parts+1 COMPLETED 0 lost COMPLETED 1\ndeferred parts")
}

func TestDrainingABootingNodeFailsNoJob(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").CreateCluster("booting")
	wait := c.Script("wait", "until [ -e /home/ec2-user/go ]; do sleep 0.2; done", "")
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 3, rig.Stages([]rig.Action{wait}, nil)))
	c.Sh("sbatch -J once --no-requeue --exclusive --wrap true; setsid --fork srun -w compute-3 hostname >host 2>&1 </dev/null")
	c.UntilSh("squeue -h -S i -o '%T %N' | xargs", "CONFIGURING compute-1 CONFIGURING compute-3")

	fails(t, c.Try("", "drain", c.Name, "compute-3"), "would end job 2")
	contains(t, c.Run("drain", c.Name, "compute-1"), "back in the queue")
	c.Sh("touch go; scontrol update jobid=1 starttime=now+2")
	c.UntilSh("squeue -h -t all -j 1 -O state,requeue | xargs; cat host | tail -n 1", "COMPLETED 0\ncompute-3")
}

func TestAdministratorsChangesOutlastReconfigurations(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("tuned", 1, 3, rig.IdleFor(2))
	c.Sh(`sudo scontrol update suspendexcnodes+=compute-2
		sudo scontrol update suspendexcstates=drain
		sudo scontrol update partitionname=batch maxtime=90 maxnodes=2 allowgroups=ec2-user allocnodes=login nodes=compute-[1-2]
		sudo scontrol create partitionname=debug nodes=compute-[2-3] maxtime=5 prioritytier=3
		sudo scontrol update nodename=compute-3 availablefeatures=compute,big weight=7
		sudo scontrol setdebugflags +power
		srun -w compute-2 true`)
	job := c.Hold("-p debug -C big")
	const settings = `scontrol show config | grep -E '^(SuspendExcStates|DebugFlags)' | xargs
		scontrol show hostnames "$(scontrol show config | sed -n 's/^SuspendExcNodes *= //p')" | xargs
		sinfo -h -p batch,debug -S R -o '%R %l %s %g %S %N %p'; sinfo -h -N -n compute-3 -p debug -o '%f %w'`
	const changed = "DebugFlags = Power SuspendExcStates = drain\ncompute-1 compute-2\n" +
		"batch 1:30:00 1-2 ec2-user login compute-[1-2] 1\ndebug 5:00 1-infinite all all compute-[2-3] 3\nbig,compute 7"
	kept := c.Nodes()[1].InstanceID

	c.CreateQueue("other", nil, c.Resource("compute").ID)
	equal(t, "the settings after a reconfiguration", c.Sh(settings), changed)
	c.Run("inject", c.Name, "node-failure", "controller")
	c.UntilSh(settings, changed)
	c.Release(job)
	c.UntilRunning("compute-1", "compute-2") // compute-3 has been idle for long enough, and so has compute-2
	equal(t, "the instance that was kept up", c.Nodes()[1].InstanceID, kept)
	lacks(t, c.Run("status"), "scontrol")

	// The API's word is the later, and says what it replaces. The queue follows its group, but for the node that was taken out.
	updateQueue(t, c, "ACTIVE", nil, "Default=YES", "MaxTime=10")
	c.UpdateGroup("compute", pcs.UpdateComputeNodeGroupInput{ScalingConfiguration: rig.Scaling(0, 4)})
	equal(t, "the queue", c.Sh("sinfo -h -p batch -o '%l %s %N'"), "10:00 1-2 compute-[1-2,4]")
	contains(t, c.Run("status"), "MaxTime=01:30:00 of the queue batch, as an update has changed that setting")
	c.UntilRunning("compute-2")
}

func withAccounting(in *pcs.CreateClusterInput) {
	in.SlurmConfiguration.Accounting = &types.AccountingRequest{Mode: types.AccountingModeStandard}
}

func TestAWaitForCapacityIsNeverAFailure(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "instanceTypes: [{name: c7a.large, pools: [{capacity: 2}]}]").Elastic("patience", 0, 3, withAccounting)
	const records = "sacct -X -n -D -S 2020-01-01 -o state --name "

	// Nothing is tried in an injected shortage.
	c.Run("inject", c.Name, "no-capacity", "compute", "--for", "1h")
	c.UntilSh("sinfo -h -R -o %E | grep -c InsufficientInstanceCapacity", "1")
	c.Sh("sbatch -J injected --wrap true")
	c.UntilSh("squeue -h -O admin_comment:200 | grep -c InsufficientInstanceCapacity; "+records+"injected | xargs", "1\nPENDING")
	c.Run("inject", c.Name, "no-capacity", "compute", "--lift")
	c.UntilSh(records+"injected | xargs", "COMPLETED")

	// A pool's limit is met once, and then known.
	c.UntilSh("sinfo -h -R | wc -l", "0")
	job := c.Sh("sbatch --parsable -J limited -N3 --no-requeue --wrap true")
	c.UntilSh(records+"limited | xargs", "REQUEUED PENDING")
	c.UntilSh("sacct -X -n --name limited -o state | xargs", "PENDING")
	c.Sh("scontrol update jobid=" + job + " numnodes=2-2 numtasks=2 numcpus=2")
	c.UntilSh(records+"limited | xargs", "REQUEUED COMPLETED")
}

func TestALongQueueDoesNotStopRepairs(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("crowded", 0, 1, func(in *pcs.CreateClusterInput) { in.Size = types.SizeLarge })
	job := c.Hold("")
	// An update of some of an array's tasks gives each a record of its own.
	const waiting = 15500
	c.Sh(fmt.Sprintf("array=$(sbatch --parsable --hold --array=0-%d --wrap true); scontrol update jobid=${array}_[1-%[1]d] comment=apart", waiting-1))
	equal(t, "the lines of the queue", c.Sh("squeue -h | wc -l"), fmt.Sprint(waiting+1))

	c.Run("inject", c.Name, "node-failure", "compute-1")
	c.UntilSh(rig.JobOutcome(job), "RUNNING 1")
	contains(t, c.Run("why", c.Name, job), "is not waiting")
}

func TestALaunchThatAReconfigurationLosesIsMadeAgain(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("deferred", 1, 1)
	c.Sh(`printf '#!/bin/sh\nuntil [ -e /home/ec2-user/go ]; do sleep 0.2; done\n' > prolog; chmod +x prolog`)
	updateCluster(t, c, "ACTIVE", "PrologFlags=Alloc,DeferBatch", "Prolog=/home/ec2-user/prolog")
	job := c.Sh("sbatch --parsable --no-requeue --wrap 'echo ran >>runs'")
	c.UntilSh("squeue -h -o '%T %r'", "RUNNING Prolog")
	c.CreateQueue("other", nil)
	c.Sh("touch go")
	c.UntilSh("squeue -h -t all -j "+job+" -o %T; cat runs", "COMPLETED\nran")
}
