package simulation

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Each test here has one thing go wrong. It sets Slurm's state by hand, and lets only the server run.

var oneGroup = layout{fast, fast, ""}

// settle gives the server the time to act on a change, which is less than the shortest hold on a group's launches.
func (s *sim) settle() {
	s.wake(s.clusterID)
	s.sleep(4 * time.Second)
}

// outwaitRetries gives the server the time to try again whatever has failed, or to give it up.
func (s *sim) outwaitRetries() {
	s.wake(s.clusterID)
	s.sleep(longestBackoff)
}

func (s *sim) restartWith(configure func(*fleet.Options)) {
	s.configure = configure
	s.startServer()
	s.settle()
}

func (s *sim) startFirstNode() {
	s.slurm.allocate("one-1")
	s.settle()
	s.slurm.register("one-1")
	s.settle()
}

func (s *sim) wantHosts(want string) {
	s.t.Helper()
	var hosts []string
	for _, instance := range s.instances() {
		hosts = append(hosts, instance.Hostname)
	}
	slices.Sort(hosts)
	if strings.Join(hosts, " ") != want {
		s.fail("the provider has %q, want %q", hosts, want)
	}
}

func TestNothingEndsWhileSlurmOrTheProviderCannotBeRead(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.startFirstNode()
		s.slurm.nodes["one-1"] = slurm.Node{Power: slurm.PoweringDown}

		s.faults.slurmErr = true
		s.settle()
		if !s.hasLogged(errDown.Error()) {
			s.fail("Slurm's failure went unreported")
		}
		s.wantHosts("controller login one-1")

		s.setProviderFaults(memory.Faults{List: errDown})
		s.settle()
		s.faults.slurmErr = false
		s.settle()
		s.wantHosts("controller login one-1")

		s.setProviderFaults(memory.Faults{})
		s.outwaitRetries()
		s.wantHosts("controller login")
	})
}

func TestLaunchWhoseReplyIsLostServesItsJob(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.setProviderFaults(memory.Faults{AfterLaunch: errDown})
		s.startFirstNode()
		s.wantHosts("controller login one-1")
		if history := s.history(); len(history) != 3 || history[2].State != cluster.Running {
			s.fail("want one launch, of a node that runs; the last of %d instances is %+v", len(history), history[len(history)-1])
		}
	})
}

func TestLaunchThatFailsPausesItsGroup(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.setProviderFaults(memory.Faults{Launch: errDown})
		s.slurm.allocate("one-1")
		s.settle()
		s.wantHosts("controller login")
		if history := s.history(); len(history) != 3 || history[2].Reason != cluster.LaunchError {
			s.fail("want one failed launch and then a pause; the last of %d instances is %+v", len(history), history[len(history)-1])
		}
		for name, node := range s.slurm.nodes {
			if !node.HeldByMuster() || node.Allocated || !strings.Contains(node.Reason, errDown.Error()) {
				s.fail("%s is not held with the cause", name)
			}
		}
	})
}

func TestInstanceStoredBeforeACrashIsLaunchedOnce(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.stopServer()
		s.slurm.allocate("one-2")
		c := s.snapshot().Cluster
		stored := c.NewInstance(link.Compute, "one-2", time.Now())
		stored.Compute = s.group("one").Compute()
		check(s.clusters.AddInstances(s.ctx, []*cluster.Instance{stored}))
		err := s.clusters.AddInstances(s.ctx, []*cluster.Instance{c.NewInstance(link.Compute, "one-2", time.Now())})
		if err == nil {
			s.fail("the store took a second instance for one node")
		}

		s.startServer()
		s.settle()
		s.wantHosts("controller login one-2")
		if spec, ok := s.clouds[fast].Spec(stored.ID); !ok || spec.Limits != (provider.Resources{CPUs: 2, MemoryMiB: 4096}) {
			s.fail("the stored instance was launched as %+v", spec)
		}
	})
}

func TestOrphanIsEndedThoughTerminationFailsAtFirst(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		orphan := provider.Spec{ID: "i-orphan", ClusterID: s.clusterID, Hostname: "one-3", Image: "ami-1", Command: []string{"x"}}
		must(s.clouds[fast].Provider.Launch(s.ctx, orphan))
		s.setProviderFaults(memory.Faults{Terminate: errDown})
		s.startFirstNode()
		s.wantHosts("controller login one-1 one-3")

		s.setProviderFaults(memory.Faults{})
		s.outwaitRetries()
		s.wantHosts("controller login one-1")
	})
}

