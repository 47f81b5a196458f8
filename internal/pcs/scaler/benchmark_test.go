package scaler

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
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
			name: "all lost", node: slurm.Node{Power: slurm.On, Allocated: true},
			instance: Instance{State: cluster.Running, Dead: "crashed"},
			job:      slurm.Job{State: slurm.JobCompleting, Failed: true, Requeues: true},
			done:     func(p Plan, nodes, jobs int) bool { return len(p.Lost) == nodes && len(p.RunAgain) == jobs },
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
					Now: epoch, Groups: []Group{group}, Nodes: map[string]slurm.Node{}, Instances: map[string]Instance{},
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
