package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/test/rig"
)

const slurmState = "/var/spool/slurmctld/"

// untilProblems waits until the installation has problems with exactly these codes, and returns all that they say.
func untilProblems(t *testing.T, m *rig.Muster, codes ...problem.Code) (text string) {
	t.Helper()
	rig.UntilEqual(t, "the problems", fmt.Sprint(codes), func() string {
		var status client.Status
		m.JSON(&status, "status")
		var found []problem.Code
		text = ""
		for _, p := range status.Problems {
			found, text = append(found, p.Code), text+p.Cause+" "+p.Fix+"\n"
		}
		return fmt.Sprint(found)
	})
	return text
}

// isNamedEverywhere checks each view but the console's of a problem that stops work.
func isNamedEverywhere(t *testing.T, c *rig.Cluster, code, words string) {
	t.Helper()
	contains(t, c.Run("status"), "PROBLEM", code, words, "ACTIVE but impaired")
	why := c.Run("why", c.Name, "compute")
	contains(t, why, words)
	lacks(t, why, "Nothing stops it")
	contains(t, getRoute(t, c.Muster, "/readyz"), "503", code)
	contains(t, getRoute(t, c.Muster, "/readyz?scope=server"), "200 OK")
	contains(t, getRoute(t, c.Muster, "/metrics"), `code="`+code+`",severity="critical"} 1`)
}

// crashSlurmctldAfter has slurmctld save its state twice, so that the earlier save is as good
// as the last. It then stops slurmctld, runs a script in the state's folder, and kills it.
func crashSlurmctldAfter(c *rig.Cluster, script string) {
	c.RootSh("controller", `cd `+slurmState+`
		for save in 1 2; do
			touch /run/asked; scontrol reconfigure
			until [ job_state -nt /run/asked ] && squeue >/dev/null; do sleep 0.1; done
		done
		garble() { for file; do rm -f $file; yes damage | head -c 200 >$file; done; }
		pid=$(cat /run/slurmctld.pid); kill -STOP $pid
		`+script+`
		kill -KILL $pid`)
}

func TestReservationThatStopsSlurmctldIsSetAside(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("course", 3, 3)
	c.UntilRunning("compute-1", "compute-2", "compute-3")
	c.Sh(`sudo scontrol create reservation reservationname=class nodecnt=2 starttime=now duration=600 users=ec2-user
		sudo scontrol create reservation reservationname=exam nodes=compute-2 starttime=now+2days duration=60 users=ec2-user`)
	running := c.Hold("--exclusive")
	held := c.Sh("sbatch --parsable --hold --reservation=class --wrap true")
	early := c.Sh("sbatch --parsable --time=5 --reservation=exam --wrap true")
	c.Sh("sudo scontrol update nodename=compute-1 state=drain reason=repair")

	_, err := c.PCS().UpdateQueue(t.Context(), &pcs.UpdateQueueInput{
		ClusterIdentifier: &c.Name, QueueIdentifier: new("batch"),
		SlurmConfiguration: &types.UpdateQueueSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings("Default=YES", "MaxTime=600")},
	})
	c.Check(err)
	c.Await("batch", "ACTIVE")
	untilMentions(t, "the status", "are held", func() string { return c.Run("status") })
	contains(t, untilProblems(t, c.Muster, "StateSetAside"),
		"Resource deadlock avoided", "It set resv_state aside", "Reservations lost: class, exam.", held+" (class)", early+" (exam)")
	contains(t, getRoute(t, c.Muster, "/readyz"), "200 OK")
	contains(t, c.RootSh("controller", "cat "+slurmState+"set-aside.*.resv_state | tr -cd a-z"), "class", "exam")
	equal(t, "the drain", c.Sh("sinfo -hR -o '%N %E'"), "compute-1 repair")

	// Slurm takes the lost name from each job as it next reads its state, and would then run the job at once.
	c.Sh("sudo scontrol reconfigure; srun true")
	equal(t, "the waiting jobs' priorities", c.Sh("squeue -h -o %Q -j "+held+","+early+" | xargs"), "0 0")
	c.Sh("sudo scontrol release " + held + "," + early)
	c.UntilSh(rig.JobOutcome(held)+";"+rig.JobOutcome(early), "COMPLETED 0\nCOMPLETED 0")
	c.Release(running)

	c.Kill() // the next server says so too, until that is dismissed
	c.Up()
	_, dismiss, _ := strings.Cut(untilProblems(t, c.Muster, "StateSetAside"), "or with `muster ")
	c.Run(strings.Fields(strings.TrimSuffix(dismiss, "`.\n"))...)
	untilProblems(t, c.Muster)
}