func TestOrphansOfAnUnknownClusterAreEnded(t *testing.T) {
	for _, name := range []string{fast, slow} {
		simulate(t, layout{name, fast, ""}, func(s *sim) {
			cloud := s.clouds[name].Provider
			s.sleep(time.Second) // so that these calls are not throttled
			check(cloud.EnsureNetwork(s.ctx, provider.Network{ClusterID: "forgotten", Size: 1, Hosts: []string{"old"}}))
			must(cloud.Launch(s.ctx, provider.Spec{
				ID: "i-orphan", ClusterID: "forgotten", Hostname: "old", Command: []string{"x"}, Mounts: []provider.Mount{{Volume: "home"}},
			}))
			s.update("one", 1, 1, 1)
			s.until("the network to go", func() bool {
				_, there := cloud.Network("forgotten")
				return !there
			})
			s.stepFor(promptly)
			if unrest := s.unrest(); unrest != "" || len(s.history()) != 3 || !slices.Contains(cloud.Volumes(), "home") {
				s.fail("want only the orphan gone: %s; %d launches; volumes %q", unrest, len(s.history()), cloud.Volumes())
			}
		})
	}
}

func TestRejectedUpdateNeverReachesSlurm(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.slurm.reject = &slurm.Rejection{Complaints: []string{"bad value"}}
		s.updateCluster()
		s.settle()
		c := s.snapshot().Cluster
		applied := len(c.Spec.Settings)+len(s.slurm.config.Settings) > 0
		if c.Status != cluster.UpdateFailed || applied || c.Errors[0].Code != "InvalidSlurmConfiguration" {
			s.fail("the cluster is %+v, and Slurm has %v", c, s.slurm.config.Settings)
		}
	})
}

func TestClusterWithADeadSlurmCanBeDeleted(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.startFirstNode()
		s.faults.slurmErr = true
		s.slurm.jobs = nil // they died with it
		s.deleteAll()
		if volumes := s.clouds[fast].Volumes(); !slices.Equal(volumes, []string{cluster.HomeVolumePrefix + s.clusterID}) {
			s.fail("want only the home left of the volumes %q", volumes)
		}
	})
}

func TestClusterWhoseControllerCannotLaunchCanBeDeleted(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.remove(s.services[slurm.ControllerHost])
		s.setProviderFaults(memory.Faults{Launch: errDown})
		s.startServer()
		s.deleteAll()
	})
}

// writingAgent hands the files that it is given to a function.
type writingAgent struct {
	idleAgent
	write func([]link.File) error
}

func (a writingAgent) Write(_ context.Context, files ...link.File) error { return a.write(files) }

func TestBrokenLoginInstanceHoldsUpNeitherJobsNorOperations(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.restartWith(func(o *fleet.Options) {
			o.Machine = func(string) fleet.Machine { return writingAgent{write: func([]link.File) error { return errDown }} }
		})
		s.remove(s.services[loginHost])
		s.startFirstNode()
		s.outwaitRetries()
		s.wantHosts("controller login one-1")
		if !s.hasLogged(errDown.Error()) {
			s.fail("the failure went unreported")
		}

		s.updateCluster()
		s.settle()
		if status := s.snapshot().Cluster.Status; status != cluster.Active {
			s.fail("an update left the cluster %s", status)
		}
	})
}

func TestSilentNodeIsReplaced(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.startFirstNode()
		s.nodes["one-1"].dead = true // and the provider does not know
		s.slurm.nodes["one-1"] = slurm.Node{Power: slurm.On, Down: true, Silent: true, Reason: "Not responding"}
		s.settle()
		s.wantHosts("controller login")
	})
}

// The provider goes on listing such an instance, as one does that has lost touch with its machine.
func TestServiceInstanceIsReplacedOnceItsNoticeRunsOut(t *testing.T) {
	for _, host := range []string{loginHost, slurm.ControllerHost} {
		simulate(t, oneGroup, func(s *sim) {
			old := s.services[host]
			s.interrupt(old, time.Hour)
			s.settle()
			if s.idOf(host) != old.id {
				s.fail("the %s was replaced before its time", host)
			}
			s.interrupt(old, 0)
			s.settle()
			if i := s.record(old.id); i.Reason != cluster.ExternallyTerminated || s.idOf(host) == old.id {
				s.fail("the old %s is %s for the reason %q", host, i.State, i.Reason)
			}
		})
	}
}

func TestWhatStartsDuringAHeldUpRotationGetsBothKeys(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		written := map[string][]link.File{} // by instance id
		s.restartWith(func(o *fleet.Options) {
			o.Machine = func(id string) fleet.Machine {
				return writingAgent{write: func(files []link.File) error {
					s.locked(func() { written[id] = append(written[id], files...) })
					return nil
				}}
			}
		})
		must(s.clusters.RotateSecret(s.ctx, call.Region, s.snapshot().Cluster.KeyARN, ""))
		check(s.clusters.RecordRotationProblem(s.ctx, s.clusterID, errDown))
		s.crash(s.services[loginHost])
		s.crash(s.services[slurm.ControllerHost])
		s.settle()
		s.startFirstNode()

		keys := s.snapshot()
		ring := slurm.JoiningKeyring(keys.Key, keys.NextKey)
		for _, host := range []string{loginHost, slurm.ControllerHost} {
			if !slices.ContainsFunc(written[s.idOf(host)], func(file link.File) bool { return reflect.DeepEqual(file, ring) }) {
				s.fail("the new %s was not given both keys", host)
			}
		}
		node := must(s.clusters.Register(s.ctx, call.Region, s.idOf("one-1"), "lab", "boot"))
		if len(node.NextKey) == 0 || !slices.Equal(node.NextKey, keys.NextKey) {
			s.fail("a node was not given the next key")
		}
	})
}

