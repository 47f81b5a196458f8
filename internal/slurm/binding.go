package slurm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// CgroupV1Mirror is where Slurm finds a node's cgroups on a host with version 1.
const CgroupV1Mirror = "/run/muster/cgroup"

// stepdWrapper starts slurmstepd without the made-up topology, which PMIx would pass on to MPI's ranks.
const stepdWrapper = "/run/muster/slurmstepd"

// BindTo has a node's slurmd bind tasks to the CPUs that the node has, in their order. The file must be written first.
//
// slurmd takes a CPU's number to be below the count of CPUs, and binds to CPU 0 on a node that has only CPU 5
// (xcpuinfo_hwloc_topo_get, in 24.11). So it is told of a machine in which each of the node's CPUs is a core,
// with enough made-up sibling threads to raise the count. slurm.conf gives a core one thread, so those are never used.
func BindTo(slurmd link.Daemon, cpus []int, stepdPath string) (link.Daemon, []link.File) {
	highest := slices.Max(cpus)
	if highest < len(cpus) {
		return slurmd, nil
	}
	threads := highest/len(cpus) + 1
	madeUp := threads * len(cpus) // slurmd passes over numbers from here up
	var numbers []string
	for _, cpu := range cpus {
		numbers = append(numbers, strconv.Itoa(cpu))
		for range threads - 1 {
			numbers, madeUp = append(numbers, strconv.Itoa(madeUp)), madeUp+1
		}
	}
	const variable = "HWLOC_SYNTHETIC"
	slurmd.Env = append(slurmd.Env, fmt.Sprintf("%s=pack:1 core:%d pu:%d(indexes=%s)", variable, len(cpus), threads, strings.Join(numbers, ",")))
	slurmd.Args = append(slurmd.Args, "-d", stepdWrapper)
	script := fmt.Sprintf("#!/bin/sh\nunset %s\nexec %s \"$@\"\n", variable, shellWord(stepdPath))
	return slurmd, []link.File{{Path: stepdWrapper, Mode: 0o755, Content: []byte(script)}}
}