func TestDamagedStateIsFoundByTrial(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("torn", 0, 2)
	running := c.Hold("--exclusive")
	queued := c.Sh("sbatch --parsable --hold --wrap true")

	crashSlurmctldAfter(c, "garble job_state node_state node_state.old trigger_state trigger_state.old")
	said := untilProblems(t, c.Muster, "StateSetAside")
	contains(t, said, "It set job_state aside", "went back to the save of", "lost the nodes' drains", "lost the triggers")
	equal(t, "how many files were blamed", strings.Count(said, "It set "), 3)
	c.UntilSh(rig.JobOutcome(running)+";"+rig.JobOutcome(queued), "RUNNING 0\nPENDING 0")
	c.RootSh("controller", "rm "+slurmState+"set-aside.*.json")

	// The queue itself is never given up.
	crashSlurmctldAfter(c, "cp job_state /run/good; garble job_state job_state.old")
	untilMentions(t, "the status", "short of giving up the queue", func() string { return c.Run("status") })
	isNamedEverywhere(t, c, "ControllerDown", "slurmctld dies at every start")
	c.RootSh("controller", "cp /run/good "+slurmState+"job_state")
	untilProblems(t, c.Muster)
	c.Release(running)

	// slurmctld dies of this only as it launches the job.
	c.RootSh("controller", ": >"+slurmState+"hash."+queued+"/job."+queued+"/environment; scontrol release "+queued)
	contains(t, untilProblems(t, c.Muster, "StateSetAside"), "The saved environment of JobId="+queued)
	c.UntilSh("scontrol release "+queued+" 2>/dev/null; squeue -h -t all -o %T -j "+queued, "FAILED") // the crash may have undone the release
	equal(t, "a new job's output", c.Sh("srun echo served"), "served")
}

func accountingFromTheStart(in *pcs.CreateClusterInput) {
	in.SlurmConfiguration.Accounting = &types.AccountingRequest{Mode: types.AccountingModeStandard}
}

func TestHungDaemonsAreShownAndRestarted(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("stuck", 0, 1, accountingFromTheStart)
	job := c.Hold("")

	const daemons = "$(cat /run/slurmctld.pid) $(pgrep -x mariadbd)"
	before := strings.Fields(c.RootSh("controller", "echo "+daemons+"; kill -STOP "+daemons))
	contains(t, untilProblems(t, c.Muster, "ControllerDown", "AccountingDown"), "slurmctld does not answer", "mariadbd does not answer")
	isNamedEverywhere(t, c, "ControllerDown", "slurmctld does not answer")
	untilProblems(t, c.Muster)
	equal(t, "which of the hung processes are left", c.RootSh("controller", "ps -o pid= -p "+strings.Join(before, ",")+" || true"), "")
	c.Release(job)
	c.UntilSh("sacct -nX -o state -j "+job+" | xargs", "COMPLETED")
}

