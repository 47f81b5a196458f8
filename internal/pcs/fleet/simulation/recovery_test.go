package simulation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/control"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

// These tests are like those of trouble_test.go, and are about getting past what has gone wrong.

// zonedProvider has no room in some zones, and says so at the launch or only afterwards.
type zonedProvider struct {
	*memory.Provider
	full []string
	late bool
}

func (p zonedProvider) Launch(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	full := slices.Contains(p.full, spec.Placement.Zone)
	if full && !p.late {
		return provider.Instance{}, provider.ErrNoCapacity
	}
	launched, err := p.Provider.Launch(ctx, spec)
	if full {
		p.Refuse(spec.ID, provider.ErrNoCapacity)
	}
	return launched, err
}

func TestALaunchMovesOnFromAFullZone(t *testing.T) {
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint("late=", late), func(t *testing.T) {
			simulate(t, oneGroup, func(s *sim) {
				zones := ec2.DefaultSubnets(call.Region)
				zoned := zonedProvider{s.clouds[fast].Provider, []string{zones[0].Zone, zones[1].Zone}, late}
				s.restartWith(func(o *fleet.Options) { o.Providers[fast] = zoned })
				must(s.clusters.UpdateGroup(s.ctx, call, child("one"), cluster.GroupChange{
					SubnetIDs: &[]string{zones[0].ID, zones[1].ID, zones[2].ID},
				}))
				s.settle()
				s.slurm.allocate("one-1")
				for range 3 { // each wake has the provider listed, which shows one more refusal
					s.settle()
				}
				s.slurm.register("one-1")
				s.settle()

				history := slices.DeleteFunc(s.history(), func(i *cluster.Instance) bool { return i.Hostname != "one-1" })
				i := history[0]
				spec, _ := zoned.Spec(i.ID)
				moved := i.Compute.SubnetID == zones[2].ID && spec.Placement.Zone == zones[2].Zone
				if len(history) != 1 || i.State != cluster.Running || !moved {
					s.fail("of %d instances, the first is %s with %+v, and was launched in %+v",
						len(history), i.State, i.Compute, spec.Placement)
				}
			})
		})
	}
}

func TestStateIsKeptIfNobodyCanSayWhetherItHasAccounting(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.deleteQueueAndGroups()
		s.stopServer()
		s.crash(s.services[slurm.ControllerHost])
		check(s.clusters.DeleteCluster(s.ctx, call, "lab"))
		s.awaitOperations()
		s.checkNothingIsLeft()
		if volumes := s.clouds[fast].Volumes(); !slices.Contains(volumes, cluster.StateVolumePrefix+s.clusterID) {
			s.fail("the volumes left are %q", volumes)
		}
	})
}

func TestAVolumeReaderDoesNotOutliveItsServer(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		reader := must(s.clusters.AddVolumeReader(s.ctx, s.snapshot().Cluster))
		s.settle()
		s.startServer()
		s.settle()
		if state := s.record(reader.ID).State; state != cluster.Terminated {
			s.fail("the reader is %s", state)
		}
	})
}

// unreachableSlurm waits for its agent to connect again, as a real one's commands do.
type unreachableSlurm struct {
	*fakeSlurm
	waits *int
	sim   *sim
}

func (f unreachableSlurm) Nodes(ctx context.Context) (map[string]slurm.Node, error) {
	f.sim.locked(func() { *f.waits++ })
	defer f.sim.locked(func() { *f.waits-- })
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAWaitEndsWithTheControllersInstance(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		old, waits := s.services[slurm.ControllerHost], 0
		s.restartWith(func(o *fleet.Options) {
			o.Scheduler = func(id string) fleet.Scheduler {
				if id == old.id {
					return unreachableSlurm{s.slurm, &waits, s}
				}
				return s.slurm
			}
		})
		if waits == 0 {
			s.fail("nothing waits for the controller")
		}
		s.crash(old)
		s.startFirstNode()
		if waits > 0 {
			s.fail("a command still waits for the dead controller")
		}
		s.wantHosts("controller login one-1")
	})
}

// unconfigurable is a Slurm that serves, and takes no configuration.
type unconfigurable struct{ *fakeSlurm }

func (unconfigurable) Apply(context.Context, slurm.Config, []byte) error { return syscall.ENOSPC }

func TestNodesEndUnderANewControllerThatAFullDiskKeepsFromBeingSetUp(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.startFirstNode()
		s.stopServer()
		s.remove(s.services[slurm.ControllerHost])
		s.slurm.nodes["one-1"] = slurm.Node{Power: slurm.PoweringDown}
		s.restartWith(func(o *fleet.Options) {
			o.Problems.Raise(problem.Problem{Code: control.CodeDiskFull})
			o.Scheduler = func(string) fleet.Scheduler { return unconfigurable{s.slurm} }
		})
		s.wantHosts("controller login")
	})
}

// releasedAgent is an agent from before an upgrade.
type releasedAgent struct{ fleet.Machine }

func (a releasedAgent) Do(ctx context.Context, request link.Request, output io.Writer) error {
	if request.Recovery != nil {
		return errors.New(link.TooOld)
	}
	return a.Machine.Do(ctx, request, output)
}

// reluctantSlurm takes no configuration before a certain time.
type reluctantSlurm struct {
	*fakeSlurm
	until      time.Time
	configured *bool
}

func (r reluctantSlurm) Apply(ctx context.Context, config slurm.Config, key []byte) error {
	if time.Now().Before(r.until) {
		return syscall.ECONNRESET
	}
	*r.configured = true
	return r.fakeSlurm.Apply(ctx, config, key)
}

