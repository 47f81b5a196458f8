package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// This file says what must never happen. The world calls each check as the thing that it names happens, in every test.

// invariants is what the checks must remember.
type invariants struct {
	// stale has, for each instance that an update has retired, the last job that may run on it.
	stale map[string]int
	// awaitedSince has, for each node that a job waits for and that has no instance, since when that is so.
	awaitedSince map[string]time.Time
	// troubledAt is when something last happened that may make the server wait before it launches.
	troubledAt time.Time
}

func newInvariants() invariants {
	return invariants{stale: map[string]int{}, awaitedSince: map[string]time.Time{}}
}

// checkLaunch holds that a launch is stored first, goes to its group's provider, and never gives a node two instances.
func (s *sim) checkLaunch(c *cloud, spec provider.Spec) {
	if state := s.record(spec.ID).State; state == cluster.Terminated {
		s.fail("%s was launched, though its record is %s", spec.ID, state)
	}
	want := s.layout.controller
	if group, _ := slurm.SplitNodeName(spec.Hostname); spec.Role == link.Compute {
		want = map[string]string{"one": s.layout.one, "two": s.layout.two}[group]
	}
	if c != s.clouds[want] {
		s.fail("%s was not launched by the %s provider", spec.ID, want)
	}
	for _, other := range s.machines() {
		if other.host == spec.Hostname {
			s.fail("%s was launched while %s exists", spec.ID, other.id)
		}
	}
}

func (s *sim) checkMaximum(group string, most int) {
	if s.size(group) > most {
		s.fail("the group %s has %d instances, and a maximum of %d", group, s.size(group), most)
	}
}

// checkTermination holds that a termination is stored first, and that nothing
// healthy is ended under a job, or taken for broken because it is slow or unlisted.
func (s *sim) checkTermination(m *machine) {
	record := s.record(m.id)
	if record.State != cluster.Terminating {
		s.fail("%s was terminated while its record was %s", m.id, record.State)
	}
	if !m.healthy() {
		return
	}
	for _, job := range s.slurm.jobsOn(m.host) {
		if job.Runs() {
			s.fail("%s was ended under job %d", m.id, job.ID)
		}
	}
	broken := []cluster.Reason{cluster.UnhealthyNode, cluster.BootstrapFailed, cluster.LaunchError, cluster.InsufficientCapacity}
	if slices.Contains(broken, record.Reason) && !m.badScript && !m.refused {
		s.fail("%s is healthy, and was ended as %s: %s", m.id, record.Reason, record.Detail)
	}
}

// checkGone holds that a record stays open for as long as its instance exists.
func (s *sim) checkGone(m *machine) {
	if s.snapshot() == nil || s.record(m.id).State == cluster.Terminated {
		s.fail("the record of %s was closed while the instance existed", m.id)
	}
}

// checkKill holds that no job loses a healthy node, and that none is lost before it has begun.
func (s *sim) checkKill(job *fakeJob, node, reason string, requeued bool) {
	s.note("job %d loses %s: %s", job.ID, node, reason)
	switch {
	case job.Runs() && s.nodes[node].healthy():
		s.fail("job %d was taken off %s, which is healthy", job.ID, node)
	case !job.Runs() && !requeued && (!job.Interactive || strings.Contains(reason, slurm.NoCapacity)):
		s.fail("job %d was lost before it began", job.ID)
	}
}

// checkBeginning holds that a job which came after an update runs on updated nodes.
func (s *sim) checkBeginning(job *fakeJob) {
	for _, host := range job.nodes {
		m := s.nodes[host]
		if m == nil {
			continue
		}
		if last, stale := s.stale[m.id]; stale && job.ID > last {
			s.fail("job %d came after an update, and runs on the old %s", job.ID, host)
		}
	}
}

const (
	// promptly leaves time for a launch to be throttled a few times, and is far less than a slow boot or termination.
	promptly = 15 * time.Second
	// longestBackoff is how long the server may wait after a fault has passed.
	longestBackoff = 75 * time.Second
)

func (s *sim) noteTrouble() { s.troubledAt = time.Now() }

// checkLaunchesArePrompt holds that no boot or termination, however slow or stuck, delays the launch of another node.
func (s *sim) checkLaunchesArePrompt() {
	if s.faults != (faults{late: s.faults.late}) || !s.serverIsUp() || s.slurmRefusal() != nil {
		s.noteTrouble()
	}
	excused := time.Since(s.troubledAt) < longestBackoff
	for name, node := range s.slurm.nodes {
		since, awaited := s.awaitedSince[name]
		switch {
		case excused || !node.Allocated || node.Power == slurm.On || s.nodes[name] != nil:
			delete(s.awaitedSince, name)
		case !awaited:
			s.awaitedSince[name] = time.Now()
		case time.Since(since) > promptly:
			s.fail("a job has waited %s for the launch of %s, though nothing is wrong", time.Since(since), name)
		}
	}
}

// unrest says why the cluster is not at rest, or returns "". At rest every job
// has finished, every group is as it should be with none, and nothing has leaked.
func (s *sim) unrest() string {
	for _, job := range s.slurm.jobs {
		if !job.finished() {
			return fmt.Sprintf("job %d is %s", job.ID, job.State)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.slurm.nodes)) {
		if node := s.slurm.nodes[name]; node.OutOfService() || node.Silent || node.PowerDownAsked {
			return name + " is not in service"
		}
	}

	snapshot := s.snapshot()
	var stored []string
	for _, i := range snapshot.Instances {
		outdated := i.Role == link.Compute && snapshot.Group(i.Compute.GroupID).Standard().Outdated(i)
		if outdated || i.State != cluster.Running {
			return i.Hostname + " is outdated or not running"
		}
		stored = append(stored, i.ID)
	}
	nodes := 0
	for _, g := range snapshot.Groups {
		if s.size(g.Name) != g.Applied.Scaling.Min {
			return g.Name + " is not at its minimum"
		}
		nodes += g.Applied.Scaling.Max
	}

	var existing []string
	for _, i := range s.instances() {
		existing = append(existing, i.ID)
	}
	slices.Sort(stored)
	slices.Sort(existing)
	if !slices.Equal(stored, existing) || nodes != len(s.slurm.nodes) {
		return "the store, the providers and Slurm disagree"
	}
	return ""
}

// instances returns those that the providers really have.
func (s *sim) instances() (all []provider.Instance) {
	for _, cloud := range s.clouds {
		all = append(all, cloud.Instances()...)
	}
	return all
}

// comeToRest holds that everything converges, and that throttling was never taken for a failure.
func (s *sim) comeToRest() {
	s.t.Helper()
	last := ""
	s.until("rest", func() bool {
		if now := s.unrest(); now != last {
			last = now
			s.note("not at rest: %s", now)
		}
		return last == ""
	})
	for _, i := range s.history() {
		if strings.Contains(i.Detail, provider.ErrThrottled.Error()) {
			s.fail("%s was given up because a call was throttled", i.ID)
		}
	}
}

// checkNothingIsLeft is for a cluster that has been deleted.
func (s *sim) checkNothingIsLeft() {
	for name, cloud := range s.clouds {
		if _, left := cloud.Network(s.clusterID); left {
			s.fail("the deleted cluster has left its network at the %s provider", name)
		}
	}
	if s.snapshot() != nil || len(s.instances()) > 0 {
		s.fail("the deleted cluster has left its record or an instance behind")
	}
}