func TestAReconfigurationThatHangsIsDoneAgain(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("rereading", 0, 1, accountingFromTheStart)
	job := c.Hold("")

	// With slurmscriptd stopped, slurmctld waits for it as it does when it has missed its answer.
	c.RootSh("controller", "kill -STOP $(pgrep -P $(cat /run/slurmctld.pid))")
	c.CreateQueue("second", nil, c.Resource("compute").ID)
	c.RootSh("compute-1", "until grep -q PartitionName=second /run/slurm/conf/slurm.conf; do sleep 0.1; done")
	c.Release(job)
	equal(t, "a job in the new queue", c.Sh("srun -p second hostname"), "compute-1")
	untilProblems(t, c.Muster)
}

func TestDyingDaemonsAreShownWhenNoStateIsToBlame(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("dying", 0, 1, accountingFromTheStart, func(in *pcs.CreateClusterInput) {
		in.SlurmConfiguration.SlurmCustomSettings = rig.Settings("AccountingStorageEnforce=qos")
	})
	lacks(t, c.RootSh("controller", "cat /var/log/slurmdbd.log"), "fatal")

	c.RootSh("controller", "chmod 644 /etc/slurm/slurmdbd.conf; kill $(pgrep -x slurmdbd)")
	contains(t, untilProblems(t, c.Muster, "AccountingDown"), "slurmdbd dies at every start", "should be 600")
	c.RootSh("controller", "chmod 600 /etc/slurm/slurmdbd.conf")
	untilProblems(t, c.Muster)

	c.Sh("sudo sacctmgr -i add qos brief")
	_, err := c.PCS().UpdateQueue(t.Context(), &pcs.UpdateQueueInput{
		ClusterIdentifier: &c.Name, QueueIdentifier: new("batch"),
		SlurmConfiguration: &types.UpdateQueueSlurmConfigurationRequest{SlurmCustomSettings: rig.Settings("Default=YES", "QOS=brief")},
	})
	c.Check(err)
	c.Await("batch", "ACTIVE")
	c.RootSh("controller", "sacctmgr -i delete qos brief; kill $(cat /run/slurmctld.pid)")
	// slurmctld may hang on its way out, and is then only known not to answer until it has been restarted.
	untilMentions(t, "the problem", "invalid qos (brief)", func() string { return untilProblems(t, c.Muster, "ControllerDown") })
	contains(t, untilProblems(t, c.Muster, "ControllerDown"), "Add the QOS again")
	c.RootSh("controller", "sacctmgr -i add qos brief")
	untilProblems(t, c.Muster)
}

func TestSlurmsOwnDrainsEndWithTheInstance(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("spool", 0, 1, rig.IdleFor(5), func(in *pcs.CreateClusterInput) {
		in.SlurmConfiguration.SlurmCustomSettings = rig.Settings("Epilog=/home/ec2-user/epilog")
	})
	c.Sh(`printf '#!/bin/sh\n! rm /home/ec2-user/fail-once\n' >epilog; chmod 755 epilog`)
	const fillSpool = `cp -a /var/spool/slurmd /tmp/spool; mount -t tmpfs -o size=1m spool /var/spool/slurmd
		cp -a /tmp/spool/. /var/spool/slurmd; cat /dev/zero >/var/spool/slurmd/filler || true`
	const nodeState = "sinfo -h -o %t"

	c.Hold("")
	c.RootSh("compute-1", fillSpool)
	c.Sh("sbatch --no-requeue --wrap true")
	untilMentions(t, "slurmctld's log", "SlurmdSpoolDir is full", func() string { return c.RootSh("controller", "cat /var/log/slurmctld.log") })
	c.Sh("scancel --me")
	c.UntilSh(nodeState, "idle~")

	// The node keeps its last reason, and Slurm gives it no new one for a failed epilog.
	job := c.Hold("")
	c.Sh("sudo scontrol update nodename=compute-1 state=drain reason=repair; sudo scontrol update nodename=compute-1 state=resume; touch fail-once")
	c.Release(job)
	untilMentions(t, "slurmctld's log", "epilog error", func() string { return c.RootSh("controller", "cat /var/log/slurmctld.log") })
	c.UntilSh(nodeState, "idle~")

	// slurmstepd drains its node with this very request, which replaces an administrator's reason.
	c.Hold("")
	c.Sh("sudo scontrol update nodename=compute-1 state=drain reason='bad DIMM'")
	c.RootSh("compute-1", "scontrol update nodename=compute-1 state=drain reason='Kill task failed'")
	c.UntilSh("sinfo -hR -o %E", "bad DIMM")
}

