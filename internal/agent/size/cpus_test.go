package size

import (
	"fmt"
	"testing"

	"k8s.io/utils/cpuset"
)

func TestListsAndMasksKeepOnlyOwnCPUs(t *testing.T) {
	own := cpuset.New(2, 3, 33)
	for got, want := range map[string]string{
		keepInList("0-15,32-47\n", own):        "2-3,33\n",
		keepInList("16-31\n", own):             "\n",
		keepInMask("0000ffff,0000ffff\n", own): "00000002,0000000c\n",
		keepInMask("f6\n", own):                "04\n",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCPUInfoCountsOwnCores(t *testing.T) {
	paragraph := func(cpu, core, siblings, cores int) string {
		return fmt.Sprintf("processor\t: %d\nphysical id\t: 0\nsiblings\t: %d\ncore id\t\t: %d\ncpu cores\t: %d\n\n", cpu, siblings, core, cores)
	}
	host := paragraph(0, 0, 4, 2) + paragraph(1, 1, 4, 2) + paragraph(2, 0, 4, 2) + paragraph(3, 1, 4, 2)
	if got := keepInCPUInfo(host, cpuset.New(1, 3)); got != paragraph(1, 1, 2, 1)+paragraph(3, 1, 2, 1) {
		t.Errorf("with both threads of a core, got\n%s", got)
	}
	if got := keepInCPUInfo(host, cpuset.New(0, 1, 2, 3)); got != host {
		t.Errorf("with all the host's, got\n%s", got)
	}
}
