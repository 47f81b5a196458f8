package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"

	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/slurm"
	"github.com/muster-hpc/muster/test/rig"
)

func clusterLogRecords[R any](c *rig.Cluster, kind string) (records []R) {
	for line := range strings.Lines(c.Run("logs", c.Name, "--type", kind, "--json")) {
		var record R
		c.Check(json.Unmarshal([]byte(line), &record))
		records = append(records, record)
	}
	return records
}

func TestClusterLogsLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "").Elastic("diary", 0, 1)
	followed := filepath.Join(t.TempDir(), "followed")
	output, err := os.Create(followed)
	c.Check(err)
	ctx, stop := context.WithCancel(t.Context())
	follower := c.Command(ctx, rig.Binary(), "logs", "-f", c.Name, "--type", "jobs", "--json")
	follower.Stdout = output
	c.Check(follower.Start())
	defer func() { stop(); _, _ = follower.Wait(), output.Close() }()

	const name = "a b=c|d \"\\ \x1b[2J \u009b é\n{\"job_id\":999,\"job_state\":3}\nJobId=999 JobState=COMPLETED"
	odd := c.Run("exec", c.Name, "--", "sbatch", "--parsable", "-J", name, "-o", "/dev/null", "-t", "5", "--wrap", "exit 3")
	c.UntilSh(rig.JobOutcome(odd), "FAILED 0")
	fails(t, c.Try("", "exec", c.Name, "--", "sbatch", "-p", "none\nslurmctld: fatal: second line", "--wrap", "true"), "nvalid partition")
	requeued := c.Hold("")
	c.Sh("sudo scontrol requeuehold " + requeued)
	c.UntilSh(rig.JobOutcome(requeued), "PENDING 1")
	c.Sh("scancel " + requeued)
	untilMentions(t, "the followed log", `"job_state":"CANCELLED"`, func() string { text, _ := os.ReadFile(followed); return string(text) })

	// Jobs end with no server, and then the controller goes before one has read of them.
	gate := c.Hold("--exclusive")
	array := c.Sh("sbatch --parsable --array 1-4 -o /dev/null --wrap true")
	c.Sh("sbatch -o /dev/null -d afterok:" + array + " --wrap 'scontrol update job=$SLURM_JOB_ID comment=last-$SLURM_JOB_NAME; until [ -e finish ]; do sleep 0.2; done'")
	c.Kill()
	c.Check(os.WriteFile(insideLogin(c, "release-"+gate), nil, 0o644))
	controller := c.Agents()["controller"][0]
	rig.UntilEqual(t, "whether Slurm has saved that the last job runs", "true", func() string {
		state, _ := os.ReadFile(fmt.Sprintf("/proc/%d/root%s/job_state", controller, slurm.StateDir))
		return fmt.Sprint(strings.Contains(string(state), "last-wrap"))
	})
	c.Check(syscall.Kill(controller, syscall.SIGKILL))
	c.Up()
	c.UntilSh("sinfo -ho %P", "batch*")
	c.Sh("touch finish")
	c.UntilSh("squeue -h", "")

	jobs := clusterLogRecords[history.JobRecord](c, "jobs")
	var outcomes, tasks []string
	for _, job := range jobs {
		outcomes = append(outcomes, fmt.Sprint(job.Fields.State, "/", job.Fields.Restarts))
		if task := job.Fields.ArrayTaskID; task != nil {
			tasks = append(tasks, fmt.Sprint(*job.Fields.ArrayJobID, "_", *task))
		}
	}
	slices.Sort(tasks)
	equal(t, "the runs", strings.Join(outcomes, " "), "FAILED/0 REQUEUED/0 CANCELLED/1"+strings.Repeat(" COMPLETED/0", 6))
	equal(t, "the array's tasks", strings.Join(tasks, " "), strings.ReplaceAll("N_1 N_2 N_3 N_4", "N", array))
	first, node := jobs[0].Fields, c.Nodes()[0]
	equal(t, "the name", first.Name, name)
	equal(t, "the first job", fmt.Sprintln(first.JobID, first.User, first.Group, first.Partition, first.TimeLimit, first.ExitStatus, first.TRES.CPU, first.WorkDir, first.Nodes),
		odd+" ec2-user ec2-user batch 5 3 1 /home/ec2-user [{compute-1 "+node.InstanceID+" c7a.large}]\n")
	equal(t, "the nodes of a run that never started", len(jobs[2].Fields.Nodes), 0)
	whole := c.Run("logs", c.Name, "--type", "jobs", "--json")
	rig.UntilEqual(t, "the followed log", whole+"\n", func() string { text, _ := os.ReadFile(followed); return string(text) })
	plain := c.Run("logs", c.Name, "--type", "jobs")
	equal(t, "lines", strings.Count(plain, "\n")+1, len(jobs))
	equal(t, "whether there are escapes", strings.ContainsAny(plain+whole, "\x1b\u009b"), false)
	equal(t, "the last record", c.Run("logs", c.Name, "--type", "jobs", "--json", "-n", "1"), whole[strings.LastIndexByte(whole, '\n')+1:])

	var twoLines, gateEnds int
	messages := clusterLogRecords[history.SchedulerRecord](c, "scheduler")
	for _, m := range messages {
		equal(t, "the source of "+m.Message, m.Daemon+" "+m.NodeType+" "+m.MajorVersion, "slurmctld controller_primary 24.11")
		if strings.Contains(m.Message, "second line") {
			contains(t, m.Message, "none\nslurmctld: fatal: second line")
			twoLines++
		}
		gateEnds += strings.Count(m.Message, "_job_complete: JobId="+gate+" done")
	}
	equal(t, "whether the message of two lines is there", twoLines > 0, true)
	equal(t, "messages of the job that ended with no server", gateEnds, 1)

	// The logs outlive the cluster.
	_, err = c.PCS().DeleteQueue(t.Context(), &pcs.DeleteQueueInput{ClusterIdentifier: &c.Name, QueueIdentifier: new("batch")})
	c.Check(err)
	c.Await("batch", "GONE")
	deleteGroup(t, c, "compute")
	c.Await("compute", "GONE")
	_, err = c.PCS().DeleteCluster(t.Context(), &pcs.DeleteClusterInput{ClusterIdentifier: &c.Name})
	c.Check(err)
	c.Await(c.Name, "GONE")
	var steps []string
	for _, r := range clusterLogRecords[history.ScalingRecord](c, "scaling") {
		equal(t, "the node and its instance", r.Node+" "+r.Details.InstanceID, "compute-1 "+node.InstanceID)
		steps = append(steps, r.Status+" "+string(r.Reason))
	}
	equal(t, "the node's steps", strings.Join(steps, ", "),
		"LAUNCHED SCHEDULER_REQUESTED, REGISTERED REGISTER_SUCCESS, ACTIVE BOOTSTRAP_SUCCESS, TERMINATED NODE_GROUP_DELETION")
	contains(t, c.Run("cost", c.Name, "--by", "user"), "ec2-user")
	fails(t, c.Try("", "logs", c.Name, "--type", "audit"), "scheduler, jobs, scaling")
	fails(t, c.Try("", "logs", c.Name), "--type")
}
