package fleet

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// atBothSizes runs a benchmark for the largest cluster and for a tenth of it, so that growth that is not linear shows.
func atBothSizes(b *testing.B, run func(b *testing.B, nodes, jobs int)) {
	nodes, jobs := cluster.Size("LARGE").Limits()
	for _, divisor := range []int{10, 1} {
		b.Run(fmt.Sprintf("nodes=%d/jobs=%d", nodes/divisor, jobs/divisor), func(b *testing.B) { run(b, nodes/divisor, jobs/divisor) })
	}
}

// spreadJobs deals jobs out to the nodes of "grp" in turn.
func spreadJobs(nodes, count int, like slurm.Job) []slurm.Job {
	jobs := make([]slurm.Job, count)
	for i := range jobs {
		jobs[i] = like
		jobs[i].ID, jobs[i].Ref, jobs[i].Nodes = i+1, slurm.JobRef(strconv.Itoa(i+1)), slurm.NodeName("grp", i%nodes+1)
	}
	return jobs
}

// BenchmarkMakePlan has the worlds in which every node, and every job, needs something done.
func BenchmarkMakePlan(b *testing.B) {
	drained := slurm.Node{Power: slurm.On, Drained: true, Reason: slurm.Reason("going")}
	busy := drained
	busy.Allocated = true
	for _, c := range []struct {
		name     string
		group    Group
		node     slurm.Node
		instance Instance
		job      slurm.Job
		// done reports whether the plan is the work that was meant to be measured.
		done func(plan Plan, nodes, jobs int) bool
	}{
		{
			name: "all lost", node: slurm.Node{Power: slurm.On, Allocated: true}, instance: Instance{State: cluster.Running, Dead: "crashed"},
			job:  slurm.Job{State: slurm.JobCompleting, Failed: true, Requeues: true},
			done: func(p Plan, nodes, jobs int) bool { return len(p.Lost) == nodes && len(p.RunAgain) == jobs },
		},
		{
			name: "all turned away", group: Group{Shortage: "no room"}, node: slurm.Node{Power: slurm.PoweringUp, Allocated: true},
			job: slurm.Job{State: slurm.JobConfiguring},
			done: func(p Plan, nodes, jobs int) bool {
				return len(p.Reset[slurm.Reason("no room")]) == nodes && len(p.SendBack) == jobs
			},
		},
		{
			name: "all interrupted", node: busy, instance: Instance{State: cluster.Running, InterruptAt: epoch.Add(clearingUp)},
			job:  slurm.Job{State: slurm.JobRunning, Requeues: true},
			done: func(p Plan, _, jobs int) bool { return len(p.Requeue) == jobs },
		},
		{
			name: "all outdated", group: Group{OnTrial: true}, node: drained, instance: Instance{State: cluster.Running, Outdated: true},
			done: func(p Plan, _, _ int) bool { return len(p.PowerDown) == 1 },
		},
	} {
		b.Run(c.name, func(b *testing.B) {
			atBothSizes(b, func(b *testing.B, nodes, jobs int) {
				group := c.group
				group.Name, group.Min, group.Max, group.Nodes = "grp", nodes, nodes, nodes
				world := World{
					Now: epoch, Observed: true, Groups: []Group{group}, Nodes: map[string]slurm.Node{}, Instances: map[string]Instance{},
					Jobs: spreadJobs(nodes, jobs, c.job), JobsKnown: true,
				}
				for index := 1; index <= nodes; index++ {
					name := slurm.NodeName("grp", index)
					if world.Nodes[name] = c.node; c.instance.State != "" {
						world.Instances[name] = c.instance
					}
				}
				for b.Loop() {
					if !c.done(MakePlan(world), nodes, jobs) {
						b.Fatal("the plan leaves work undone")
					}
				}
			})
		})
	}
}

func (b *bench) passWithEveryNode(power slurm.Power) {
	for name := range b.slurm.nodes {
		b.slurm.nodes[name] = slurm.Node{Power: power, Allocated: true}
	}
	must(b.pass(b.t.Context()))
}

func (b *bench) wantLive(state cluster.InstanceState, nodes int) {
	live := must(b.Clusters.LiveInstances(b.t.Context(), b.clusterID))
	if live = slices.DeleteFunc(live, func(i *cluster.Instance) bool { return i.Role != link.Compute || i.State != state }); len(live) != nodes {
		b.t.Fatalf("%d nodes are %s, want %d", len(live), state, nodes)
	}
}

