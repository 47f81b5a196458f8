package chaos

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
	"github.com/muster-hpc/muster/test/rig"
)

// states returns squeue's line for each job and task, by its id. A heterogeneous job has its first component's.
func (w *workload) states() (map[string]string, error) {
	result := w.slurm("squeue", "--all", "--noheader", "--array", "--states", "all", "--format", "%i %j %T %r %N")
	if result.Code != 0 {
		return nil, fmt.Errorf("squeue: %s", result.Stderr)
	}
	lines := map[string]string{}
	for line := range strings.Lines(result.Stdout) {
		lines[strings.TrimSuffix(strings.Fields(line)[0], "+0")] = strings.TrimSpace(line)
	}
	return lines, nil
}

// unfinished lists the acknowledged jobs that have not ended. It fails at one that never will, or that has ended as it should not.
func (w *workload) unfinished() (left []string, err error) {
	lines, err := w.states()
	if err != nil {
		return nil, err
	}
	for _, j := range w.jobs {
		line := lines[j.id]
		switch fields := strings.Fields(line); {
		case line == "" && j.array && j.unwanted: // a task that is cancelled before it is considered leaves no line
		case line == "" || fields[1] != j.submission.name:
			w.t.Errorf("sbatch acknowledged %s as job %s, and Slurm has lost it: %q", j.name, j.id, line)
		case w.heldByMuster(j, line):
			w.release(j)
			left = append(left, line)
		case strings.Contains(strings.ToLower(line), "held") || strings.Contains(line, "NeverSatisfied"):
			w.t.Errorf("a job will never start: %s", line)
		case slices.Contains([]string{"PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "REQUEUED"}, fields[2]):
			left = append(left, line)
		case fields[2] == "CANCELLED" && (j.unwanted || j.twoQueues): // checkResults looks into the second
		case fields[2] != "COMPLETED":
			output, _ := os.ReadFile(w.userFile("output/" + j.submission.name)) // it may never have started
			w.t.Errorf("a job did not complete: %s\n%s", line, output)
		}
	}
	w.stopIfFailed()
	return left, nil
}

// heldByMuster reports whether Muster has taken a job for a killer of nodes, as it may if the faults keep falling on its nodes.
func (w *workload) heldByMuster(j *job, line string) bool {
	if !strings.Contains(line, "JobHeldAdmin") {
		return false
	}
	note := w.slurm("squeue", "--noheader", "--array", "--jobs", j.id, "--Format", "admin_comment:0").Stdout
	return slurm.Job{HasHold: true, Note: note}.HoldCause() != ""
}

// release does as an administrator would who knows a held job to be harmless.
func (w *workload) release(j *job) {
	w.note("releasing %s (job %s), which Muster has held", j.name, j.id)
	w.RootSh(controller, "scontrol release "+j.id)
}

// awaitCompletion waits for as long as jobs keep ending.
func (w *workload) awaitCompletion() {
	fewest, progressAt := len(w.jobs)+1, time.Now()
	for ; ; <-time.After(time.Second) {
		left, err := w.unfinished()
		switch {
		case err == nil && len(left) == 0:
			return
		case err == nil && len(left) < fewest:
			fewest, progressAt = len(left), time.Now()
		case time.Since(progressAt) > rig.Patience:
			w.t.Fatalf("no job has completed for %s (%v); %d are left, among them:\n%s", rig.Patience, err, fewest, strings.Join(left[:min(len(left), 20)], "\n"))
		}
	}
}

// run is one start of a job's script, as the script logged it.
type run struct {
	nodes             []string
	started, finished time.Time
}

// runs returns them in order, by their job's id.
func (w *workload) runs() map[string][]*run {
	all := map[string][]*run{}
	for line := range strings.Lines(w.read(w.userFile("runs"))) {
		var seconds float64
		var name, id, hostlist, event string
		_, err := fmt.Sscan(line, &seconds, &name, &id, &hostlist, &event)
		w.Check(err)
		nodes, err := slurm.ExpandHostlist(hostlist)
		w.Check(err)
		at := time.UnixMicro(int64(seconds * 1e6))
		if event == "started" {
			all[id] = append(all[id], &run{nodes: nodes, started: at})
			continue
		}
		for _, r := range slices.Backward(all[id]) {
			if event == "finished" && slices.Equal(r.nodes, nodes) {
				r.finished = at
				break
			}
		}
	}
	return all
}

// completions returns what slurmctld has logged of each run's end, by its job's id.
func (w *workload) completions() map[string][]slurm.Completion {
	all := map[string][]slurm.Completion{}
	segments, _ := filepath.Glob(inside(w.Agents()[controller][0], slurm.SpoolDir(link.JobSpool)+"/*.jsonl")) // the pattern is sound
	for _, segment := range segments {
		for line := range bytes.Lines([]byte(w.read(segment))) {
			c, err := slurm.ParseCompletion(line)
			id := strconv.Itoa(c.JobID)
			switch {
			case err != nil: // a blank line
				continue
			case c.Array != nil:
				id = fmt.Sprintf("%d_%d", c.Array.JobID, c.Array.Index)
			case c.Heterogeneous != nil:
				id = strconv.Itoa(c.Heterogeneous.JobID)
			}
			all[id] = append(all[id], c)
		}
	}
	return all
}

func (w *workload) checkResults(havoc *havoc) (report string) {
	lines, err := w.states()
	w.Check(err)
	runs, completions, count := w.runs(), w.completions(), map[string]int{}
	for _, j := range w.jobs {
		completed := strings.Contains(lines[j.id], " COMPLETED ")
		switch {
		case completed:
			count["completed"]++
			if got, err := os.ReadFile(w.userFile("results/" + j.name)); strings.TrimSpace(string(got)) != j.result() {
				w.t.Errorf("%s (job %s) wrote %q (%v), want %s", j.name, j.id, got, err, j.result())
			}
		case j.unwanted:
			count["cancelled"]++
		case slices.ContainsFunc(completions[j.id], ranInWhatWasDeleted):
			count["deleted"]++
		default:
			w.t.Errorf("%s (job %s) was cancelled, though it did not run in a queue or a group that was deleted: %+v", j.name, j.id, completions[j.id])
		}
		if j.unwanted {
			w.checkStayedCancelled(j, runs[j.id], completed)
		}
		count["runs"] += len(runs[j.id])
		count["unheard"] += w.checkRanOnce(j, runs[j.id], completions[j.id], havoc)
		for sort, is := range map[string]bool{
			"tasks": j.array, "heterogeneous": j.heterogeneous, "multi-node": j.nodes > 1 && !j.heterogeneous, "two queues": j.twoQueues, "dependent": j.parent != nil,
		} {
			if is {
				count[sort]++
			}
		}
	}
	w.stopIfFailed()
	return fmt.Sprintf("Of %d jobs (%d tasks of arrays, %d heterogeneous, %d multi-node, %d with two queues, %d dependent), %d completed with the right output, "+
		"%d were cancelled and stayed so, and %d ran in a queue or a group that was deleted. That took %s and %d runs. "+
		"No job ran again that Slurm knew to have finished; %d did whose node was lost before Slurm could hear of their end.",
		len(w.jobs), count["tasks"], count["heterogeneous"], count["multi-node"], count["two queues"], count["dependent"], count["completed"],
		count["cancelled"], count["deleted"], w.elapsed(), count["runs"], count["unheard"])
}

func ranInWhatWasDeleted(c slurm.Completion) bool {
	return c.State == "CANCELLED" && c.Nodes != "" && (strings.HasPrefix(c.Queue, passingPrefix) || strings.Contains(c.Nodes, passingPrefix))
}

// orderLag is how long an order from slurmctld may take to reach a node that is cut off, and a node's report to reach slurmctld.
const orderLag = 30 * time.Second

// checkStayedCancelled allows for a launch that was on its way, which the cancellation then overtakes.
func (w *workload) checkStayedCancelled(j *job, runs []*run, completed bool) {
	for _, r := range runs {
		if r.started.After(j.cancelledAt) && completed || r.started.After(j.cancelledAt.Add(orderLag)) {
			w.t.Errorf("%s (job %s) was cancelled at %s, and started at %s", j.name, j.id, j.cancelledAt.UTC(), r.started.UTC())
		}
	}
}

// checkRanOnce counts the finished runs that were repeated for the one cause that nothing can
// mend: a node of theirs was destroyed or given notice before Slurm had heard of their end.
func (w *workload) checkRanOnce(j *job, runs []*run, ends []slurm.Completion, havoc *havoc) (unheard int) {
	for n, r := range runs[:max(len(runs)-1, 0)] {
		if r.finished.IsZero() {
			continue
		}
		next := runs[n+1].started
		heard := slices.ContainsFunc(ends, func(c slurm.Completion) bool { return c.State == "COMPLETED" && c.Ended.Add(time.Second).Before(next) })
		if heard || !havoc.tookAway(r.nodes, r.started, r.finished.Add(orderLag)) {
			w.t.Errorf("%s (job %s) finished on %v at %s, and ran again at %s", j.name, j.id, r.nodes, r.finished.UTC(), next.UTC())
		}
		unheard++
	}
	return unheard
}

// runOnAll runs one job on as many nodes as a group may have.
func (s *site) runOnAll(group string, nodes int) {
	result := s.slurm("sbatch", "--parsable", "--partition", "batch,spare", "--constraint", group, "--nodes", strconv.Itoa(nodes),
		"--output", "output/all-"+group, "--wrap", "srun --mpi=none hostname | sort -u | wc -l")
	if result.Code != 0 {
		s.t.Fatalf("sbatch for all %d nodes of %s: %s", nodes, group, result.Stderr)
	}
	s.until(fmt.Sprintf("job %s, on all %d nodes of %s", result.Stdout, nodes, group), func() string {
		output, _ := os.ReadFile(s.userFile("output/all-" + group)) // it is not there at first
		if state := s.slurm("squeue", "--noheader", "--states", "all", "--jobs", result.Stdout, "--format", "%T %r"); !strings.HasPrefix(state.Stdout, "COMPLETED") ||
			strings.TrimSpace(string(output)) != strconv.Itoa(nodes) {
			return fmt.Sprintf("%s%s with the output %q", state.Stdout, state.Stderr, output)
		}
		return ""
	})
	s.t.Logf("A job ran on all %d nodes of %s.", nodes, group)
}
