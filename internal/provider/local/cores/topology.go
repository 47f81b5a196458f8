// Package cores decides which of the host's CPUs a node gets.
//
// A CPU is what Linux numbers: one hardware thread. A core has one CPU, or several with SMT.
package cores

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

// Core is one physical core of the host.
type Core struct {
	// CPUs are its threads, in order.
	CPUs []int
	NUMA int
}

// Topology is the cores that nodes may have, in the order of their first CPUs.
type Topology []Core

// ReadTopology describes the allowed CPUs. Root is the host's root folder.
func ReadTopology(root fs.FS, allowed cpuset.CPUSet) (Topology, error) {
	numaOf, err := readNUMANodes(root)
	if err != nil {
		return nil, err
	}
	var topology Topology
	for _, cpu := range allowed.List() {
		siblings, err := readList(root, fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		if err != nil {
			return nil, err
		}
		threads := siblings.Intersection(allowed).List()
		if len(threads) > 0 && threads[0] == cpu {
			topology = append(topology, Core{CPUs: threads, NUMA: numaOf[cpu]})
		}
	}
	if len(topology) == 0 {
		return nil, errors.New("the host lists no CPU that Muster may use")
	}
	return topology, nil
}

// readNUMANodes returns each CPU's node. A kernel without NUMA lists none, which leaves every CPU in node 0.
func readNUMANodes(root fs.FS) (map[int]int, error) {
	numaOf := map[int]int{}
	folders, _ := fs.Glob(root, "sys/devices/system/node/node[0-9]*") // the pattern is sound
	for _, folder := range folders {
		cpus, listErr := readList(root, folder+"/cpulist")
		node, nameErr := strconv.Atoi(strings.TrimPrefix(path.Base(folder), "node"))
		if err := errors.Join(listErr, nameErr); err != nil {
			return nil, err
		}
		for _, cpu := range cpus.List() {
			numaOf[cpu] = node
		}
	}
	return numaOf, nil
}

func readList(root fs.FS, name string) (cpuset.CPUSet, error) {
	text, err := fs.ReadFile(root, name)
	if err != nil {
		return cpuset.New(), fmt.Errorf("read the host's topology: %w", err)
	}
	return cpuset.Parse(strings.TrimSpace(string(text)))
}

// nvidiaMajor is the major number of NVIDIA's devices, which its driver does not list in /sys/dev.
const nvidiaMajor = 195

// NUMAOfDevice returns the NUMA node that a character device is attached to, if the host says.
func NUMAOfDevice(root fs.FS, major, minor uint32) (node int, known bool) {
	device := fmt.Sprintf("sys/dev/char/%d:%d/device", major, minor)
	if major == nvidiaMajor {
		device = "sys/bus/pci/devices/" + nvidiaBusID(root, minor)
	}
	text, _ := fs.ReadFile(root, device+"/numa_node") // without it the node is not known
	node, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return node, err == nil && node >= 0
}

func nvidiaBusID(root fs.FS, minor uint32) string {
	files, _ := fs.Glob(root, "proc/driver/nvidia/gpus/*/information") // the pattern is sound
	for _, file := range files {
		text, _ := fs.ReadFile(root, file) // one that cannot be read names no device
		for line := range strings.Lines(string(text)) {
			number, found := strings.CutPrefix(line, "Device Minor:")
			if found && strings.TrimSpace(number) == fmt.Sprint(minor) {
				return path.Base(path.Dir(file))
			}
		}
	}
	return ""
}
