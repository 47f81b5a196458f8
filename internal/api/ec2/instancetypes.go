package ec2

import (
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

type instanceType struct {
	InstanceType          string
	SupportedUsageClasses []string
	ProcessorInfo         struct{ SupportedArchitectures []string }
	VCPUInfo              struct{ DefaultVCPUs, DefaultCores, DefaultThreadsPerCore int }
	MemoryInfo            struct{ SizeInMiB int }
	GPUInfo               *gpuInfo
	// Terraform needs these three to be there. They describe a node here, and not AWS's hardware.
	EbsInfo            struct{}
	NetworkInfo        networkInfo
	PlacementGroupInfo struct{ SupportedStrategies []string }
}

type (
	gpuInfo struct{ GPUs []gpu }
	gpu     struct {
		Name  string
		Count int
		// MemoryInfo is unknown, but Terraform crashes without it.
		MemoryInfo struct{}
	}
	networkInfo struct {
		MaximumNetworkCards, MaximumNetworkInterfaces int
		EfaSupported                                  bool
	}
)

func toInstanceType(t instancetype.Type) instanceType {
	out := instanceType{InstanceType: t.Name, SupportedUsageClasses: []string{"on-demand", "spot"}}
	out.ProcessorInfo.SupportedArchitectures = []string{t.Architecture}
	out.VCPUInfo.DefaultVCPUs, out.VCPUInfo.DefaultCores, out.VCPUInfo.DefaultThreadsPerCore = t.VCPUs, t.Cores(), t.ThreadsPerCore
	out.MemoryInfo.SizeInMiB = t.MemoryMiB
	out.NetworkInfo = networkInfo{MaximumNetworkCards: 1, MaximumNetworkInterfaces: 1}
	out.PlacementGroupInfo.SupportedStrategies = []string{"cluster", "partition", "spread"}
	if t.GPUs > 0 {
		out.GPUInfo = &gpuInfo{[]gpu{{Name: t.GPUModel, Count: t.GPUs}}}
	}
	return out
}

func (t instanceType) key() string { return t.InstanceType }

func (t instanceType) attributes() attributes {
	return attributes{
		"instance-type": {t.InstanceType}, "supported-usage-class": t.SupportedUsageClasses,
		"processor-info.supported-architecture": t.ProcessorInfo.SupportedArchitectures,
		"vcpu-info.default-vcpus":               number(t.VCPUInfo.DefaultVCPUs),
		"vcpu-info.default-cores":               number(t.VCPUInfo.DefaultCores),
		"vcpu-info.default-threads-per-core":    number(t.VCPUInfo.DefaultThreadsPerCore),
		"memory-info.size-in-mib":               number(t.MemoryInfo.SizeInMiB),
	}
}

type instanceTypeList struct {
	Types     []instanceType `reply:"instanceTypeSet"`
	NextToken string
}

func describeInstanceTypes(c *call, in struct {
	paging
	Names []string `query:"InstanceType"`
}) (out instanceTypeList, err error) {
	names := c.types.Names()
	all := query.List(names, func(name string) instanceType {
		t, _ := c.types.Get(name)
		return toInstanceType(t)
	})
	out.Types, out.NextToken, err = describe(in.paging, all, selector[instanceType]{in.Names, instanceType.key, func(name string) error {
		return query.Errorf("InvalidInstanceType", "the instance type %.100q does not exist%s", name, fault.Suggest(name, names))
	}})
	return out, err
}

type offering struct{ InstanceType, LocationType, Location string }

func (o offering) key() string { return o.InstanceType + " " + o.Location }

func (o offering) attributes() attributes {
	return attributes{"instance-type": {o.InstanceType}, "location": {o.Location}}
}

type offeringList struct {
	Offerings []offering `reply:"instanceTypeOfferingSet"`
	NextToken string
}

// describeOfferings offers every type everywhere.
func describeOfferings(c *call, in struct {
	paging
	LocationType string
}) (out offeringList, err error) {
	var locations []string
	switch in.LocationType {
	case "", "region":
		in.LocationType, locations = "region", []string{c.region}
	case "availability-zone":
		locations = query.List(account.Zones(c.region), func(z account.Zone) string { return z.Name })
	case "availability-zone-id":
		locations = query.List(account.Zones(c.region), func(z account.Zone) string { return z.ID })
	default:
		return out, fault.Invalid("LocationType", "must be region, availability-zone or availability-zone-id, not %q", in.LocationType)
	}
	for _, name := range c.types.Names() {
		for _, location := range locations {
			out.Offerings = append(out.Offerings, offering{name, in.LocationType, location})
		}
	}
	out.Offerings, out.NextToken, err = describe(in.paging, out.Offerings)
	return out, err
}
