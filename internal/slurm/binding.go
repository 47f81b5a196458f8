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
// A node that advertises more cores than it has CPUs gets several sockets with the same CPUs. Slurm would otherwise
// refuse to bind more tasks than there are CPUs (_task_layout_lllp_cyclic), and this way it binds them in turn.
//
// slurmstepd inherits slurmd's environment, and its PMIx would hand that machine on to MPI's ranks. So the
// variable finds the file through slurmd's standard input, which slurmstepd does not share, and hwloc there looks for itself.
func BindTo(slurmd link.Daemon, cpus []int, cores int) (link.Daemon, link.File) {
	sockets := max(1, (cores+len(cpus)-1)/len(cpus))
	slurmd.Input = path.Dir(topologyPath)
	slurmd.Env = append(slurmd.Env, "HWLOC_XMLFILE=/proc/self/fd/0/"+path.Base(topologyPath))
	return slurmd, link.File{Path: topologyPath, Mode: 0o644, Content: []byte(topologyXML(madeUpCores(cpus, sockets), sockets))}
}

// madeUpCores returns the threads of each core. The first is real.
func madeUpCores(cpus []int, sockets int) (cores [][]int) {
	threads := slices.Max(cpus)/(sockets*len(cpus)) + 1
	madeUp := threads * sockets * len(cpus) // slurmd passes over numbers from here up.
	for _, cpu := range cpus {
		core := []int{cpu}
		for range threads - 1 {
			core, madeUp = append(core, madeUp), madeUp+1
		}
		cores = append(cores, core)
	}
	return cores
}

// topologyXML describes like sockets in hwloc's format, version 2.
func topologyXML(cores [][]int, sockets int) string {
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
	machine := object("NUMANode", 0, all, "")
	for index := range sockets {
		machine += object("Package", index, all, socket)
	}
	machine = object("Machine", 0, all, machine)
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
