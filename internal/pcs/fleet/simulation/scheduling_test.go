package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// This file has what Slurm does by itself, at each step.

// idleTime is how long a node stays up without a job.
const idleTime = 3 * time.Second

func (s *sim) runJobs() {
	f := s.slurm
	alive := func(host string) bool { return s.nodes[host] != nil && !s.nodes[host].dead }
	for _, job := range f.jobs {
		switch job.State {
		case slurm.JobPending:
			if s.releasesHolds && job.HoldCause() != "" {
				s.note("an administrator releases job %d", job.ID)
				job.HasHold = false
			}
			s.schedule(job)
		case slurm.JobConfiguring:
			if every(job.nodes, f.isOn) {
				s.note("job %d begins", job.ID)
				job.State, job.began = slurm.JobRunning, time.Now()
				s.checkBeginning(job)
			}
		case slurm.JobRunning:
			if time.Since(job.began) >= job.work && every(job.nodes, alive) {
				s.note("job %d ends", job.ID)
				f.complete(job, jobDone)
				f.recount()
			}
		case slurm.JobCompleting:
			f.confirm(job, alive)
			f.recount()
		}
	}
}

func every(names []string, holds func(string) bool) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !holds(name) })
}

func (f *fakeSlurm) isOn(name string) bool { return f.nodes[name].Power == slurm.On }

// schedule gives a job the nodes that are up, and then the first by name of those that are not.
func (s *sim) schedule(job *fakeJob) {
	if job.HasHold || time.Now().Before(job.Eligible) {
		return
	}
	var up, down []string
	for _, name := range slices.Sorted(maps.Keys(s.slurm.nodes)) {
		switch {
		case !s.slurm.available(name):
		case s.slurm.isOn(name):
			up = append(up, name)
		default:
			down = append(down, name)
		}
	}
	if free := slices.Concat(up, down); len(free) >= job.size {
		s.slurm.give(job, free[:job.size]...)
		s.note("job %d is given %s", job.ID, job.nodes)
	}
}

func (s *sim) savePower() {
	static := map[string]bool{}
	for _, g := range s.slurm.config.Groups {
		for index := 1; index <= g.Static; index++ {
			static[slurm.NodeName(g.Name, index)] = true
		}
	}
	for name, n := range s.slurm.nodes {
		if n.Busy() || n.Power != slurm.On {
			s.lastBusy[name] = time.Now()
		}
	}
	s.slurm.tick(func(name string) bool { return !static[name] && time.Since(s.lastBusy[name]) > idleTime })
}

// runHooks wakes the server as Slurm's ResumeProgram, SuspendProgram and prolog do.
func (s *sim) runHooks(before map[string]slurm.Node) {
	for name, n := range s.slurm.nodes {
		powerChanged := n.Power != before[name].Power && n.Power != slurm.Off
		prologWaits := n.Power != slurm.On && n.Allocated && !before[name].Allocated
		if powerChanged || prologWaits {
			s.wake(s.clusterID)
		}
	}
}
