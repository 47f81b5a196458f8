package slurm

import (
	"cmp"
	"strconv"
	"strings"
)

// Capacity returns the memory and GPUs that Slurm has to give to jobs on one of the group's nodes.
func (g Group) Capacity() (memoryMiB, gpus int) {
	line := g.nodeLine(Host{Cgroups: true}, 1)
	all, _ := strconv.Atoi(line.Get("RealMemory"))        // the setting has been checked
	reserved, _ := strconv.Atoi(line.Get("MemSpecLimit")) // 0 if it is not set
	return all - reserved, countGPUs(g.gresSetting())
}

// holdings is what a completion's record says of a job's memory and GPUs.
type holdings struct {
	// Allocated is a list such as "cpu=2,mem=3.5G,node=1".
	Allocated     string `json:"tres_fmt_alloc_str"`
	MemoryPerNode int    `json:"min_mem_per_node"`
	MemoryPerCPU  int    `json:"min_mem_per_cpu"`
	// Gres is a list such as "gpu:A10G:4". Allocated lacks GPUs unless accounting tracks them.
	Gres string `json:"gres_used"`
}

// addTo gives a run, which has its nodes and CPUs, its memory and GPUs.
//
// Slurm 24.11 allocates memory only where SelectTypeParameters has it (_job_test in
// cons_tres). Elsewhere a job holds what it asked for, and none if it did not ask.
func (h holdings) addTo(run *Run) {
	nodes, _ := ExpandHostlist(run.Nodes) // one that cannot be read has none of Muster's
	run.MemoryMiB = cmp.Or(allocatedMemory(h.Allocated), h.MemoryPerNode*len(nodes), h.MemoryPerCPU*run.CPUs)
	run.GPUs = countGPUs(h.Gres)
}

func allocatedMemory(tres string) (mebibytes int) {
	for entry := range strings.SplitSeq(tres, ",") {
		if amount, isMemory := strings.CutPrefix(entry, "mem="); isMemory {
			return parseMemory(amount)
		}
	}
	return 0
}

// parseMemory reads an amount such as 3.5G, in MiB. What it cannot read is 0.
func parseMemory(amount string) (mebibytes int) {
	const units = "MGTP"
	digits := strings.TrimRight(amount, units)
	value, _ := strconv.ParseFloat(digits, 64)
	return int(value * float64(int(1)<<(10*max(0, strings.Index(units, amount[len(digits):])))))
}

// countGPUs adds up the GPUs in a list of Gres, or of TRES such as "cpu=2,gres/gpu:A10G=1".
func countGPUs(list string) (count int) {
	for _, entry := range parseGres(strings.NewReplacer("gres/", "", "=", ":").Replace(list)) {
		if entry.name == "gpu" {
			count += int(entry.count)
		}
	}
	return count
}

// holdingFields are what squeue has in place of holdings.
var holdingFields = []string{"tres-alloc", "MinMemory", "NumTasks", "tres-per-job", "tres-per-node", "tres-per-task", "tres-per-socket"}

// estimateHoldings is addTo for a run in squeue's list, which gives only the request for GPUs, and
// does not say whether memory was asked for by node or by CPU. It errs low, until the run's completion.
func estimateHoldings(run *Run, cells []string) {
	allocated, memory, perJob, perNode, perTask, perSocket := cells[0], cells[1], cells[3], cells[4], cells[5], cells[6]
	tasks, _ := strconv.Atoi(cells[2])    // 0 if Slurm does not know
	nodes, _ := ExpandHostlist(run.Nodes) // as in addTo
	holdings{Allocated: allocated, MemoryPerNode: parseMemory(memory)}.addTo(run)
	run.GPUs = max(countGPUs(perJob), countGPUs(perNode)*len(nodes), countGPUs(perSocket)*len(nodes), countGPUs(perTask)*tasks)
}