// newBusyBench has a full cluster, in which jobs run on every node.
func newBusyBench(b *testing.B, nodes, jobs int) *bench {
	lab := newBenchOfSize(b, "LARGE", nodes)
	lab.passWithEveryNode(slurm.PoweringUp)
	lab.passWithEveryNode(slurm.On)
	for _, job := range spreadJobs(nodes, jobs, slurm.Job{State: slurm.JobRunning}) {
		lab.slurm.jobs = append(lab.slurm.jobs, &fakeJob{Job: job, nodes: []string{job.Nodes}})
	}
	lab.wholePass()
	return lab
}

// wholePass reads the jobs too, which a pass at rest need not.
func (b *bench) wholePass() {
	b.jobsHaveNoNotes = false
	must(b.pass(b.t.Context()))
}

func (b *bench) openStore() *store.DB {
	return must(store.Open(b.t.Context(), filepath.Join(b.dir, "state.db")))
}

// BenchmarkPass is one pass over a full and busy cluster, from reading the store to reading the jobs.
// A first pass has to decode every instance, as does one after they have all changed.
func BenchmarkPass(b *testing.B) {
	nodes, jobs := cluster.Size("LARGE").Limits()
	labs := []*bench{newBusyBench(b, nodes/10, jobs/10), newBusyBench(b, nodes, jobs)}
	for range 3 { // the sizes take turns, as a shared host's speed drifts
		for _, lab := range labs {
			size, db := len(lab.slurm.nodes), lab.openStore()
			b.Run(fmt.Sprint("steady/nodes=", size), func(b *testing.B) {
				for b.Loop() {
					lab.wholePass()
				}
			})
			clusters := lab.Clusters
			b.Run(fmt.Sprint("first/nodes=", size), func(b *testing.B) {
				for b.Loop() {
					lab.Clusters = clustersIn(db, func(string) {})
					lab.wholePass()
				}
			})
			lab.Clusters = clusters
			lab.wantLive(cluster.Running, size)
			must(0, db.Close())
		}
	}
}

// BenchmarkLaunch is the pass that launches every node, under a limit on capacity that each is checked against.
func BenchmarkLaunch(b *testing.B) {
	launch := func(b *testing.B, nodes, _ int) {
		for b.Loop() {
			b.StopTimer()
			lab := newBenchOfSize(b, "LARGE", nodes)
			must(0, lab.Clusters.AddShortage(b.Context(), lab.groupNamed("grp"), cluster.Shortage{Room: nodes, Until: time.Now().Add(time.Hour)}))
			runtime.GC()
			b.StartTimer()
			lab.passWithEveryNode(slurm.PoweringUp)
			b.StopTimer()
			lab.wantLive(cluster.Booting, nodes)
			b.StartTimer()
		}
	}
	for range 3 {
		atBothSizes(b, launch)
	}
}

// BenchmarkHistory has a cluster of 100 busy nodes, with all the ended instances that it may keep and with a tenth of them.
func BenchmarkHistory(b *testing.B) {
	for _, count := range []int{cluster.KeptInstances / 10, cluster.KeptInstances} {
		lab, ended := newBusyBench(b, 100, 800), make([]*cluster.Instance, count)
		for n := range ended {
			ended[n] = lab.Cluster.NewInstance(link.Compute, slurm.NodeName("grp", n%100+1), epoch)
			ended[n].Compute, ended[n].State, ended[n].EndedAt = lab.groupNamed("grp").Compute(), cluster.Terminated, epoch.Add(time.Hour)
		}
		must(0, lab.Clusters.AddInstances(b.Context(), ended))
		b.Run(fmt.Sprint("pass/ended=", count), func(b *testing.B) {
			for b.Loop() {
				lab.wholePass()
			}
		})
		// start is what a new server does with its state, up to the end of the cluster's first pass.
		start := func() {
			db := lab.openStore()
			lab.Clusters = clustersIn(db, func(string) {})
			must(history.Open(b.Context(), history.Options{DB: db, Clusters: lab.Clusters, Wake: func(string) {}, Log: lab.Log}))
			must(0, NewManager(lab.Options).adopt(b.Context()))
			lab.restart()
			lab.wholePass()
			must(0, db.Close())
		}
		start() // the ledger takes in the history, as the last server's would have
		b.Run(fmt.Sprint("start/ended=", count), func(b *testing.B) {
			for b.Loop() {
				start()
			}
		})
	}
}
