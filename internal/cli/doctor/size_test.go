package doctor

import (
	"slices"
	"strings"
	"testing"
)

func TestLimitsAreNamedOnlyOnceASizeNeedsThem(t *testing.T) {
	host := &fakeHost{files: map[string]string{
		"/proc/sys/kernel/pid_max": "32768\n", "/proc/sys/net/ipv4/neigh/default/gc_thresh3": "1024\n",
		"/proc/sys/fs/file-max": "9223372036854775807\n", "/proc/meminfo": "MemTotal: 9 kB\nMemAvailable:   16777216 kB\n",
	}}
	for nodes, want := range map[int][]string{
		64:   nil,
		256:  {"net.ipv4.neigh.default.gc_thresh3"},
		1000: {"kernel.pid_max", "net.ipv4.neigh.default.gc_thresh3", "memory"},
	} {
		var got []string
		for _, check := range (exam{host: host}).forNodes(nodes) {
			if check.Status == Failed {
				got = append(got, check.Name)
			}
			if check.Status == Failed && check.Name != "memory" && !strings.Contains(check.Fix, "sysctl -w "+check.Name+"=") {
				t.Errorf("the fix of %s is %q", check.Name, check.Fix)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%d nodes fail %q, want %q", nodes, got, want)
		}
	}
}