func TestFullDiskIsNamedAndNodesStillEnd(t *testing.T) {
	t.Parallel()
	m := rig.New(t, "")
	smallDisk(t, m, m.Home)(300 << 20)
	filler := filepath.Join(m.Home, "filler")
	t.Cleanup(func() {
		m.Check(os.RemoveAll(filler))
		m.Run("down", "--purge")
	})
	m.Up("--egress", "none", "--listen", "127.0.0.1:0")
	c := m.Elastic("brim", 0, 3)
	c.CreateQueue("spare", nil)
	survivor := c.Hold("--exclusive")
	c.Sh("srun -N2 --exclusive true")
	c.UntilRunning("compute-1", "compute-2", "compute-3")
	waiting := c.Sh("sbatch --parsable --hold -w compute-2 --wrap true")

	fillDisk := func() { m.TryProgram("", "sh", "-c", `cat /dev/zero >>"$0"`, filler) }
	fillDisk()
	untilProblems(t, m, "DiskFull")
	isNamedEverywhere(t, c, "DiskFull", "The disk of "+m.Home+" is full")

	// slurmctld is given the room to save, so that a controller which dies is replaced with its jobs.
	rig.Until(t, "slurmctld to save its queue", func() string {
		return c.RootSh("controller", "scontrol update job="+waiting+" comment=saved-on-a-full-disk; grep -q saved-on-a-full-disk "+slurmState+"job_state || echo not yet")
	})
	dead := c.Agents()["controller"][0]
	m.Run("inject", c.Name, "node-failure", "controller")
	c.UntilSh("squeue -h -o %k -j "+waiting, "saved-on-a-full-disk")
	equal(t, "whether the controller is the same", c.Agents()["controller"][0] == dead, false)

	// Each ended node frees a little, and the store's own files have room left in them.
	secrets, made := secretsmanager.NewFromConfig(m.Config()), 0
	fillStore := func() {
		fillDisk()
		for _, size := range []int{60000, 1} {
			for err := error(nil); err == nil; made++ {
				_, err = secrets.CreateSecret(t.Context(), &secretsmanager.CreateSecretInput{Name: new(fmt.Sprint("s", made)), SecretString: new(strings.Repeat("x", size))})
			}
		}
	}
	fillStore()
	c.Sh("sudo scontrol update nodename=compute-2 state=power_down")
	c.UntilRunning("compute-1", "compute-3")
	fillStore()
	_, err := ec2.NewFromConfig(m.Config()).TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: []string{c.Nodes()[1].InstanceID}})
	c.Check(err)
	c.UntilRunning("compute-1")

	// A reconfiguration would take slurmctld back to the last queue that it could save.
	fillStore()
	before := c.RootSh("controller", "scontrol show config | grep BOOT_TIME")
	_, err = c.PCS().DeleteQueue(t.Context(), &pcs.DeleteQueueInput{ClusterIdentifier: &c.Name, QueueIdentifier: new("spare")})
	c.Check(err)
	c.Await("spare", "GONE")
	equal(t, "slurmctld's start", c.RootSh("controller", "scontrol show config | grep BOOT_TIME"), before)

	c.Sh("scontrol release " + waiting)
	contains(t, c.Run("why", c.Name, waiting), "is full")
	m.Check(os.Remove(filler))
	untilProblems(t, m)
	c.UntilSh("squeue -h -t all -o %T -j "+waiting, "COMPLETED")
	c.UntilSh("sinfo -h -o %R", "batch")
	c.Release(survivor)
	contains(t, getRoute(t, m, "/readyz"), "200 OK")
}
