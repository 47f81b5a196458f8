package cgroup

import (
	"fmt"

	"golang.org/x/sys/unix"
	"k8s.io/utils/cpuset"
)

// AllowedCPUs returns those that this process may run on, by its cgroup and by its affinity.
func AllowedCPUs() (cpuset.CPUSet, error) {
	var mask unix.CPUSet
	if err := unix.SchedGetaffinity(0, &mask); err != nil {
		return cpuset.New(), fmt.Errorf("read which CPUs may be used: %w", err)
	}
	var allowed []int
	for cpu := 0; len(allowed) < mask.Count(); cpu++ {
		if mask.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	return cpuset.New(allowed...), nil
}
