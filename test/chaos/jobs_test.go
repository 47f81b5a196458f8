package chaos

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

//go:embed job.sh
var jobScript []byte

// runAgain is job.sh's exit status when its srun fails, or it is sent SIGTERM.
const runAgain = 75

// submission is one call of sbatch: a job, or an array of them.
type submission struct {
	name           string
	seconds, nodes int
	parent         *job
	// heterogeneous is two components of one node each, and twoQueues adds the passing queue to "batch".
	array, heterogeneous, twoQueues bool
	jobs                            []*job
}

// job is a job or a task of an array.
type job struct {
	*submission
	name string
	// unwanted jobs are cancelled soon after they are submitted.
	unwanted bool

	// id is Slurm's, such as 12 or 12_3, once sbatch has given it.
	id          string
	cancelledAt time.Time
}

func planJobs(random *rand.Rand, count, longest int) (all []*submission) {
	var dependable []*job
	for planned := 0; planned < count; {
		s := &submission{name: fmt.Sprintf("chaos-%05d", len(all)), seconds: 1 + random.IntN(longest), nodes: 1, twoQueues: len(all)%4 == 1}
		tasks := 1
		switch len(all) % 10 { // by turns, so that a short run has each sort
		case 2:
			s.nodes = 2 + random.IntN(3)
		case 5:
			s.array, tasks = true, min(2+random.IntN(3), count-planned)
		case 8:
			s.heterogeneous, s.nodes = true, 2
		}
		if len(dependable) > 0 && random.IntN(7) == 0 {
			s.parent = dependable[len(dependable)-1-random.IntN(min(len(dependable), 30))]
		}
		for task := range tasks {
			j := &job{submission: s, name: s.name, unwanted: random.IntN(10) == 0}
			if s.array {
				j.name += "." + strconv.Itoa(task)
			}
			if s.jobs = append(s.jobs, j); !j.unwanted && !s.twoQueues {
				dependable = append(dependable, j)
			}
		}
		all, planned = append(all, s), planned+tasks
	}
	return all
}

// result is what job.sh should write.
func (j *job) result() string {
	ranks, input := []string{}, ""
	for rank := range j.nodes {
		ranks = append(ranks, strconv.Itoa(rank))
	}
	if j.parent != nil {
		input = j.parent.result()
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(j.name+" "+strings.Join(ranks, ",")+" "+input)))
}

type workload struct {
	*site
	submissions []*submission
	jobs        []*job
	passing     *passingResources
	// toCancel has the unwanted jobs that have been submitted.
	toCancel []*job

	// submitting is held through each sbatch, and guards submitted.
	submitting sync.Mutex
	submitted  int
}

func newWorkload(s *site, submissions []*submission, passing *passingResources) *workload {
	s.Sh("mkdir results output")
	s.Check(os.WriteFile(s.userFile("job.sh"), jobScript, 0o644))
	w := &workload{site: s, submissions: submissions, passing: passing}
	for _, submission := range submissions {
		w.jobs = append(w.jobs, submission.jobs...)
	}
	return w
}

// advance cancels the unwanted jobs of the last turn, whatever state they have reached, and then submits up to a share of all.
func (w *workload) advance(done, of int) {
	w.cancelUnwanted()
	for _, s := range w.submissions[w.submitted : done*len(w.submissions)/of] {
		w.until("sbatch to take "+s.name, func() string { return w.submit(s) })
	}
}

func (w *workload) cancelUnwanted() {
	for _, j := range w.toCancel {
		w.until("scancel to take "+j.name, func() string {
			if result := w.slurm("scancel", j.id); result.Code != 0 || strings.Contains(result.Stderr, "error") {
				return "scancel: " + result.Stderr
			}
			return ""
		})
		j.cancelledAt = time.Now()
		w.note("cancelled %s (job %s)", j.name, j.id)
	}
	w.toCancel = nil
}

// submit may make a second copy of a job whose first answer was lost. That does no harm.
func (w *workload) submit(s *submission) (failure string) {
	args := []string{"sbatch", "--parsable", "--job-name", s.name, "--output", "output/%x", "--open-mode", "append"}
	script := []string{"job.sh", s.name, strconv.Itoa(s.seconds)}
	if s.parent != nil {
		args, script = append(args, "--dependency", "afterok:"+s.parent.id), append(script, s.parent.name)
	}
	if s.twoQueues {
		args = append(args, "--partition", strings.Join(append([]string{"batch"}, w.passing.openQueues()...), ","))
	}
	switch {
	case s.array:
		args = append(args, fmt.Sprintf("--array=0-%d", len(s.jobs)-1))
	case s.heterogeneous:
		args = append(args, "--nodes", "1", ":", "--nodes", "1")
	default:
		args = append(args, "--nodes", strconv.Itoa(s.nodes))
	}
	w.submitting.Lock()
	defer w.submitting.Unlock()
	result := w.slurm(append(args, script...)...)
	if result.Code != 0 {
		w.note("sbatch of %s failed: %s", s.name, result.Stderr)
		return "sbatch: " + result.Stderr
	}
	for task, j := range s.jobs {
		if j.id = result.Stdout; s.array {
			j.id += "_" + strconv.Itoa(task)
		}
		if j.unwanted {
			w.toCancel = append(w.toCancel, j)
		}
	}
	w.submitted++
	return ""
}

// onceSaved calls kill some time after Slurm has written every job that sbatch has acknowledged. slurmctld answers first
// and saves up to five seconds later, so Muster cannot keep those jobs. Starts, ends and cancellations get no such care.
func (w *workload) onceSaved(later time.Duration, kill func()) {
	w.submitting.Lock()
	defer w.submitting.Unlock()
	w.until("Slurm to save its jobs", func() string {
		for _, pid := range w.Agents()[controller] {
			state, _ := os.ReadFile(inside(pid, slurm.StateDir+"/job_state")) // it is missing while it is replaced
			if w.submitted == 0 || bytes.Contains(state, []byte(w.submissions[w.submitted-1].name)) {
				return ""
			}
		}
		return "its state lacks the last job, or there is no controller"
	})
	<-time.After(later)
	kill()
}
