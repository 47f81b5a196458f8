package diagnosis

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// lab is a healthy cluster that a test then changes. Its queue "batch" has the group "compute",
// of up to four nodes, of which none is up. Job 7 has just been submitted.
type lab struct {
	Facts
	t     *testing.T
	group *cluster.Group
	job   *slurm.Job
}

func newLab(t *testing.T) *lab {
	group := &cluster.Group{Resource: cluster.Resource{ID: "pcs_g", Name: "compute", ClusterID: "pcs_c", Status: cluster.Active}, Nodes: 4}
	group.Spec.Scaling.Max = 4
	queue := &cluster.Queue{Resource: cluster.Resource{Name: "batch"}}
	queue.Spec.GroupIDs = []string{group.ID}
	queue.Applied = &queue.Spec
	family := cluster.Family{
		Cluster: &cluster.Cluster{Resource: cluster.Resource{ID: "pcs_c", Name: "lab"}},
		Groups:  []*cluster.Group{group}, Queues: []*cluster.Queue{queue},
	}
	facts := Facts{
		Snapshot: &cluster.Snapshot{Family: family}, Nodes: map[string]slurm.Node{}, BootLogs: bootlog.New(t.TempDir(), nil),
		Jobs: []slurm.Job{{ID: 7, Ref: "7", Name: "train", Queue: "batch", State: slurm.JobPending}},
	}
	return &lab{Facts: facts, t: t, group: group, job: &facts.Jobs[0]}
}

// launch gives a node an instance, whose id is "i-" and the node's name.
func (l *lab) launch(node string, state cluster.InstanceState, ago time.Duration) *cluster.Instance {
	instance := &cluster.Instance{
		ID: "i-" + node, ClusterID: "pcs_c", Role: link.Compute, Hostname: node, State: state, LaunchedAt: time.Now().Add(-ago),
		Compute: cluster.Compute{GroupID: l.group.ID, Type: "c7a.large"},
	}
	l.Instances = append(l.Instances, instance)
	return instance
}

// log adds entries to an instance's boot log.
func (l *lab) log(instanceID string, entries ...link.Entry) {
	l.t.Helper()
	log, err := l.BootLogs.Open("pcs_c", instanceID, func(link.Entry) error { return nil })
	if err != nil {
		l.t.Fatal(err)
	}
	for _, entry := range entries {
		err = errors.Join(err, json.NewEncoder(log).Encode(entry))
	}
	if err := errors.Join(err, log.Close()); err != nil {
		l.t.Fatal(err)
	}
}

func step(kind link.EntryKind, name, text string, ago time.Duration) link.Entry {
	return link.Entry{Time: time.Now().Add(-ago), Kind: kind, Stage: link.StageBootstrapped, Name: name, Text: text}
}

// failBoots has the group's script "setup" fail so many times in a row, after another script has succeeded.
func (l *lab) failBoots(times int) {
	l.group.Boots.Breaker = cluster.Breaker{Failures: times, Node: "compute-1", InstanceID: "i-failed", Detail: "setup exited with code 7"}
	l.log("i-failed",
		step(link.EntryStart, "greet", "", 0), step(link.EntryOutput, "greet", "hello\n", 0), step(link.EntryEnd, "greet", "", 0),
		step(link.EntryStart, "setup", "", 0), step(link.EntryOutput, "setup", "no licence ", 0), step(link.EntryOutput, "setup", "server\n", 0),
		step(link.EntryEnd, "setup", "", 0), step(link.EntryFailed, "setup", "", 0))
}

func (l *lab) drain(reason string, nodes ...string) {
	for _, name := range nodes {
		l.Nodes[name] = slurm.Node{Drained: true, Reason: reason}
	}
}

func (l *lab) raise(severity problem.Severity, cause string) {
	l.Problems = append(l.Problems, problem.Problem{Severity: severity, Cause: cause, Fix: "Mend it."})
}

// situation is a change to a lab, and the lines that `muster why` then prints, without their indents.
type situation struct {
	name    string
	arrange func(*lab)
	want    []string
}

