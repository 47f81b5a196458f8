package cgroup

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Memory is what a cgroup and all below it use, in bytes.
type Memory struct {
	Used, Anon, File, Shared, Mapped, Dirty            int64
	ActiveAnon, InactiveAnon, ActiveFile, InactiveFile int64
	Unevictable, ReclaimableSlab                       int64
}

// ReadMemory reads a cgroup of either version.
func ReadMemory(path string) (Memory, error) {
	if Unified() {
		dir := filepath.Join(root, path)
		used, err := ReadNumber(dir + "/memory.current")
		stat := ReadCounts(dir + "/memory.stat")
		return Memory{
			Used: used, Anon: stat["anon"], File: stat["file"], Shared: stat["shmem"], Mapped: stat["file_mapped"], Dirty: stat["file_dirty"],
			ActiveAnon: stat["active_anon"], InactiveAnon: stat["inactive_anon"],
			ActiveFile: stat["active_file"], InactiveFile: stat["inactive_file"],
			Unevictable: stat["unevictable"], ReclaimableSlab: stat["slab_reclaimable"],
		}, err
	}
	dir := filepath.Join(root, "memory", path)
	used, err := ReadNumber(dir + "/memory.usage_in_bytes")
	stat := ReadCounts(dir + "/memory.stat")
	return Memory{
		Used: used, Anon: stat["total_rss"], File: stat["total_cache"], Shared: stat["total_shmem"],
		Mapped: stat["total_mapped_file"], Dirty: stat["total_dirty"],
		ActiveAnon: stat["total_active_anon"], InactiveAnon: stat["total_inactive_anon"],
		ActiveFile: stat["total_active_file"], InactiveFile: stat["total_inactive_file"], Unevictable: stat["total_unevictable"],
	}, err
}

// CPUTime returns how long a cgroup's processes have run.
func CPUTime(path string) (time.Duration, error) {
	if Unified() {
		return time.Duration(ReadCounts(filepath.Join(root, path, "cpu.stat"))["usage_usec"]) * time.Microsecond, nil
	}
	nanoseconds, err := ReadNumber(filepath.Join(root, "cpuacct", path, "cpuacct.usage"))
	return time.Duration(nanoseconds), err
}

// Threads returns the ids of those in or below a cgroup.
func Threads(path string) []int {
	if Unified() {
		return ListBelow(filepath.Join(root, path), "cgroup.threads")
	}
	return ListBelow(filepath.Join(root, "pids", path), "tasks")
}

// ListBelow gathers the ids in the files of one name, such as cgroup.procs, in a cgroup's folder and all below it.
func ListBelow(dir, name string) (ids []int) {
	for _, folder := range foldersFrom(dir) {
		ids = append(ids, readIDs(filepath.Join(folder, name))...)
	}
	return ids
}

// foldersFrom returns dir and all below it, parents first. Cgroups come and go meanwhile, so errors are passed over.
func foldersFrom(dir string) (folders []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			folders = append(folders, path)
		}
		return nil
	})
	return folders
}

func readIDs(file string) (ids []int) {
	text, _ := os.ReadFile(file) // gone means empty
	for field := range strings.FieldsSeq(string(text)) {
		if id, err := strconv.Atoi(field); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// ReadNumber reads a cgroup's file that holds one number.
func ReadNumber(file string) (int64, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
}

// ReadCounts reads a cgroup's file that has a name and a number on each line. One that is missing counts nothing.
func ReadCounts(file string) map[string]int64 {
	counts := map[string]int64{}
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		name, number, _ := strings.Cut(strings.TrimSpace(line), " ")
		counts[name], _ = strconv.ParseInt(number, 10, 64) // the kernel writes only numbers here
	}
	return counts
}
