package cores

import (
	"cmp"
	"slices"
)

// Request is what a node asks for.
type Request struct {
	// CPUs is how many the node runs on. VCPUs is its share of the host, which is more
	// for a type with SMT: PCS switches that off, and the idle siblings stay the node's.
	CPUs, VCPUs int
	// Near has the NUMA nodes of its GPUs.
	Near []int
}

// Use counts the nodes that run on each CPU.
type Use map[int]int

// Add counts one more node.
func (u Use) Add(cpus []int) {
	for _, cpu := range cpus {
		u[cpu]++
	}
}

func (u Use) ofCore(core Core) (nodes int) {
	for _, cpu := range core.CPUs {
		nodes += u[cpu]
	}
	return nodes
}

// Allot returns a node's CPUs, in order. They are fewer than it asks for only if the host has fewer.
//
// It takes whole cores, so that two nodes are siblings on one only when no core is free.
// The least used cores come first, and of those the ones in the best NUMA node.
func (t Topology) Allot(request Request, use Use) []int {
	left := slices.Clone(t)
	var taken []Core
	threads := 0
	for len(left) > 0 && threads < request.VCPUs && len(taken) < request.CPUs {
		wanted := request
		wanted.CPUs, wanted.VCPUs = request.CPUs-len(taken), request.VCPUs-threads
		next := bestCore(left, taken, wanted, use)
		taken, threads = append(taken, left[next]), threads+len(left[next].CPUs)
		left = slices.Delete(left, next, next+1)
	}
	return spread(taken, request.CPUs, use)
}

// bestCore returns the index in left of the next core to take. Wanted is what the node still lacks.
func bestCore(left, taken []Core, wanted Request, use Use) int {
	least := use.ofCore(slices.MinFunc(left, func(a, b Core) int { return cmp.Compare(use.ofCore(a), use.ofCore(b)) }))
	offers := map[int]*numaOffer{}
	for i, core := range left {
		if use.ofCore(core) != least {
			continue
		}
		if offers[core.NUMA] == nil {
			offers[core.NUMA] = &numaOffer{numa: core.NUMA, firstCore: i}
		}
		offers[core.NUMA].cores++
		offers[core.NUMA].threads += len(core.CPUs)
	}
	var best *numaOffer
	for _, offer := range offers {
		if best == nil || slices.Compare(offer.rank(taken, wanted), best.rank(taken, wanted)) < 0 {
			best = offer
		}
	}
	return best.firstCore
}

// numaOffer is the least used cores of one NUMA node.
type numaOffer struct{ numa, firstCore, cores, threads int }

// rank is lower for a better offer.
func (o *numaOffer) rank(taken []Core, wanted Request) []int {
	coresHere := 0
	for _, core := range taken {
		if core.NUMA == o.numa {
			coresHere++
		}
	}
	switch {
	case slices.Contains(wanted.Near, o.numa):
		return []int{0, coresHere, o.numa} // GPUs in several NUMA nodes get cores in turn.
	case coresHere > 0:
		return []int{1, 0, o.numa}
	case o.threads >= wanted.VCPUs || o.cores >= wanted.CPUs:
		return []int{2, o.threads, o.numa} // The tightest fit leaves the others whole for larger nodes.
	default:
		return []int{3, -o.threads, o.numa}
	}
}

// spread picks CPUs from cores: the least used thread of each, and only then their siblings.
func spread(cores []Core, count int, use Use) (cpus []int) {
	type thread struct{ cpu, turn int }
	var threads []thread
	for _, core := range cores {
		byUse := slices.SortedStableFunc(slices.Values(core.CPUs), func(a, b int) int { return cmp.Compare(use[a], use[b]) })
		for turn, cpu := range byUse {
			threads = append(threads, thread{cpu, turn})
		}
	}
	slices.SortStableFunc(threads, func(a, b thread) int { return cmp.Compare(a.turn, b.turn) })
	for _, thread := range threads[:min(count, len(threads))] {
		cpus = append(cpus, thread.cpu)
	}
	slices.Sort(cpus)
	return cpus
}