// To configure Slurm is what keeps the changes that were made with scontrol.
func TestAnOutdatedControllerIsConfiguredBeforeItIsReplaced(t *testing.T) {
	for name, c := range map[string]struct {
		refusesFor time.Duration
		configured bool
	}{
		"if that works at last": {3 * time.Second, true},
		"unless it never works": {time.Hour, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneGroup, func(s *sim) {
				old, configured := s.services[slurm.ControllerHost], false
				s.sleep(time.Second)
				s.restartWith(func(o *fleet.Options) {
					usualSlurm, usualAgent := o.Scheduler, o.Machine
					reluctant := reluctantSlurm{s.slurm, time.Now().Add(c.refusesFor), &configured}
					o.Scheduler = func(id string) fleet.Scheduler {
						if id == old.id {
							return reluctant
						}
						return usualSlurm(id)
					}
					o.Machine = func(id string) fleet.Machine {
						if id == old.id {
							return releasedAgent{usualAgent(id)}
						}
						return usualAgent(id)
					}
				})
				s.sleep(2 * time.Minute)
				if reason := s.record(old.id).Reason; reason != cluster.ReplacementRequested || configured != c.configured {
					s.fail("the old controller ended with %q, and that it was configured is %t", reason, configured)
				}
				s.wantHosts("controller login")
			})
		})
	}
}

func TestANodeJoinsThoughSlurmctldForgotThatItHadRegistered(t *testing.T) {
	simulate(t, layout{fast, fast, ""}, func(s *sim) {
		job := s.submit(fakeJob{size: 1})
		s.until("the agent to register", func() bool { return s.nodes["one-1"] != nil && s.nodes["one-1"].registered })
		node := s.nodes["one-1"]
		node.heard, node.slurmdStartedAt = true, time.Now() // by a slurmctld that dies before it has saved
		s.sleep(time.Second)
		s.recovery.StartedAt = time.Now()

		s.until("the job to finish", job.finished)
		if waited := job.began.Sub(s.recovery.StartedAt); job.State != jobDone || waited > promptly {
			s.fail("the job began %s after slurmctld's start, and ended as %s", waited, job.State)
		}
	})
}

// crashSlurmctldBeforeASave has it forget the first node and its job. Its agent has yet to find out what is lost.
func (s *sim) crashSlurmctldBeforeASave() {
	s.slurm.jobs, s.slurm.nodes["one-1"] = nil, slurm.Node{Power: slurm.Off}
	s.recovery = link.RecoveryReport{StartedAt: time.Now(), Unchecked: true}
}

// crashingSlurm has slurmctld crash as the scaler reads it. The command waits, and slurmctld's successor answers.
type crashingSlurm struct {
	*fakeSlurm
	sim *sim
	// crashes has what the next read of "nodes" or "jobs" does first.
	crashes map[string]func()
}

func (c crashingSlurm) crashIfDue(read string) {
	c.sim.locked(func() {
		if crash := c.crashes[read]; crash != nil {
			delete(c.crashes, read)
			crash()
		}
	})
}

func (c crashingSlurm) Nodes(ctx context.Context) (map[string]slurm.Node, error) {
	c.crashIfDue("nodes")
	return c.fakeSlurm.Nodes(ctx)
}

func (c crashingSlurm) Jobs(ctx context.Context) ([]slurm.Job, error) {
	c.crashIfDue("jobs")
	return c.fakeSlurm.Jobs(ctx)
}

// The node's log is all that can say whether the job finished, and so whether it must run again.
func TestANodeOutlastsACrashOfSlurmctldInTheMiddleOfAPass(t *testing.T) {
	for _, read := range []string{"nodes", "jobs"} {
		t.Run("as it reads the "+read, func(t *testing.T) {
			simulate(t, oneGroup, func(s *sim) {
				crashing := crashingSlurm{s.slurm, s, map[string]func(){}}
				s.restartWith(func(o *fleet.Options) { o.Scheduler = func(string) fleet.Scheduler { return crashing } })
				s.startFirstNode()
				node := s.nodes["one-1"]

				if read == "jobs" { // This makes the planner ask for them.
					s.slurm.nodes["one-1"] = slurm.Node{Power: slurm.Off, Allocated: true}
				}
				crashing.crashes[read] = s.crashSlurmctldBeforeASave
				s.settle()
				if state := s.record(node.id).State; len(crashing.crashes) > 0 || state != cluster.Running {
					s.fail("with %d crashes to come, the instance is %s", len(crashing.crashes), state)
				}

				s.recovery.Unchecked = false
				s.settle()
				s.wantHosts("controller login")
			})
		})
	}
}

// cutOffAgent loses its connection when it is asked what slurmctld has forgotten.
type cutOffAgent struct {
	fleet.Machine
	cutsLeft *atomic.Int32
}

func (a cutOffAgent) Do(ctx context.Context, request link.Request, output io.Writer) error {
	if request.Recovery != nil && a.cutsLeft.Add(-1) >= 0 {
		return syscall.ECONNRESET
	}
	return a.Machine.Do(ctx, request, output)
}

func TestANodeOutlastsAQuestionAboutACrashThatIsCutOff(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		var cutsLeft atomic.Int32
		s.restartWith(func(o *fleet.Options) {
			usual := o.Machine
			o.Machine = func(id string) fleet.Machine { return cutOffAgent{usual(id), &cutsLeft} }
		})
		s.startFirstNode()
		node := s.nodes["one-1"]
		s.crashSlurmctldBeforeASave()
		s.settle()

		cutsLeft.Store(1)
		s.settle()
		if state := s.record(node.id).State; cutsLeft.Load() > 0 || state != cluster.Running {
			s.fail("with %d cuts to come, the instance is %s", cutsLeft.Load(), state)
		}
	})
}
