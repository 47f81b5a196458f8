package instancetype

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

func TestAWSTypes(t *testing.T) {
	catalog, err := NewCatalog(nil)
	if err != nil {
		t.Fatal(err)
	}
	for cores, want := range map[int]Type{
		2:   {Name: "c6i.xlarge", VCPUs: 4, ThreadsPerCore: 2, MemoryMiB: 8 << 10, Architecture: X86_64, PricePerHour: 0.17},
		64:  {Name: "hpc7g.16xlarge", VCPUs: 64, ThreadsPerCore: 1, MemoryMiB: 128 << 10, Architecture: ARM64, PricePerHour: 1.6832},
		192: {Name: "hpc8a.96xlarge", VCPUs: 192, ThreadsPerCore: 1, MemoryMiB: 768 << 10, Architecture: X86_64},
		96:  {Name: "p5.48xlarge", VCPUs: 192, ThreadsPerCore: 2, MemoryMiB: 2 << 20, GPUs: 8, GPUModel: "H100", Architecture: X86_64, PricePerHour: 55.04, InstanceStoreGB: 30400},
	} {
		if got, _ := catalog.Get(want.Name); !reflect.DeepEqual(got, want) || got.Cores() != cores {
			t.Errorf("got %+v with %d cores, want %+v with %d", got, got.Cores(), want, cores)
		}
	}
	if got, ok := catalog.Get("c6i.huge"); ok {
		t.Errorf("found %+v", got)
	}
}

func TestEveryAWSTypeIsValid(t *testing.T) {
	all := slices.Collect(maps.Values(awsTypes()))
	if rows := strings.Count(awsCSV, "\n") - strings.Count(awsCSV, "#"); len(all) != rows {
		t.Errorf("%d rows gave %d types", rows, len(all))
	}
	if _, err := NewCatalog(all); err != nil {
		t.Error(err)
	}
}

func TestOwnTypesAddAndOverride(t *testing.T) {
	catalog, err := NewCatalog([]Type{{Name: "lab.big", VCPUs: 6, MemoryMiB: 100}, {Name: "t3.micro", VCPUs: 8, MemoryMiB: 100, PricePerHour: 0.5}})
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := catalog.Get("lab.big"); got.Cores() != 6 || got.Architecture != X86_64 {
		t.Errorf("lab.big lacks its defaults: %+v", got)
	}
	if got, _ := catalog.Get("t3.micro"); got.VCPUs != 8 || got.PricePerHour != 0.5 {
		t.Errorf("t3.micro was not replaced: %+v", got)
	}
	if names := catalog.Names(); len(names) != len(awsTypes())+1 || !slices.IsSorted(names) {
		t.Errorf("want AWS's %d names and one more, sorted; got %d", len(awsTypes()), len(names))
	}
}

func TestBadOwnTypes(t *testing.T) {
	for _, c := range []struct {
		field  string
		change func(*Type)
	}{
		{"name", func(t *Type) { t.Name = "a b\nInclude x" }},
		{"name", func(t *Type) { t.Name = "first" }},
		{"vcpus", func(t *Type) { t.VCPUs = 0 }},
		{"threadsPerCore", func(t *Type) { t.ThreadsPerCore = 3 }},
		{"threadsPerCore", func(t *Type) { t.ThreadsPerCore = -2 }},
		{"memoryMiB", func(t *Type) { t.MemoryMiB = -1 }},
		{"gpus", func(t *Type) { t.GPUs = -1 }},
		{"gpuModel", func(t *Type) { t.GPUModel = "H100" }},
		{"gpuModel", func(t *Type) { t.GPUs, t.GPUModel = 1, "H 100" }},
		{"architecture", func(t *Type) { t.Architecture = "amd64" }},
		{"pricePerHour", func(t *Type) { t.PricePerHour = math.NaN() }},
		{"spotPricePerHour", func(t *Type) { t.SpotPricePerHour = -1 }},
		{"pools[0]", func(t *Type) { t.Pools = []Pool{{Zone: "us-east-1a"}} }},
		{"pools[0].zone", func(t *Type) { t.Pools = []Pool{{Zone: "us-east-1", Capacity: new(1)}} }},
		{"pools[1].zone", func(t *Type) { t.Pools = []Pool{{Capacity: new(1)}, {Capacity: new(2)}} }},
		{"pools[0].capacity", func(t *Type) { t.Pools = []Pool{{Capacity: new(-1)}} }},
		{"pools[0].spotPricePerHour", func(t *Type) { t.Pools = []Pool{{SpotPricePerHour: math.Inf(1)}} }},
	} {
		bad := Type{Name: "second", VCPUs: 4, MemoryMiB: 1}
		c.change(&bad)
		_, err := NewCatalog([]Type{{Name: "first", VCPUs: 1, MemoryMiB: 1}, bad})
		if !fault.Is(err, fault.KindInvalid) || !strings.HasPrefix(err.Error(), "instanceTypes[1]."+c.field+":") {
			t.Errorf("%+v: got %v, want %s refused", bad, err, c.field)
		}
	}
}

func TestAnEntryWithNoShapeRepricesAWSsType(t *testing.T) {
	catalog, err := NewCatalog([]Type{
		{Name: "c6i.xlarge", Pools: []Pool{{Zone: "us-east-1b", SpotPricePerHour: 0.01}, {Capacity: new(3)}}},
		{Name: "c6a.xlarge", PricePerHour: 1, SpotPricePerHour: 0.9},
	})
	if err != nil {
		t.Fatal(err)
	}
	intel, _ := catalog.Get("c6i.xlarge")
	amd, _ := catalog.Get("c6a.xlarge")
	got := []float64{intel.Price("us-east-1b", false), intel.Price("us-east-1a", true), intel.Price("us-east-1b", true), amd.Price("", false), amd.Price("", true)}
	if want := []float64{0.17, 0.068, 0.01, 1, 0.9}; !slices.Equal(got, want) || intel.VCPUs != 4 {
		t.Errorf("the prices are %v, want %v; the type is %+v", got, want, intel)
	}
	if capacity, limited := intel.Capacity("us-east-1b"); capacity != 3 || !limited {
		t.Errorf("a zone that states only a price has a capacity of %d, want the 3 of every zone", capacity)
	}
	if _, limited := amd.Capacity("us-east-1b"); limited {
		t.Error("a type with no pools is limited")
	}
}
