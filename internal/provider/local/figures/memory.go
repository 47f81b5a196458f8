package figures

import (
	"fmt"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
)

func (i *Instance) meminfo() ([]byte, error) {
	host, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return nil, err
	}
	memory, err := cgroup.ReadMemory(i.Cgroup)
	if err != nil {
		return nil, err
	}
	return renderMeminfo(string(host), i.MemoryBytes, memory), nil
}

// renderMeminfo keeps the host's lines and their order, as some programs count lines. What a cgroup does not count is 0.
func renderMeminfo(host string, total int64, m cgroup.Memory) (text []byte) {
	free := max(0, total-m.Used)
	amounts := map[string]int64{
		"MemTotal": total, "MemFree": free, "MemAvailable": min(total, free+m.ActiveFile+m.InactiveFile+m.ReclaimableSlab),
		"Cached": m.File, "Active": m.ActiveAnon + m.ActiveFile, "Inactive": m.InactiveAnon + m.InactiveFile,
		"Active(anon)": m.ActiveAnon, "Inactive(anon)": m.InactiveAnon, "Active(file)": m.ActiveFile, "Inactive(file)": m.InactiveFile,
		"Unevictable": m.Unevictable, "Dirty": m.Dirty, "AnonPages": m.Anon, "Mapped": m.Mapped, "Shmem": m.Shared,
		"Slab": m.ReclaimableSlab, "SReclaimable": m.ReclaimableSlab, "CommitLimit": total / 2, "Committed_AS": m.Anon + m.Shared,
	}
	for line := range strings.Lines(host) {
		name, _, _ := strings.Cut(line, ":")
		// Huge pages are one pool for the whole host, and the size of the kernel's address space is no amount of memory.
		if strings.HasPrefix(name, "Huge") || name == "VmallocTotal" {
			text = append(text, line...)
			continue
		}
		text = fmt.Appendf(text, "%-15s %8d kB\n", name+":", amounts[name]>>10)
	}
	return text
}
