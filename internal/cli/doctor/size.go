package doctor

import (
	"fmt"
	"strconv"
	"strings"
)

// What one node takes of the host while it runs a job of one task, rounded up from
// runs on 256 and 512 nodes. The ARP entries are for its few peers, both ways.
const (
	threadsPerNode    = 40
	arpEntriesPerNode = 8
	filesPerNode      = 128
	memoryMiBPerNode  = 20

	// bridgePorts is fixed in the kernel. The controller and the login instance take two.
	bridgePorts = 1023
)

// ForNodes checks each limit of the kernel's that a number of nodes on this machine would meet.
func ForNodes(nodes int) []Check { return exam{host: thisHost{}}.forNodes(nodes) }

func (e exam) forNodes(nodes int) (checks []Check) {
	for _, limit := range []struct {
		sysctl string
		// need leaves the host's own work as much again, where it shares the limit.
		need int
		why  string
	}{
		{"kernel.pid_max", 2 * threadsPerNode * nodes, "threads"},
		{"kernel.threads-max", 2 * threadsPerNode * nodes, "threads"},
		{"fs.file-max", 2 * filesPerNode * nodes, "open files"},
		{"user.max_user_namespaces", 2 * nodes, "a namespace each"},
		{"user.max_net_namespaces", 2 * nodes, "a namespace each"},
		{"net.ipv4.neigh.default.gc_thresh3", arpEntriesPerNode * nodes, fmt.Sprintf("ARP entries; %d if all talk to all", nodes*nodes)},
		{"net.core.netdev_max_backlog", 2 * nodes, "a copy of each broadcast"},
	} {
		text, _ := e.host.readFile("/proc/sys/" + strings.ReplaceAll(limit.sysctl, ".", "/"))
		have, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		check := ok("%d, and %d nodes need %d (%s)", have, nodes, limit.need, limit.why)
		if raise := fmt.Sprintf("sysctl -w %s=%d, and keep that in /etc/sysctl.d", limit.sysctl, limit.need); err != nil {
			check = warning(fmt.Sprintf("not shown here; %d nodes need %d (%s)", nodes, limit.need, limit.why), "if the host's is lower, "+raise)
		} else if have < uint64(limit.need) {
			check = failed(check.Detail, raise)
		}
		check.Name = limit.sysctl
		checks = append(checks, check)
	}
	return append(checks, e.memoryFor(nodes), bridgeFor(nodes))
}

func (e exam) memoryFor(nodes int) Check {
	text, _ := e.host.readFile("/proc/meminfo")
	_, rest, _ := strings.Cut(text, "MemAvailable:")
	var kib int
	_, _ = fmt.Sscan(rest, &kib) // none is as good as too little
	need := memoryMiBPerNode * nodes
	check := ok("%d MiB available, and %d nodes need %d before their jobs' own", kib>>10, nodes, need)
	if kib>>10 < need {
		check = failed(check.Detail, "run fewer nodes, or spread them over machines with Kubernetes")
	}
	check.Name = "memory"
	return check
}

func bridgeFor(nodes int) Check {
	check := ok("a cluster runs at most %d nodes at once on one machine", bridgePorts-2)
	if nodes > bridgePorts-2 {
		check = warning(check.Detail, "split the nodes among clusters, or use Kubernetes")
	}
	check.Name = "bridge ports"
	return check
}
