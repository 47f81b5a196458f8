// Package proc looks at and ends the processes of an instance that are not the agent's children.
package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// All returns the id of every process.
func All() (pids []int) {
	all, _ := procfs.AllProcs() // /proc is always there
	for _, p := range all {
		pids = append(pids, p.PID)
	}
	return pids
}

// ids returns a process's real user and group. The owner of its folder in /proc is not always they.
func ids(pid int) (uid, gid int, err error) {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	if err != nil {
		return 0, 0, err
	}
	_, users, _ := strings.Cut(string(status), "\nUid:")
	_, groups, _ := strings.Cut(users, "\nGid:")
	if _, err := fmt.Sscan(users, &uid); err != nil {
		return 0, 0, err
	}
	_, err = fmt.Sscan(groups, &gid)
	return uid, gid, err
}

// Owner returns a process's real user id.
func Owner(pid int) (int, error) {
	uid, _, err := ids(pid)
	return uid, err
}

// Environment returns the variables that a process was started with, or none if it cannot be looked into.
func Environment(pid int) (variables []string) {
	uid, gid, err := ids(pid)
	if err != nil {
		return nil
	}
	withFilesOf(uid, gid, func() {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		variables = strings.Split(string(text), "\x00")
	})
	return variables
}

// Identity tells a process from a later one with its id.
type Identity struct {
	pid     int
	started uint64
}

func statOf(pid int) (procfs.ProcStat, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return p.Stat()
}

// Identify fails for a process that has ended.
func Identify(pid int) (Identity, error) {
	stat, err := statOf(pid)
	return Identity{pid, stat.Starttime}, err
}

// HasEnded is false of a zombie.
func (i Identity) HasEnded() bool {
	now, err := Identify(i.pid)
	return err != nil || now != i
}

// Family returns the process and its descendants, or nothing if it has ended.
func (i Identity) Family() []int {
	if i.HasEnded() {
		return nil
	}
	children := map[int][]int{}
	for _, pid := range All() {
		if stat, err := statOf(pid); err == nil {
			children[stat.PPID] = append(children[stat.PPID], pid)
		}
	}
	family := []int{i.pid}
	for n := 0; n < len(family); n++ {
		family = append(family, children[family[n]]...)
	}
	return family
}

// KillAll kills the processes that find returns. They are stopped until it finds no more, so that none escapes by a fork.
func KillAll(find func() []int) {
	stopped := map[int]bool{}
	for foundMore := true; foundMore; {
		foundMore = false
		for _, pid := range find() {
			if !stopped[pid] {
				_ = syscall.Kill(pid, syscall.SIGSTOP) // it may have just ended
				stopped[pid], foundMore = true, true
			}
		}
	}
	for pid := range stopped {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}
