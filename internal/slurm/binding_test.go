package slurm

import (
	"slices"
	"strings"
	"testing"
)

// slurmd's map has the first thread of each core, and skips a number that is not below the count of threads.
func TestEveryRealCPUIsBelowTheCountAndEveryMadeUpOneIsNot(t *testing.T) {
	for _, cpus := range [][]int{{0}, {5}, {0, 1, 2, 3}, {8, 9, 24, 25}, {1, 3, 5, 127}} {
		for sockets := 1; sockets <= 3; sockets++ {
			cores := madeUpCores(cpus, sockets)
			count := sockets * len(slices.Concat(cores...))
			for i, core := range cores {
				if core[0] != cpus[i] || core[0] >= count || len(core) > 1 && slices.Min(core[1:]) < count {
					t.Errorf("%v in %d sockets: the core %v, among %d threads", cpus, sockets, core, count)
				}
			}
		}
	}
	if got := hwlocBitmap([]int{1, 64}); got != "0x00000001,0x00000000,0x00000002" {
		t.Errorf("got %s", got)
	}
}

func TestTheClustersOwnHooksStillRun(t *testing.T) {
	c := Config{Host: Host{Cgroups: true}, Settings: Settings{{"TaskProlog", "/it's/$(here)"}, {"Epilog", "/own/epilog"}}}
	conf, script := c.withNodeHook(c.Settings).join("\n"), string(c.nodeHookFile("").Content)
	if !strings.Contains(conf, "TaskProlog="+NodeHookPath) || !strings.HasSuffix(conf, "\nEpilog=/own/epilog") || !strings.Contains(conf, "Epilog="+nodeHookName+"\n") {
		t.Errorf("got\n%s", conf)
	}
	if !strings.Contains(script, `exec '/it'\''s/$(here)'`) {
		t.Errorf("got\n%s", script)
	}
}

func TestIsInAQueue(t *testing.T) {
	const conf = "NodeName=front-[1-2]\nPartitionName=batch Nodes=compute-[1-4],gpu-1 Default=YES\nPartitionName=_idle_front Nodes=front-[1-2]\n"
	for node, want := range map[string]bool{"compute-4": true, "gpu-1": true, "compute-5": false, "front-1": false} {
		if IsInAQueue(conf, node) != want {
			t.Errorf("%s: want %v", node, want)
		}
	}
}
