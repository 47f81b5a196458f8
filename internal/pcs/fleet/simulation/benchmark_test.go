package simulation

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/control"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/pcs/scaler"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

// `make bench BENCH=growth` runs these benchmarks by name.

// bench is a cluster whose loops are turned by hand, so that their work can be timed. Its Slurm and its provider take no time.
type bench struct {
	*lab
	b        *testing.B
	options  fleet.Options
	slurm    *fakeSlurm
	provider *memory.Provider

	instances *instances.Loop
	control   *control.Loop
}

// newBench has a cluster with the group "grp", and no node up.
func newBench(b *testing.B, nodes int) *bench {
	l := newLab(b, b.TempDir(), "LARGE", []string{fast}, func(string) {})
	h := &bench{lab: l, b: b, options: l.fleetOptions(), slurm: newFakeSlurm(&directWire{}), provider: memory.New(memory.Options{})}
	h.restart()
	h.settle()
	must(l.clusters.CreateGroup(l.ctx, call, newGroup("grp", nodes)))
	h.settle()
	return h
}

// newBusyBench has a full cluster, in which jobs run on every node.
func newBusyBench(b *testing.B, nodes, jobs int) *bench {
	h := newBench(b, nodes)
	for _, power := range []slurm.Power{slurm.PoweringUp, slurm.On} {
		h.setEveryNode(power)
		h.settle()
	}
	for i := range jobs {
		job := slurm.Job{ID: i + 1, Ref: slurm.JobRef(strconv.Itoa(i + 1)), State: slurm.JobRunning}
		h.slurm.jobs = append(h.slurm.jobs, &fakeJob{Job: job, nodes: []string{slurm.NodeName("grp", i%nodes+1)}})
	}
	return h
}

func noWake() {}

// restart forgets all that a new server would not know.
func (h *bench) restart() {
	o := h.options
	h.instances = instances.New(instances.Options{
		ClusterID: h.clusterID, Clusters: h.clusters, Providers: instances.Providers{fast: h.provider}, Log: o.Log,
		Specs: instances.SpecOptions{AgentCommand: o.AgentCommand, SharedMounts: o.SharedMounts}, Wake: noWake, WakeOthers: noWake,
	})
	h.control = control.New(control.Options{
		ClusterID: h.clusterID, Clusters: h.clusters, Instances: h.instances, ConfigLock: loop.NewConfigLock(), Log: o.Log,
		Slurm: func(string) control.Slurm { return h.slurm }, Machine: o.Machine, Wake: noWake, WakeInstances: noWake, WakeScaler: noWake,
	})
}

// scale makes a pass of a new scaler. That reads the jobs too, which one at rest need not.
func (h *bench) scale(clusters *cluster.Service) {
	must(scaler.New(scaler.Options{
		ClusterID: h.clusterID, Clusters: clusters, Instances: h.instances, Control: h.control, ConfigLock: loop.NewConfigLock(),
		Slurm: func(string) scaler.Slurm { return h.slurm }, Machine: h.options.Machine, Log: h.options.Log,
		Wake: noWake, WakeInstances: noWake, WakeControl: noWake,
	}).Pass(h.ctx))
}

// callProvider makes the pass that starts the calls, and the one that takes their results.
func (h *bench) callProvider() {
	must(h.instances.Pass(h.ctx))
	h.instances.Wait()
	must(h.instances.Pass(h.ctx))
	h.instances.Wait()
}

// wholePass is all the work that one wake causes: the provider is listed, and every loop
// makes its passes. The scaler reads the store through the given service.
func (h *bench) wholePass(clusters *cluster.Service) {
	h.instances.Refresh()
	h.callProvider()
	must(h.control.Pass(h.ctx))
	h.scale(clusters)
}

// settle makes more passes than any change needs.
func (h *bench) settle() {
	for range 10 {
		h.wholePass(h.clusters)
	}
}

func (h *bench) setEveryNode(power slurm.Power) {
	for name := range h.slurm.nodes {
		h.slurm.nodes[name] = slurm.Node{Power: power, Allocated: true}
	}
}

