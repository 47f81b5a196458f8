package scaler

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Slurm holds a requeued job for half a minute, in case an order to end its last
// run is still on its way. These are the holds where Muster knows better.
const (
	// restartPromptly leaves a whole second: slurmd refuses a run that starts in the second in which the last was ended.
	restartPromptly = 2 * time.Second
	// restartAfterRetries outlasts slurmctld's tries to reach a node that it did not know to be dead.
	restartAfterRetries = 15 * time.Second
)

// clearingUp is what slurmd is allowed after it has killed a job.
const clearingUp = 5 * time.Second

// placedJob is a job that has nodes.
type placedJob struct {
	*slurm.Job
	nodes []string
	// These keep a job of many nodes from being put in a list once for each.
	sentBack, requeued, turnedAway bool
}

func jobsByNode(jobs []slurm.Job) map[string][]*placedJob {
	byNode, placed := map[string][]*placedJob{}, make([]placedJob, len(jobs))
	for i := range jobs {
		placed[i] = placedJob{Job: &jobs[i], nodes: jobs[i].NodeNames()}
		for _, name := range placed[i].nodes {
			byNode[name] = append(byNode[name], &placed[i])
		}
	}
	return byNode
}

// jobsOn returns a node's jobs. If those have not been read, it makes the plan a draft.
func (p *planner) jobsOn(node string) []*placedJob {
	p.plan.NeedsJobs = !p.world.JobsKnown
	return p.jobs[node]
}

func (p *planner) runsAJob(node string) bool {
	return slices.ContainsFunc(p.jobsOn(node), (*placedJob).Runs)
}

// reset takes a node out of service, and its jobs off it.
func (p *planner) reset(s slot, reason string) {
	reason = slurm.Reason(reason)
	if s.HeldByAdmin() && s.Reason != "" { // with its reason kept, the node stays out of service
		reason = s.Reason
	}
	p.plan.Reset[reason] = append(p.plan.Reset[reason], s.name)
	for _, job := range p.jobsOn(s.name) {
		if job.State == slurm.JobConfiguring && !job.Interactive && !job.sentBack {
			p.plan.SendBack, job.sentBack = append(p.plan.SendBack, *job.Job), true
		}
	}
}

func (p *planner) restart(job *placedJob, after time.Duration) {
	if !job.Interactive {
		p.plan.Restart[job.Ref] = max(p.plan.Restart[job.Ref], after)
	}
}

// planBarred takes a node that cannot have an instance away from Slurm, so that
// its jobs go elsewhere or wait in the queue. An interactive job would die of
// that, and keeps the node if there is hope.
func (p *planner) planBarred(s slot, bar obstacle) {
	jobs := p.jobsOn(s.name)
	if p.world.JobsKnown && s.Allocated && len(jobs) == 0 { // The readings of nodes and of jobs disagree.
		p.lookAgain(loop.WhileChanging)
		return
	}
	if bar.temporary && slices.ContainsFunc(jobs, func(job *placedJob) bool { return job.Interactive }) {
		p.lookAgain(loop.WhileWaiting)
		return
	}
	p.reset(s, bar.reason)
	for _, job := range jobs {
		p.restart(job, restartPromptly)
		if !job.turnedAway {
			p.turnedAway, job.turnedAway = append(p.turnedAway, job), true
		}
	}
}

// giveBack makes launches all or nothing. The nodes that were started for a job
// that has been turned away are powered down, as soon as no other job has them.
func (p *planner) giveBack() {
	if len(p.turnedAway) == 0 {
		return
	}
	spared := map[string]bool{}
	for _, group := range p.world.Groups {
		for index := 1; index <= group.Min; index++ {
			spared[slurm.NodeName(group.Name, index)] = true
		}
	}
	for _, nodes := range p.plan.Reset {
		for _, name := range nodes {
			spared[name] = true
		}
	}
	unwanted := map[string]bool{}
	for _, job := range p.turnedAway {
		for _, name := range job.nodes {
			if spared[name] {
				continue
			}
			instance, hasInstance := p.world.Instances[name]
			launchedForOthers := hasInstance && instance.LaunchedAt.Before(job.Started)
			if launchedForOthers || p.world.Nodes[name].HeldByAdmin() {
				continue
			}
			spared[name], unwanted[name] = true, len(p.jobs[name]) == 1
			p.plan.PowerDown = append(p.plan.PowerDown, name)
		}
	}
	p.plan.Launch = slices.DeleteFunc(p.plan.Launch, func(launch Launch) bool { return unwanted[launch.Node] })
}

// evict moves the jobs off a drained node that is about to be taken away. They
// are left to run for as long as still gives them all of KillWait.
func (p *planner) evict(s slot, instance Instance) {
	if wait := instance.InterruptAt.Sub(p.world.Now) - p.world.KillWait - clearingUp; wait > 0 {
		p.lookAgain(min(wait, loop.WhileWaiting))
		return
	}
	p.lookAgain(loop.WhileChanging)
	for _, job := range p.jobsOn(s.name) {
		switch {
		case !job.Runs(), job.requeued:
		case job.Requeues:
			p.plan.Requeue, job.requeued = append(p.plan.Requeue, job.Ref), true
			p.restart(job, restartPromptly)
		case job.State == slurm.JobSuspended: // Slurm refuses to signal it, and scancel would go on trying
		case !instance.Warned:
			p.plan.Warn[instance.ID] = append(p.plan.Warn[instance.ID], job.Ref)
		}
	}
}
