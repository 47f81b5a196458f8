package figures

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (i *Instance) stat() ([]byte, error) {
	host, err := os.ReadFile("/proc/stat")
	if err != nil {
		return nil, err
	}
	return renderStat(string(host), i.CPUs, i.Booted), nil
}

// renderStat keeps the lines of the instance's CPUs, and sums those alone. Tools add btime to
// a process's start, which the kernel counts from the instance's boot, so it must be that boot's too.
func renderStat(host string, cpus []int, booted time.Time) []byte {
	var total []int64
	var rest []byte
	for line := range strings.Lines(host) {
		name, values, _ := strings.Cut(line, " ")
		cpu, err := strconv.Atoi(strings.TrimPrefix(name, "cpu"))
		isOneCPU := err == nil
		switch {
		case name == "cpu", isOneCPU && len(cpus) > 0 && !slices.Contains(cpus, cpu):
		case isOneCPU:
			total, rest = addTicks(total, values), append(rest, line...)
		case name == "btime":
			rest = fmt.Appendf(rest, "btime %d\n", booted.Unix())
		default:
			rest = append(rest, line...)
		}
	}
	text := []byte("cpu ")
	for _, ticks := range total {
		text = fmt.Appendf(text, " %d", ticks)
	}
	return append(append(text, '\n'), rest...)
}

func addTicks(total []int64, values string) []int64 {
	for column, value := range strings.Fields(values) {
		if column == len(total) {
			total = append(total, 0)
		}
		ticks, _ := strconv.ParseInt(value, 10, 64) // the kernel writes only numbers here
		total[column] += ticks
	}
	return total
}
