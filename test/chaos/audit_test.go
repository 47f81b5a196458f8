package chaos

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/internal/slurm"
	"github.com/muster-hpc/muster/test/rig"
)

var (
	instanceID  = regexp.MustCompile(`i-[0-9a-f]{17}`)
	cgroupLabel = regexp.MustCompile(`muster-[0-9a-z]+`)
)

func isStep(p rig.Process) bool { return strings.HasPrefix(p.Args[0], "slurmstepd: [") }

func idsIn(texts ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(instanceID.FindAllString(strings.Join(texts, "\n"), -1))))
}

func (s *site) read(path string) string {
	content, err := os.ReadFile(path)
	s.Check(err)
	return string(content)
}

// cgroups returns what matches below the installation's cgroup, in every hierarchy.
func cgroups(label, pattern string) []string {
	unified, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup", label, pattern)) // the patterns are sound
	split, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup/*", label, pattern))
	return append(unified, split...)
}

func (s *site) cgroupLabel() string {
	return cgroupLabel.FindString(s.read(fmt.Sprintf("/proc/%d/cgroup", s.loginPID)))
}

// auditAtRest waits until only the static nodes are left: in Slurm, in Muster's records and on the host.
func (s *site) auditAtRest(groups []group) {
	wantNodes := map[string]string{}
	for _, g := range groups {
		for index := range g.most {
			if name := slurm.NodeName(g.name, int(index)+1); index < g.least {
				wantNodes[name] = "idle"
			} else {
				wantNodes[name] = "idle~"
			}
		}
	}
	s.until("the cluster to come to rest", func() string {
		if difference := s.slurmDiffers(wantNodes); difference != "" {
			return difference
		}
		static := maps.Clone(wantNodes)
		maps.DeleteFunc(static, func(_, state string) bool { return state != "idle" })
		return s.leak(slices.Sorted(maps.Keys(static)))
	})
}

func (s *site) slurmDiffers(want map[string]string) string {
	result := s.slurm("sinfo", "--noheader", "--Node", "--format", "%N %T %E")
	lines := strings.Split(result.Stdout, "\n")
	for _, line := range lines {
		if name, _, _ := strings.Cut(line, " "); line != name+" "+want[name]+" none" {
			return fmt.Sprintf("Slurm has %q%s, want it %s with no reason", line, result.Stderr, want[name])
		}
	}
	if len(lines) != len(want) {
		return fmt.Sprintf("Slurm has %d nodes, want %d", len(lines), len(want))
	}
	return ""
}

// leak names something that belongs to none of the controller, the login instance and the static nodes.
func (s *site) leak(static []string) string {
	var recorded, recordedIDs, running []string
	for _, node := range s.Nodes() {
		recorded, recordedIDs = append(recorded, node.Name), append(recordedIDs, node.InstanceID)
	}
	for name, pids := range s.Agents() {
		running = append(running, slices.Repeat([]string{name}, len(pids))...)
	}
	hosts := slices.Sorted(slices.Values(append([]string{controller, login}, static...)))
	slices.Sort(recorded)
	if slices.Sort(running); !slices.Equal(recorded, static) || !slices.Equal(running, hosts) {
		return fmt.Sprintf("Muster lists %v and the host runs %v, want %v", recorded, running, hosts)
	}

	var live []string
	for _, pids := range s.Agents() {
		live = append(live, idsIn(s.read(fmt.Sprintf("/proc/%d/cgroup", pids[0])))...)
	}
	if slices.ContainsFunc(recordedIDs, func(id string) bool { return !slices.Contains(live, id) }) {
		return fmt.Sprintf("Muster lists %v and the host runs %v", recordedIDs, live)
	}
	processes := s.Processes()
	disks, _ := filepath.Glob(filepath.Join(statedir.Dir(s.Home).ProviderDir(), "instances", "*")) // the pattern is sound
	for what, found := range map[string][]string{"cgroups": idsIn(cgroups(s.cgroupLabel(), "*")...), "disks": idsIn(disks...)} {
		if !slices.Equal(found, idsIn(live...)) {
			return fmt.Sprintf("there are %s of %v, want those of %v", what, found, idsIn(live...))
		}
	}
	for _, id := range idsIn(s.read(fmt.Sprintf("/proc/%d/mountinfo", processes[0].PID))) {
		if !slices.Contains(live, id) {
			return "the supervisor has a mount of " + id
		}
	}
	if strings.Contains(s.read("/proc/self/mountinfo"), s.Home) {
		return "the host has a mount in " + s.Home
	}
	for _, p := range processes {
		if isStep(p) || slices.Contains([]string{"sleep", "srun", "runc"}, filepath.Base(p.Args[0])) || slices.Contains(p.Args, "prolog") {
			return fmt.Sprintf("the process %d is left: %q", p.PID, p.Args)
		}
	}
	return ""
}

// auditAfterDown checks that muster down leaves nothing on the host.
func (s *site) auditAfterDown() {
	label, processes := s.cgroupLabel(), s.Processes()
	s.Run("down")
	if left := cgroups(label, ""); len(left) > 0 {
		s.t.Errorf("cgroups are left after muster down: %v", left)
	}
	for _, p := range processes {
		if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID)); strings.TrimSuffix(string(args), "\x00") == strings.Join(p.Args, "\x00") {
			s.t.Errorf("the process %d is left after muster down: %q", p.PID, p.Args)
		}
	}
	s.stopIfFailed()
}
