package scaler

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// lose resets a node whose instance is dead, though Slurm takes it to be up. diedAt is zero if nobody knows.
func (p *planner) lose(s slot, diedAt time.Time) {
	p.restartJobsOn(s.name)
	reason := "its instance has gone"
	if vacantUntil := p.waitOutLaunches(s, diedAt); vacantUntil.After(p.world.Now) {
		reason += vacancyWords + vacantUntil.UTC().Format(time.RFC3339)
		if s.Power == slurm.On { // A late answer from the dead slurmd can lift the reset's down. Only a drain then keeps the reason.
			p.drain(s, reason)
		}
	}
	p.reset(s, reason)
	p.plan.Lost = append(p.plan.Lost, s.name)
}

// noteCrash lists a lost instance with the jobs that may have killed it, if it ended by itself.
func (p *planner) noteCrash(o occupied) {
	if !o.instance.Crashed {
		return
	}
	crash := Crash{InstanceID: o.instance.ID, Node: o.name, How: o.instance.Dead, At: o.instance.DiedAt}
	if !o.instance.JoinedAt.IsZero() {
		crash.BootTook = o.instance.JoinedAt.Sub(o.instance.LaunchedAt)
	}
	for _, job := range p.jobsOn(o.name) {
		// One that is completing counts too. It may have failed of the crash, or been requeued for the crash of another of its nodes.
		ranThere := job.HasBegun() && !job.Started.After(crash.At)
		isListed := slices.ContainsFunc(crash.Jobs, func(other slurm.Job) bool { return other.Ref == job.Ref }) // as another component
		if job.Requeues && ranThere && !isListed {
			crash.Jobs = append(crash.Jobs, *job.Job)
		}
	}
	if len(crash.Jobs) > 0 {
		p.plan.Crashes = append(p.plan.Crashes, crash)
	}
}

// restartJobsOn plans the next runs of a lost node's jobs.
func (p *planner) restartJobsOn(node string) {
	for _, job := range p.jobsOn(node) {
		if job.State != slurm.JobCompleting {
			p.restart(job, restartPromptly)
			continue
		}
		// A job cannot finish completing on a dead node, so one that failed of the loss is always seen here.
		if job.Failed && job.Requeues && !job.requeued {
			p.plan.RunAgain, job.requeued = append(p.plan.RunAgain, job.Ref), true
		}
		p.restart(job, restartAfterRetries)
	}
}

// waitOutLaunches holds back each job that slurmctld may still be launching on a lost node.
// It returns when the node may have another instance.
func (p *planner) waitOutLaunches(s slot, diedAt time.Time) (vacantUntil time.Time) {
	vacantUntil = s.vacantUntil()
	for _, job := range p.jobsOn(s.name) {
		givenUpBy, mayBe := p.mayBeLaunching(job, s.name, diedAt)
		if !mayBe {
			continue
		}
		p.restart(job, givenUpBy.Sub(p.world.Now))
		if givenUpBy.After(vacantUntil) {
			vacantUntil = givenUpBy
		}
	}
	return vacantUntil
}

// launchSlack allows for a job's prolog, which comes between its start and its launch, and for the time that a death takes to be found.
const launchSlack = 500 * time.Millisecond

// mayBeLaunching reports whether slurmctld may still be trying to launch a job's script on a node that died before it could.
//
// A try would reach the node's next instance, which has its address, and run the script there unknown to Slurm. And when
// slurmctld gives up, it requeues whichever run the job then has (_notify_slurmctld_nodes). So the node and the job must both wait.
func (p *planner) mayBeLaunching(job *placedJob, node string, diedAt time.Time) (givenUpBy time.Time, mayBe bool) {
	if job.Interactive || job.State == slurm.JobConfiguring || job.ScriptHost != node {
		return time.Time{}, false
	}
	startedBy := job.Started.Add(time.Second) // Slurm keeps whole seconds.
	givenUpBy = startedBy.Add(restartAfterRetries)
	nodeMayHaveMissedIt := startedBy.Add(launchSlack).After(diedAt)
	triesMayGoOn := startedBy.After(p.world.SlurmctldStartedAt) && givenUpBy.After(p.world.Now)
	return givenUpBy, nodeMayHaveMissedIt && triesMayGoOn
}

// vacancyWords come before a time in a lost node's reason. Kept there, the time outlasts the server, and `sinfo -R` shows it.
const vacancyWords = ", and Slurm may be trying to launch a job on it until "

// vacantUntil is when a lost node may have another instance. It is zero for one that need not wait.
func (s slot) vacantUntil() time.Time {
	_, text, found := strings.Cut(s.Reason, vacancyWords)
	if !found {
		return time.Time{}
	}
	// Slurm may have added a reason of its own after the time. What is no time is nothing to wait for.
	text, _, _ = strings.Cut(text, " ")
	until, _ := time.Parse(time.RFC3339, text)
	return until
}