func check(t *testing.T, situations []situation, explain func(*lab) (Explanation, error)) {
	for _, s := range situations {
		t.Run(s.name, func(t *testing.T) {
			// The clock stands still in a bubble, so the age of a step is exact.
			synctest.Test(t, func(t *testing.T) {
				l := newLab(t)
				s.arrange(l)
				explanation, err := explain(l)
				if err != nil {
					t.Fatal(err)
				}
				if got, want := printed(l.WithProblems(explanation)), strings.Join(s.want, "\n"); got != want {
					t.Errorf("got\n%s\nwant\n%s", got, want)
				}
			})
		})
	}
}

func printed(e Explanation) string {
	lines := []string{e.Summary}
	for _, cause := range e.Causes {
		lines = append(lines, cause.Text)
		for line := range strings.Lines(cause.Output) {
			lines = append(lines, "| "+strings.TrimSuffix(line, "\n"))
		}
		if cause.Fix != "" {
			lines = append(lines, cause.Fix)
		}
	}
	return strings.Join(lines, "\n")
}

const (
	tryAFix     = "`muster logs lab i-failed` shows the whole boot, and `muster rehearse lab compute --script FILE` tries a fix."
	paused      = "Launches of the group compute are paused after 3 failed boots in a row. On compute-1, setup exited with code 7."
	pausedFix   = tryAFix + " Then update the group, or run `muster resume lab compute`."
	slurmIsAway = "Slurm does not answer (timed out), so nothing is launched or ended."
	readItsLog  = "Read its log: `muster exec lab --node controller --user root -- tail /var/log/slurmctld.log`."
)

func TestWhyAJobWaits(t *testing.T) {
	const (
		waiting     = "Job 7 (train) is waiting in the queue batch."
		notLookedAt = "Slurm's reason is None: it has not yet been looked at."
		isNext      = "Slurm's reason is Resources: it is next, when enough nodes are free."
	)
	giveNodes := func(l *lab) { l.job.State, l.job.Nodes = slurm.JobConfiguring, "compute-[1-2]" }
	check(t, []situation{
		{"it has just been submitted", func(*lab) {}, []string{waiting, notLookedAt}},
		{"it runs", func(l *lab) { l.job.State, l.job.Nodes = "RUNNING", "compute-1" }, []string{
			"Job 7 (train) is not waiting: it is RUNNING on compute-1.",
		}},
		{"Slurm does not answer", func(l *lab) { l.SlurmErr = errors.New("timed out") }, []string{
			"Job 7 cannot be looked up.", slurmIsAway, readItsLog,
		}},
		{"every node is busy", func(l *lab) { l.job.Reason = "Resources" }, []string{
			waiting, isNext, "The queue's groups have at most 4 nodes; raising a maxInstanceCount makes room.",
		}},
		{"Muster does not know Slurm's reason", func(l *lab) { l.job.Reason = "QOSMaxJobsPerUserLimit" }, []string{
			waiting, "Slurm's reason is QOSMaxJobsPerUserLimit.",
		}},
		{"its queue has no group", func(l *lab) { l.Queues[0].Applied.GroupIDs = nil }, []string{
			waiting, "The queue has no compute node group.", "Update the queue to give it one.", notLookedAt,
		}},
		{"its group is paused, which a higher maximum would not help", func(l *lab) {
			l.job.Reason = "Resources"
			l.failBoots(cluster.PauseAfter)
			l.drain(slurm.ReasonPrefix+"launches are paused", "compute-1", "compute-2")
		}, []string{waiting, paused, "| no licence server", pausedFix, isNext}},
		{"it is held, so its group's trouble does not matter", func(l *lab) {
			l.job.Held, l.job.Reason = true, "JobHeldUser"
			l.failBoots(cluster.PauseAfter)
		}, []string{waiting, "Slurm's reason is JobHeldUser: it is held.", "Run `scontrol release 7`."}},
		{"it is held for killing its node", func(l *lab) {
			l.job.Held, l.job.HasHold, l.job.Note = true, true, l.job.NoteWithHold("its node died")
		}, []string{
			waiting, "Muster has held it, as it seems to kill its node: its node died.",
			"Look for what in the job ends a node, such as taking all its memory or signalling its first process; " +
				"`muster logs lab INSTANCE` has that instance's end. Then cancel the job, or let it try again with `sudo scontrol release 7`.",
		}},
		{"its own nodes boot, and another job's too", func(l *lab) {
			giveNodes(l)
			l.launch("compute-3", cluster.Booting, 2*time.Minute)
			l.launch("compute-1", cluster.Booting, time.Second)
			l.launch("compute-2", cluster.Booting, time.Minute)
			l.log("i-compute-2", step(link.EntryStart, "setup", "", 42*time.Second), step(link.EntryOutput, "setup", "compiling\n", 0))
		}, []string{
			"Job 7 (train) is waiting for compute-[1-2] to boot.",
			`compute-2 and 1 more are booting. The nodeBootstrapped step "setup" has run for 42s.`,
			"| compiling", "`muster logs -f lab compute-2` follows the boot.",
		}},
		{"it keeps its nodes after a failed boot", func(l *lab) {
			giveNodes(l)
			l.failBoots(1)
		}, []string{
			"Job 7 (train) is waiting for compute-[1-2] to boot.",
			"The group compute has had 1 of the 3 failed boots in a row that would pause it. On compute-1, setup exited with code 7.",
			"| no licence server", tryAFix,
		}},
		{"it is an srun that keeps its nodes through a shortage", func(l *lab) {
			giveNodes(l)
			l.job.Note = slurm.ReasonPrefix + "no room"
		}, []string{
			"Job 7 (train) is waiting for compute-[1-2] to boot.", "Not all its nodes can be launched: no room.",
			"Muster tries again within a minute. A job of srun or salloc keeps the nodes that it was given; submitted anew, it may get others.",
		}},
		{"critical problems come first, and warnings last", func(l *lab) {
			l.raise(problem.Warning, "Accounting is down.")
			l.raise(problem.Critical, "The disk is full.")
		}, []string{waiting, "The disk is full.", "Mend it.", notLookedAt, "Accounting is down.", "Mend it."}},
	}, func(l *lab) (Explanation, error) { return l.ExplainJob(7) })
}

