package cores

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"k8s.io/utils/cpuset"
)

// recorded lays a machine of testdata out as /sys does, and reads that.
func recorded(t *testing.T, name string, allowed string) Topology {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	root, all, ofNUMA := fstest.MapFS{}, cpuset.New(), map[string]cpuset.CPUSet{}
	for line := range strings.Lines(string(text)) {
		numa, list, _ := strings.Cut(strings.TrimSpace(line), " ")
		if numa == "#" {
			continue
		}
		core := parse(t, list)
		all, ofNUMA[numa] = all.Union(core), core.Union(ofNUMA[numa])
		for _, cpu := range core.List() {
			root[fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: []byte(list + "\n")}
		}
		root["sys/devices/system/node/node"+numa+"/cpulist"] = &fstest.MapFile{Data: []byte(ofNUMA[numa].String() + "\n")}
	}
	if allowed != "" {
		all = parse(t, allowed)
	}
	topology, err := ReadTopology(root, all)
	if err != nil {
		t.Fatal(err)
	}
	return topology
}

func parse(t *testing.T, list string) cpuset.CPUSet {
	set, err := cpuset.Parse(list)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestAllotmentOnTwoSocketsWithSMT(t *testing.T) {
	plain := func(vcpus int, near ...int) Request { return Request{CPUs: vcpus, VCPUs: vcpus, Near: near} }
	withSMT := func(vcpus int) Request { return Request{CPUs: vcpus / 2, VCPUs: vcpus} }
	for _, test := range []struct {
		name, machine, allowed string
		nodes                  []Request
		want                   string
	}{
		{"siblings stay together", "consecutive", "", []Request{plain(4), plain(4)}, "0-1,16-17 2-3,18-19"},
		{"a type with SMT runs on one thread of each core", "consecutive", "", []Request{withSMT(8), withSMT(8), plain(2)}, "0-3 4-7 8,24"},
		{"a node that does not fit a socket's rest takes the other", "consecutive", "", []Request{plain(12), plain(8), plain(4)}, "0-5,16-21 8-11,24-27 6-7,22-23"},
		{"sockets that alternate", "alternating", "", []Request{withSMT(12), withSMT(12)}, "0,2,4,6,8,10 1,3,5,7,9,11"},
		{"a node larger than a socket fills one first", "alternating", "", []Request{withSMT(16), withSMT(8)}, "0-4,6,8,10 5,7,9,11"},
		{"near its GPU", "consecutive", "", []Request{plain(4, 1), plain(4)}, "8-9,24-25 10-11,26-27"},
		{"near GPUs on both sockets", "consecutive", "", []Request{plain(8, 0, 1)}, "0-1,8-9,16-17,24-25"},
		{"a free core counts for more than nearness", "alternating", "", []Request{plain(12, 1), plain(2, 1)}, "1,3,5,7,9,11,13,15,17,19,21,23 0,12"},
		{"single threads take free cores before siblings", "consecutive", "0-1,16-17", []Request{plain(1), plain(1), plain(1), plain(1), plain(1)}, "0 1 16 17 0"},
		{"an idle sibling serves before a CPU is shared", "consecutive", "", []Request{withSMT(32), withSMT(4)}, "0-15 16-17"},
		{"wider than the host", "alternating", "", []Request{withSMT(192)}, "0-23"},
		{"more cores than the host, and no more than its threads", "alternating", "", []Request{withSMT(32)}, "0-12,14,16,18"},
		{"only what the server may use", "consecutive", "4-7", []Request{plain(2), plain(8)}, "4-5 4-7"},
	} {
		t.Run(test.name, func(t *testing.T) {
			topology, use := recorded(t, test.machine, test.allowed), Use{}
			var got []string
			for _, request := range test.nodes {
				cpus := topology.Allot(request, use)
				use.Add(cpus)
				got = append(got, cpuset.New(cpus...).String())
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestNodesThatFitShareNoCoreAndTheRestShareEvenly(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		topology := recorded(t, []string{"consecutive", "alternating"}[seed%2], "")
		use, owner, asked := Use{}, map[int]int{}, 0
		for node := 1; node <= 20; node++ {
			request := Request{VCPUs: 2 << random.IntN(3)}
			request.CPUs = request.VCPUs
			if seed%4 < 2 {
				request.CPUs >>= random.IntN(2)
			}
			cpus := topology.Allot(request, use)
			use.Add(cpus)
			asked += request.VCPUs
			if len(cpus) != request.CPUs {
				t.Fatalf("seed %d: %+v got %v", seed, request, cpus)
			}
			var uses []int
			for i, core := range topology {
				uses = append(uses, use.ofCore(core))
				if !slices.ContainsFunc(core.CPUs, func(cpu int) bool { return slices.Contains(cpus, cpu) }) {
					continue
				}
				if owner[i] != 0 && asked <= 2*len(topology) {
					t.Fatalf("seed %d: the nodes %d and %d share the core %v, though they fit", seed, owner[i], node, core.CPUs)
				}
				owner[i] = node
			}
			if slices.Max(uses)-slices.Min(uses) > 2 { // One node uses at most both threads of a core.
				t.Fatalf("seed %d: the cores' use is uneven: %v", seed, uses)
			}
		}
	}
}

func TestNUMAOfDevice(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	root := fstest.MapFS{
		"proc/driver/nvidia/gpus/0000:03:00.0/information": file("Model: \t\t Tesla\nDevice Minor: \t 10\n"),
		"proc/driver/nvidia/gpus/0000:83:00.0/information": file("Model: \t\t Tesla\nDevice Minor: \t 1\n"),
		"sys/bus/pci/devices/0000:03:00.0/numa_node":       file("0\n"),
		"sys/bus/pci/devices/0000:83:00.0/numa_node":       file("1\n"),
		"sys/dev/char/226:128/device/numa_node":            file("3\n"),
		"sys/dev/char/226:129/device/numa_node":            file("-1\n"),
	}
	for device, want := range map[[2]uint32]int{{195, 10}: 0, {195, 1}: 1, {195, 2}: -1, {226, 128}: 3, {226, 129}: -1, {1, 5}: -1} {
		if got, known := NUMAOfDevice(root, device[0], device[1]); known != (want >= 0) || known && got != want {
			t.Errorf("%v: got %d, %v; want %d", device, got, known, want)
		}
	}
}
