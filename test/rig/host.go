package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Process is a process of the host.
type Process struct {
	PID, Parent int
	Args        []string
}

func processes() (all []Process) {
	paths, _ := filepath.Glob("/proc/[0-9]*") // the pattern is sound
	for _, path := range paths {
		// A process that has just ended, or is a zombie, has no command line.
		args, _ := os.ReadFile(path + "/cmdline")
		pid, _ := strconv.Atoi(filepath.Base(path))
		if len(args) > 0 {
			all = append(all, Process{pid, procField(pid, "status", "PPid"), strings.Split(strings.TrimSuffix(string(args), "\x00"), "\x00")})
		}
	}
	return all
}

// Processes returns the installation's supervisor and all that descends from it.
func (m *Muster) Processes() (found []Process) {
	all := processes()
	for _, p := range all {
		if len(p.Args) == 3 && p.Args[1] == "holder" && strings.HasPrefix(p.Args[2], m.Home+"/") {
			found = append(found, p)
		}
	}
	for i := 0; i < len(found); i++ {
		for _, p := range all {
			if p.Parent == found[i].PID {
				found = append(found, p)
			}
		}
	}
	return found
}

// Agents returns the process id of each instance's first process, by host name.
// It looks at the host and not at Muster's records, so it sees doubles and leaks.
func (m *Muster) Agents() map[string][]int {
	if m.site != nil {
		return m.site.agents(m)
	}
	agents := map[string][]int{}
	all := m.Processes()
	for _, p := range all {
		if len(p.Args) == 2 && p.Args[1] == "agent" && p.Parent == all[0].PID {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/root/etc/hostname", p.PID))
			agents[strings.TrimSpace(string(name))] = append(agents[strings.TrimSpace(string(name))], p.PID)
		}
	}
	return agents
}

// Memory returns a process's resident and proportional set sizes, in MiB.
func Memory(pid int) (rss, pss float64) {
	return float64(procField(pid, "smaps_rollup", "Rss")) / 1024, float64(procField(pid, "smaps_rollup", "Pss")) / 1024
}

// procField returns the number on a "Name: 123" line of a file in /proc, or 0.
func procField(pid int, file, name string) (n int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
	_, _ = fmt.Sscan(rest, &n)
	return n
}
