package main

import "github.com/muster-hpc/muster/test/rig"

// measureJobBesideUnkillableNode times cold jobs in two clusters in turn. In one of
// them the node that Slurm would choose first has an instance that will not end.
func (b *bench) measureJobBesideUnkillableNode() {
	m := rig.Start(b, "")
	create := func(name string) *rig.Cluster {
		c := m.CreateCluster(name, rig.IdleFor(1))
		c.CreateQueue("warm", nil, c.CreateGroup("warm", 1, 1))
		c.CreateQueue("cold", nil, c.CreateGroup("cold", 0, 2))
		return c
	}
	hindered, sound := create("hindered"), create("sound")

	job := hindered.Hold("-p cold")
	hindered.MakeUnkillable("cold-1")
	hindered.Release(job)
	hindered.UntilTerminating("cold-1")

	timeOne := func(c *rig.Cluster, node string, offset float64) float64 {
		c.UntilSh("sinfo -h -N -n warm-1,"+node+" -o %t | sort | xargs", "idle idle~")
		return timeJob(c, "-p cold", offset).seconds()
	}
	var beside, without times
	for i := range *samples {
		offset := phase(i, *samples)
		beside = append(beside, timeOne(hindered, "cold-2", offset))
		without = append(without, timeOne(sound, "cold-1", offset))
	}
	hindered.UntilTerminating("cold-1") // it has been so throughout
	b.atMost("`sbatch` to first line, from zero, beside a node that cannot be killed", beside, "Without it", without, 1.15)
}