// slowTrials is a Slurm that takes its time over each trial of a configuration.
type slowTrials struct{ *fakeSlurm }

const trialTime = 20 * time.Second

func (f slowTrials) Try(ctx context.Context, _, _ slurm.Config, _ []byte) error {
	select {
	case <-ctx.Done():
	case <-time.After(trialTime):
	}
	return ctx.Err()
}

func TestJobsLeaveADoomedNodeWithoutWaitingForSlowWork(t *testing.T) {
	for name, doom := range map[string]func(*sim){
		"death":  func(s *sim) { s.crash(s.nodes["one-1"]) },
		"notice": func(s *sim) { s.interrupt(s.nodes["one-1"], 30*time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneGroup, func(s *sim) {
				s.restartWith(func(o *fleet.Options) { o.Scheduler = func(string) fleet.Scheduler { return slowTrials{s.slurm} } })
				s.startFirstNode()
				job := s.slurm.jobs[0]
				job.State = slurm.JobRunning
				doom(s)
				s.updateCluster()
				s.settle()
				if job.restarts != 1 {
					s.fail("the job is still %s", job.State)
				}
				s.sleep(trialTime)
				if len(s.slurm.config.Settings) == 0 {
					s.fail("the update is starved")
				}
			})
		})
	}
}

func TestScalingGoesOnBetweenTheTriesOfAnOperation(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.slurm.reject = errDown
		s.updateCluster()
		s.startFirstNode()
		s.wantHosts("controller login one-1")
		s.slurm.reject = nil
		s.settle()
		if s.snapshot().Cluster.Status == cluster.Updating {
			s.fail("the update is starved")
		}
	})
}

func TestRetryOfAShortageLeavesOneRecordAtMost(t *testing.T) {
	const nodes = 12
	for name, c := range map[string]struct {
		begin, end          func(*sim)
		firstTry, secondTry int
	}{
		"known to Muster": {
			begin: func(s *sim) {
				check(s.clusters.AddShortage(s.ctx, s.group("one"), cluster.InjectedShortage{Until: time.Now().Add(time.Hour)}))
			},
			end: func(s *sim) { must(s.clusters.LiftShortages(s.ctx, s.group("one"), cluster.InjectedShortage{})) },
		},
		"found by the provider": {
			begin:    func(s *sim) { s.setProviderFaults(memory.Faults{Launch: provider.ErrNoCapacity}) },
			end:      func(s *sim) { s.setProviderFaults(memory.Faults{}) },
			firstTry: nodes, secondTry: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneGroup, func(s *sim) {
				s.update("one", 0, nodes, 1)
				s.awaitOperations()
				try := func() (records int) {
					s.outwaitRetries()
					before := len(s.history())
					for name := range s.slurm.nodes {
						s.slurm.nodes[name] = slurm.Node{PowerUpAsked: true}
					}
					s.settle()
					return len(s.history()) - before
				}
				c.begin(s)
				first := try()
				second := try()
				if first != c.firstTry || second != c.secondTry {
					s.fail("the tries left %d and %d records, want %d and %d", first, second, c.firstTry, c.secondTry)
				}
				c.end(s)
				last := try()
				if last != nodes || len(s.instances()) != nodes+2 {
					s.fail("%d instances run once there is room", len(s.instances()))
				}
			})
		})
	}
}

func TestPruningKeepsTheLiveAndTheLastToEnd(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		var ended []*cluster.Instance
		for _, hoursAgo := range []time.Duration{1, 4, 2, 3} {
			i := s.snapshot().Cluster.NewInstance(link.Login, loginHost, time.Now())
			i.State, i.EndedAt = cluster.Terminated, time.Now().Add(-hoursAgo*time.Hour)
			ended = append(ended, i)
		}
		check(s.clusters.AddInstances(s.ctx, ended))
		check(s.clusters.PruneInstances(s.ctx, s.clusterID, 2))
		var got []string
		for _, i := range s.history() {
			got = append(got, i.ID)
		}
		if want := []string{s.idOf(slurm.ControllerHost), s.idOf(loginHost), ended[0].ID, ended[2].ID}; !slices.Equal(got, want) {
			s.fail("kept %q, want %q", got, want)
		}
	})
}
