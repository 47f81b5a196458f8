// Package size makes an instance show programs its own CPUs and memory, where the kernel would show the host's.
//
// CPUs keep the host's numbers, as if the others were offline. The kernel's calls for affinity go by
// those numbers, so any other would be wrong for a program that binds its threads.
package size

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/utils/cpuset"
)

const (
	cpuFolder = "/sys/devices/system/cpu"
	// standIns has the files that are mounted over the kernel's.
	standIns = "/run/muster/size"
)

// ShowOnly hides the host's other CPUs. It mounts nothing over a file that would stay the same.
func ShowOnly(own cpuset.CPUSet) error {
	if err := os.MkdirAll(standIns, 0o755); err != nil {
		return err
	}
	if err := hideOtherCPUs(own); err != nil {
		return err
	}
	lists := []string{cpuFolder + "/online", cpuFolder + "/present"}
	var masks []string
	for _, cpu := range own.List() {
		topology := fmt.Sprintf("%s/cpu%d/topology/", cpuFolder, cpu)
		lists = append(lists, topology+"thread_siblings_list", topology+"core_cpus_list")
		masks = append(masks, topology+"thread_siblings", topology+"core_cpus")
	}
	numaNodes, _ := filepath.Glob("/sys/devices/system/node/node[0-9]*") // the pattern is sound
	for _, node := range numaNodes {
		lists, masks = append(lists, node+"/cpulist"), append(masks, node+"/cpumap")
	}
	errs := []error{rewrite("/proc/cpuinfo", func(text string) string { return keepInCPUInfo(text, own) })}
	for _, path := range lists {
		errs = append(errs, rewrite(path, func(text string) string { return keepInList(text, own) }))
	}
	for _, path := range masks {
		errs = append(errs, rewrite(path, func(text string) string { return keepInMask(text, own) }))
	}
	return errors.Join(errs...)
}

// hideOtherCPUs leaves their folders empty, so that nothing counts their cores or caches. It covers the
// whole of cpuFolder and brings back the rest, which on a large host takes far fewer mounts than covering each.
func hideOtherCPUs(own cpuset.CPUSet) error {
	original, err := os.Open(cpuFolder)
	if err != nil {
		return err
	}
	defer func() { _ = original.Close() }()
	entries, err := original.ReadDir(0)
	isOthers := func(entry fs.DirEntry) bool {
		cpu, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "cpu"))
		return err == nil && !own.Contains(cpu)
	}
	if err != nil || !slices.ContainsFunc(entries, isOthers) {
		return err
	}
	if err := unix.Mount("tmpfs", cpuFolder, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=755,size=4k"); err != nil {
		return fmt.Errorf("mount over %s: %w", cpuFolder, err)
	}
	var errs []error
	for _, entry := range entries {
		path := filepath.Join(cpuFolder, entry.Name())
		if entry.IsDir() {
			errs = append(errs, os.Mkdir(path, 0o755))
		} else {
			errs = append(errs, os.WriteFile(path, nil, 0o444))
		}
		if !isOthers(entry) {
			errs = append(errs, unix.Mount(fmt.Sprintf("/proc/self/fd/%d/%s", original.Fd(), entry.Name()), path, "", unix.MS_BIND, ""))
		}
	}
	return errors.Join(errs...)
}

// rewrite mounts a changed copy over one of the kernel's files. Not every kernel has each of them.
func rewrite(path string, change func(string) string) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	changed := change(string(text))
	if changed == string(text) {
		return nil
	}
	standIn := filepath.Join(standIns, strings.ReplaceAll(path[1:], "/", "-"))
	if err := os.WriteFile(standIn, []byte(changed), 0o444); err != nil {
		return err
	}
	if err := unix.Mount(standIn, path, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount over %s: %w", path, err)
	}
	return nil
}

// keepInList takes a list such as "0-3,8".
func keepInList(text string, own cpuset.CPUSet) string {
	listed, _ := cpuset.Parse(strings.TrimSpace(text)) // the kernel writes it
	return listed.Intersection(own).String() + "\n"
}

// keepInMask takes hexadecimal digits with commas among them, in which CPU 0 is the last bit.
func keepInMask(text string, own cpuset.CPUSet) string {
	digits := []byte(text)
	cpu := 0
	for i := len(digits) - 1; i >= 0; i-- {
		bits, err := strconv.ParseUint(string(digits[i]), 16, 8)
		if err != nil {
			continue
		}
		for bit := range 4 {
			if !own.Contains(cpu + bit) {
				bits &^= 1 << bit
			}
		}
		digits[i], cpu = strconv.FormatUint(bits, 16)[0], cpu+4
	}
	return string(digits)
}

// keepInCPUInfo keeps the paragraphs of the instance's CPUs, and counts their cores and threads anew for each socket.
func keepInCPUInfo(text string, own cpuset.CPUSet) string {
	var kept []string
	threads, cores := map[string]int{}, map[string]map[string]bool{}
	for paragraph := range strings.SplitAfterSeq(text, "\n\n") {
		cpu, err := strconv.Atoi(field(paragraph, "processor"))
		if err == nil && !own.Contains(cpu) {
			continue
		}
		kept = append(kept, paragraph)
		socket := field(paragraph, "physical id")
		if cores[socket] == nil {
			cores[socket] = map[string]bool{}
		}
		threads[socket]++
		cores[socket][field(paragraph, "core id")] = true
	}
	var result strings.Builder
	for _, paragraph := range kept {
		socket := field(paragraph, "physical id")
		counts := map[string]int{"siblings": threads[socket], "cpu cores": len(cores[socket])}
		for line := range strings.Lines(paragraph) {
			name, _, _ := strings.Cut(line, ":")
			if count, isCount := counts[strings.TrimSpace(name)]; isCount {
				line = fmt.Sprintf("%s: %d\n", name, count)
			}
			result.WriteString(line)
		}
	}
	return result.String()
}

func field(paragraph, name string) string {
	for line := range strings.Lines(paragraph) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
