// Package instancetype knows the shape of each instance type: AWS's, and the
// operator's own.
package instancetype

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// The architectures, as EC2 spells them.
const (
	X86_64 = "x86_64" //nolint:revive // the architecture's own name
	ARM64  = "arm64"
)

// Type is the shape and price of an instance type.
type Type struct {
	Name           string
	VCPUs          int
	ThreadsPerCore int
	MemoryMiB      int
	GPUs           int
	// GPUModel is one word, such as H100, so that it can be a GRES type in Slurm.
	GPUModel     string
	Architecture string
	// InstanceStoreGB is the total of its own scratch disks, in units of 10^9 bytes.
	InstanceStoreGB int
	// PricePerHour is the price on demand in US dollars, or 0 if it is unknown.
	PricePerHour float64
	// SpotPricePerHour is 0 unless the operator has stated it.
	SpotPricePerHour float64
	// Pools are those that the operator has stated.
	Pools []Pool
}

// Cores is the number of CPUs that Slurm sees: SMT is always off on PCS.
func (t Type) Cores() int { return t.VCPUs / max(1, t.ThreadsPerCore) }

// Catalog is AWS's types plus the operator's own. It is safe for concurrent use.
type Catalog struct {
	own map[string]Type
}

// NewCatalog checks the operator's own types, which replace any of AWS's with
// the same name. One that has no shape only changes the prices and pools of
// AWS's. ThreadsPerCore defaults to 1 and Architecture to x86_64.
func NewCatalog(own []Type) (*Catalog, error) {
	c := &Catalog{own: map[string]Type{}}
	var bad fault.List
	for i, t := range own {
		if aws, isAWS := awsTypes()[t.Name]; isAWS && t.shapeless() {
			aws.PricePerHour, aws.SpotPricePerHour, aws.Pools = cmp.Or(t.PricePerHour, aws.PricePerHour), t.SpotPricePerHour, t.Pools
			t = aws
		}
		if t.ThreadsPerCore == 0 {
			t.ThreadsPerCore = 1
		}
		if t.Architecture == "" {
			t.Architecture = X86_64
		}
		field := fmt.Sprintf("instanceTypes[%d].", i)
		t.check(&bad, field)
		if _, twice := c.own[t.Name]; twice {
			bad.Add(field+"name", "%q is defined twice; remove one", t.Name)
		}
		c.own[t.Name] = t
	}
	if err := bad.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

// Names and models reach slurm.conf, so they are single words.
var word = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,63}$`) })

func (t Type) check(bad *fault.List, field string) {
	const wordRule = "must be 1 to 64 letters, digits, dots, hyphens or underscores"
	if !word().MatchString(t.Name) {
		bad.Add(field+"name", "%q %s, such as lab.large", t.Name, wordRule)
	}
	if t.VCPUs < 1 {
		bad.Add(field+"vcpus", "must be at least 1, not %d", t.VCPUs)
	}
	if t.ThreadsPerCore < 1 || t.VCPUs%t.ThreadsPerCore != 0 {
		bad.Add(field+"threadsPerCore", "must be a positive divisor of the %d vCPUs, not %d", t.VCPUs, t.ThreadsPerCore)
	}
	if t.MemoryMiB < 1 {
		bad.Add(field+"memoryMiB", "must be at least 1, not %d", t.MemoryMiB)
	}
	if t.GPUs < 0 {
		bad.Add(field+"gpus", "must be 0 or more, not %d", t.GPUs)
	}
	if t.InstanceStoreGB < 0 || t.InstanceStoreGB > 1_000_000 {
		bad.Add(field+"instanceStoreGB", "must be from 0 to 1000000, not %d", t.InstanceStoreGB)
	}
	if t.GPUModel != "" && t.GPUs == 0 {
		bad.Add(field+"gpuModel", "is set for a type with no GPUs; set gpus too, or remove it")
	} else if t.GPUModel != "" && !word().MatchString(t.GPUModel) {
		bad.Add(field+"gpuModel", "%q %s, such as H100", t.GPUModel, wordRule)
	}
	if t.Architecture != X86_64 && t.Architecture != ARM64 {
		bad.Add(field+"architecture", "must be %s or %s, not %q", X86_64, ARM64, t.Architecture)
	}
	checkPrice(bad, field+"pricePerHour", t.PricePerHour)
	checkPrice(bad, field+"spotPricePerHour", t.SpotPricePerHour)
	t.checkPools(bad, field)
}

func (t Type) shapeless() bool {
	return t.VCPUs == 0 && t.ThreadsPerCore == 0 && t.MemoryMiB == 0 && t.GPUs == 0 && t.GPUModel == "" &&
		t.Architecture == "" && t.InstanceStoreGB == 0
}

// Get returns the type with a name.
func (c *Catalog) Get(name string) (Type, bool) {
	t, ok := c.own[name]
	if !ok {
		t, ok = awsTypes()[name]
	}
	return t, ok
}

// Names returns every type's name, sorted.
func (c *Catalog) Names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(c.own)), maps.Keys(awsTypes()))
	slices.Sort(names)
	return slices.Compact(names)
}

//go:embed aws.csv
var awsCSV string

// awsTypes trusts the file: a test holds every row to the rules of NewCatalog.
var awsTypes = sync.OnceValue(func() map[string]Type {
	types := map[string]Type{}
	for line := range strings.Lines(awsCSV) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		cell := strings.Split(strings.TrimSpace(line), ",")
		number := func(i int) int { n, _ := strconv.Atoi(cell[i]); return n }
		price, _ := strconv.ParseFloat(cell[7], 64)
		types[cell[0]] = Type{
			Name: cell[0], VCPUs: number(1), ThreadsPerCore: number(2), MemoryMiB: number(3),
			GPUs: number(4), GPUModel: cell[5], Architecture: cell[6], PricePerHour: price, InstanceStoreGB: number(8),
		}
	}
	return types
})
