package cluster

import "cmp"

// NodeCapacity returns the memory and GPUs that Slurm has to give to jobs on one of the group's nodes.
func (g *Group) NodeCapacity() (memoryMiB, gpus int) {
	return g.slurmGroup(cmp.Or(g.Applied, &g.Spec)).Capacity()
}