func TestWhyAGroupLaunchesNothing(t *testing.T) {
	const empty = "The group compute is ACTIVE, with 0 of at most 4 nodes."
	rollback := &cluster.Rollback{Node: "compute-1", InstanceID: "i-failed", Detail: "setup failed", ClusterID: "pcs_c"}
	check(t, []situation{
		{"no job needs it", func(*lab) {}, []string{empty, "Nothing stops it. It launches a node when Slurm gives that to a job."}},
		{"it is in no queue", func(l *lab) { l.Queues = nil }, []string{
			empty, "It is in no queue, so no job can ask for its nodes.", "Add it to a queue, or raise its minInstanceCount.",
		}},
		{"it is full, and another group's node does not count", func(l *lab) {
			l.group.Spec.Scaling.Max = 1
			l.launch("compute-1", cluster.Running, time.Hour)
			l.launch("other-1", cluster.Booting, 0).Compute.GroupID = "pcs_other"
		}, []string{
			"The group compute is ACTIVE, with 1 of at most 1 nodes.", "It is at its maximum.", "For more nodes, raise its maxInstanceCount.",
		}},
		{"its maximum is 0", func(l *lab) { l.group.Spec.Scaling.Max = 0 }, []string{
			"The group compute is ACTIVE, with 0 of at most 0 nodes.", "The group compute has a maximum of 0.", "Raise its maxInstanceCount.",
		}},
		{"a node boots, and is between two steps", func(l *lab) {
			l.launch("compute-1", cluster.Booting, 0)
			l.log("i-compute-1", step(link.EntryStart, "setup", "", 0), step(link.EntryEnd, "setup", "", 0))
		}, []string{
			"The group compute is ACTIVE, with 1 of at most 4 nodes.", "compute-1 is booting.", "`muster logs -f lab compute-1` follows the boot.",
		}},
		{"a node runs its shutdown script", func(l *lab) {
			l.launch("compute-1", cluster.Terminating, 0).Shutdown = &link.Shutdown{Timeout: 45 * time.Second}
		}, []string{
			"The group compute is ACTIVE, with 1 of at most 4 nodes.", "compute-1 is running the shutdown script, which may take up to 45s.",
			"Jobs can use a node again after that. `muster logs -f lab i-compute-1` follows the script.",
		}},
		{"it is paused, and an administrator has drained a node too", func(l *lab) {
			l.failBoots(cluster.PauseAfter)
			l.drain(slurm.ReasonPrefix+"launches are paused", "compute-1", "compute-2")
			l.drain("slow disk", "compute-3")
		}, []string{
			empty, paused, "| no licence server", pausedFix,
			"compute-3 is out of service: slow disk.", "Muster leaves that standing. To undo it: `muster undrain lab compute-3`.",
		}},
		{"capacity is short", func(l *lab) { l.drain(slurm.ReasonPrefix+slurm.NoCapacity, "compute-2", "compute-3", "compute-4") }, []string{
			empty, "compute-2 and 2 more are out of service: InsufficientInstanceCapacity.",
			"Muster tries again within a minute. To run sooner, ask for fewer nodes, or give the queue another group.",
		}},
		{"an injected shortage has ended", func(l *lab) { l.group.Shortages = []cluster.InjectedShortage{{Until: time.Now()}} }, []string{
			empty, "Nothing stops it. It launches a node when Slurm gives that to a job.",
		}},
		{"its update was rolled back, which is told once", func(l *lab) {
			l.group.Status, l.group.Rollback = cluster.UpdateFailed, rollback
			l.group.Errors = []cluster.ErrorInfo{{Message: rollback.Message()}}
		}, []string{
			"The group compute is UPDATE_FAILED, with 0 of at most 4 nodes.", "The group compute is UPDATE_FAILED: " + rollback.Message(),
		}},
		{"it has been updated since a rollback", func(l *lab) { l.group.Rollback = rollback }, []string{empty, rollback.Message()}},
		{"Slurm does not answer", func(l *lab) { l.SlurmErr = errors.New("timed out") }, []string{empty, slurmIsAway, readItsLog}},
		{"a critical problem stops it", func(l *lab) { l.raise(problem.Critical, "The disk is full.") }, []string{
			empty, "The disk is full.", "Mend it.",
		}},
	}, func(l *lab) (Explanation, error) { return l.ExplainGroup(l.group), nil })
}

