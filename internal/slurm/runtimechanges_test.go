package slurm

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func queueOver(nodes int, settings ...Setting) confFile {
	return Config{Groups: []Group{{Name: "a", Nodes: nodes, Static: 1}}, Queues: []Queue{{Name: "q", Groups: []string{"a"}, Settings: settings}}}.conf("")
}

func TestRunTimeChangesFollowTheIntent(t *testing.T) {
	const shown = "PreemptMode = OFF\nSuspendExcNodes = %s\nPartitionName=q AllowGroups=%s MaxTime=%s Nodes=%s PreemptMode=OFF JobDefaults=(null) State=UP\n"
	before, after := queueOver(4), queueOver(3, Setting{"MaxTime", "5"})
	loaded := parseLiveConfig(fmt.Sprintf(shown, "a-1", "ALL", "UNLIMITED", "a-[1-4]"))
	live := parseLiveConfig(fmt.Sprintf(shown, "a-[1-2,4],a-[2-3]:1", "staff", "01:00:00", "a-[1,3-4]") +
		"PartitionName=own AllowGroups=x#y MaxTime=UNLIMITED Nodes=a-[3-4] JobDefaults=DefCpuPerGPU=2\nPartitionName=_save Nodes=(null)\n")

	m := newMerger(runTimeChanges{})
	m.captureCluster(before, loaded, live)
	m.capturePartitions(before, loaded, live, nil)
	m.captureNodes(before, map[string]Node{"a-1": {Features: "a", Weight: 1}, "a-2": {Features: "a", Weight: 9, Gres: "fpga:1(S:0)"}})
	m.follow(before, after)

	conf := m.changes.applyTo(after)
	var got []string
	for _, line := range conf.nodes {
		got = append(got, line.Get("NodeName")+":"+line.Get("Weight"))
	}
	got = append(got, conf.cluster.Get("SuspendExcNodes"), conf.partitions[0].join(" "), conf.partitions[1].join(" "))
	want := []string{
		"a-1:", "a-2:9", "a-3:", "a-1,a-2,a-[2-3]:1", "PartitionName=q Nodes=a-1,a-3 MaxTime=5 Default=NO AllowGroups=staff", "PartitionName=own Nodes=a-3 DefCpuPerGPU=2",
	}
	if len(conf.partitions) != 2 || strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	for i, words := range []string{`AllowGroups="x#y" of the partition own`, "the Gres of a-2", "a-4 in SuspendExcNodes", "MaxTime=01:00:00 of the queue q"} {
		if len(m.dropped) != 4 || !strings.Contains(m.dropped[i], words) {
			t.Errorf("want %q in notice %d of %q", words, i, m.dropped)
		}
	}
}

// Release 06faee1 wrote a group's shape under its Go names.
func TestAnEarlierLoadRecordKeepsItsShapes(t *testing.T) {
	var record loadRecord
	err := json.Unmarshal([]byte(`{"intent":{"Groups":[{"Name":"a","Cores":2,"MemoryMiB":1000,"GPUs":1,"GPUModel":"T4"}]}}`), &record)
	if want := (Shape{Cores: 2, MemoryMiB: 1000, GPUs: 1, GPUModel: "T4"}); err != nil || record.Intent.Groups[0].Shape != want {
		t.Errorf("got %+v, %v", record.Intent, err)
	}
}