func (h *bench) wantLive(state cluster.InstanceState, nodes int) {
	live := must(h.clusters.LiveInstances(h.ctx, h.clusterID))
	live = slices.DeleteFunc(live, func(i *cluster.Instance) bool { return i.Role != link.Compute || i.State != state })
	if len(live) != nodes {
		h.b.Fatalf("%d nodes are %s, want %d", len(live), state, nodes)
	}
}

// BenchmarkPass is one pass of all the loops over a full and busy cluster, and over a tenth of it, so that growth
// that is not linear shows. A first pass has to decode every instance, as does one after they have all changed.
func BenchmarkPass(b *testing.B) {
	nodes, jobs := cluster.Size("LARGE").Limits()
	benches := []*bench{newBusyBench(b, nodes/10, jobs/10), newBusyBench(b, nodes, jobs)}
	for range 3 { // the sizes take turns, as a shared host's speed drifts
		for _, h := range benches {
			size, db := len(h.slurm.nodes), h.openStore()
			b.Run(fmt.Sprint("steady/nodes=", size), func(b *testing.B) {
				for b.Loop() {
					h.wholePass(h.clusters)
				}
			})
			b.Run(fmt.Sprint("first/nodes=", size), func(b *testing.B) {
				for b.Loop() {
					h.wholePass(h.clustersIn(db, func(string) {}))
				}
			})
			h.wantLive(cluster.Running, size)
			check(db.Close())
		}
	}
}

// BenchmarkLaunch is the passes that launch every node, under a limit on capacity that each is checked against.
func BenchmarkLaunch(b *testing.B) {
	most, jobs := cluster.Size("LARGE").Limits()
	for _, divisor := range slices.Repeat([]int{10, 1}, 3) {
		nodes := most / divisor
		b.Run(fmt.Sprintf("nodes=%d/jobs=%d", nodes, jobs/divisor), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				h := newBench(b, nodes)
				check(h.clusters.AddShortage(h.ctx, h.group("grp"), cluster.InjectedShortage{Room: nodes, Until: time.Now().Add(time.Hour)}))
				runtime.GC()
				b.StartTimer()
				h.setEveryNode(slurm.PoweringUp)
				h.scale(h.clusters)
				h.callProvider()
				b.StopTimer()
				h.wantLive(cluster.Booting, nodes)
				b.StartTimer()
			}
		})
	}
}

// BenchmarkHistory has a cluster of 100 busy nodes, with all the ended instances that it may keep and with a tenth of them.
func BenchmarkHistory(b *testing.B) {
	for _, count := range []int{cluster.KeptInstances / 10, cluster.KeptInstances} {
		h := newBusyBench(b, 100, 800)
		c, group, ended := h.snapshot().Cluster, h.group("grp"), make([]*cluster.Instance, count)
		for n := range ended {
			ended[n] = c.NewInstance(link.Compute, slurm.NodeName("grp", n%100+1), time.Now().Add(-time.Hour))
			ended[n].Compute, ended[n].State, ended[n].EndedAt = group.Compute(), cluster.Terminated, time.Now()
		}
		check(h.clusters.AddInstances(h.ctx, ended))
		b.Run(fmt.Sprint("pass/ended=", count), func(b *testing.B) {
			for b.Loop() {
				h.wholePass(h.clusters)
			}
		})

		// start is what a new server does with its state, up to the end of the scaler's first pass.
		start := func() {
			db := h.openStore()
			h.clusters = h.clustersIn(db, func(string) {})
			must(history.Open(h.ctx, history.Options{DB: db, Clusters: h.clusters, Wake: func(string) {}, Log: h.options.Log}))
			h.restart()
			h.wholePass(h.clusters)
			if _, isUp := h.control.Controller(); !isUp {
				b.Fatal("the scaler was not given the controller")
			}
			check(db.Close())
		}
		start() // the usage history takes in the ended instances, as the last server's would have
		b.Run(fmt.Sprint("start/ended=", count), func(b *testing.B) {
			for b.Loop() {
				start()
			}
		})
	}
}
