package slurm

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// CgroupV1Mirror is where Slurm finds a node's cgroups on a host with version 1.
const CgroupV1Mirror = "/run/muster/cgroup"

const topologyPath = "/run/muster/slurmd/topology.xml"

// BindTo has a node's slurmd bind tasks to the CPUs that the node has, in their order. The file must be written first.
//
// slurmd takes a CPU's number to be below the count of CPUs, and so binds to CPU 0 on a node that has only CPU 5
// (xcpuinfo_hwloc_topo_get, in 24.11). It is therefore told of a machine in which each of the node's CPUs is a core,
// with enough made-up sibling threads to raise the count. slurm.conf gives a core one thread, so those are never used.
//
// slurmstepd inherits slurmd's environment, and its PMIx would hand that machine on to MPI's ranks. So the
// variable finds the file through slurmd's standard input, which slurmstepd does not share, and hwloc there looks for itself.
func BindTo(slurmd link.Daemon, cpus []int) (link.Daemon, link.File) {
	slurmd.Input = path.Dir(topologyPath)
	slurmd.Env = append(slurmd.Env, "HWLOC_XMLFILE=/proc/self/fd/0/"+path.Base(topologyPath))
	return slurmd, link.File{Path: topologyPath, Mode: 0o644, Content: []byte(topologyXML(madeUpCores(cpus)))}
}

// madeUpCores returns the threads of each core. The first is real.
func madeUpCores(cpus []int) (cores [][]int) {
	threads := slices.Max(cpus)/len(cpus) + 1
	madeUp := threads * len(cpus) // slurmd passes over numbers from here up.
	for _, cpu := range cpus {
		core := []int{cpu}
		for range threads - 1 {
			core, madeUp = append(core, madeUp), madeUp+1
		}
		cores = append(cores, core)
	}
	return cores
}

// topologyXML describes one socket in hwloc's format, version 2.
func topologyXML(cores [][]int) string {
	object := func(kind string, index int, cpus []int, children string) string {
		const form = `<object type="%s" os_index="%d" cpuset="%s" complete_cpuset="%[3]s" nodeset="0x1" complete_nodeset="0x1">%s</object>` + "\n"
		return fmt.Sprintf(form, kind, index, hwlocBitmap(cpus), children)
	}
	var socket string
	for index, core := range cores {
		var threads string
		for _, cpu := range core {
			threads += object("PU", cpu, []int{cpu}, "")
		}
		socket += object("Core", index, core, threads)
	}
	all := slices.Concat(cores...)
	machine := object("Machine", 0, all, object("NUMANode", 0, all, "")+object("Package", 0, all, socket))
	return `<?xml version="1.0" encoding="UTF-8"?>` + "\n" + `<topology version="2.0">` + "\n" + machine + "</topology>\n"
}

// hwlocBitmap writes words of 32 bits, the highest first.
func hwlocBitmap(cpus []int) string {
	bits := make([]uint32, slices.Max(cpus)/32+1)
	for _, cpu := range cpus {
		bits[cpu/32] |= 1 << (cpu % 32)
	}
	var words []string
	for _, word := range slices.Backward(bits) {
		words = append(words, fmt.Sprintf("0x%08x", word))
	}
	return strings.Join(words, ",")
}