func TestAnUnknownJobIsNotFound(t *testing.T) {
	_, err := newLab(t).ExplainJob(8)
	if !fault.Is(err, fault.KindNotFound) || !strings.Contains(err.Error(), "`muster exec lab -- squeue -t all`") {
		t.Errorf("got %v", err)
	}
}

func TestWithoutAControllerSlurmIsNotAsked(t *testing.T) {
	l := newLab(t)
	explanation, err := Gather(t.Context(), l.Snapshot, nil, l.BootLogs).ExplainJob(7)
	if err != nil || !strings.Contains(printed(explanation), "(the controller is not up)") {
		t.Errorf("got %+v, %v", explanation, err)
	}
}

func TestOnlyTheEndOfAStepsOutputIsShown(t *testing.T) {
	l := newLab(t)
	l.launch("compute-1", cluster.Booting, 0)
	l.log("i-compute-1", step(link.EntryStart, "setup", "", 0), step(link.EntryOutput, "setup", "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n", 0))
	if got := l.ExplainGroup(l.group).Causes[0]; got.Output != "3\n4\n5\n6\n7\n8\n9\n10\n11\n12" || got.InstanceID != "i-compute-1" {
		t.Errorf("got %+v", got)
	}
}

func TestJobsThatACrashOfSlurmctldLost(t *testing.T) {
	at := time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	forgotten := []link.ForgottenJob{{Ref: "12", At: at, Script: "/kept/12"}, {Ref: "13_4", At: at, Cancelled: true}}
	for id, want := range map[int]string{
		1: "",
		12: "Job 12 was lost in a crash of slurmctld.\n" +
			"slurmctld crashed at 2026-01-31 09:00:00 UTC, before it had saved the job. If it had started, it was ended.\n" +
			"Submit it again. `muster exec lab --node controller --user root -- cat /kept/12/script` prints its script.",
		13: "Job 13 was lost in a crash of slurmctld.\n" +
			"Job 13_4 had just started when slurmctld crashed, at 2026-01-31 09:00:00 UTC. " +
			"Slurm forgot that run, and the job forbids a second (--no-requeue), so it was cancelled.\n" +
			"Look at what it had written, and submit it again.",
	} {
		explanation, found := newLab(t).ExplainForgotten(id, forgotten)
		if found != (want != "") || found && printed(explanation) != want {
			t.Errorf("job %d: found is %v, with\n%s\nwant\n%s", id, found, printed(explanation), want)
		}
	}
}
