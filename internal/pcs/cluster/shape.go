package cluster

import (
	"cmp"
	"fmt"

	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Shape is what all of a group's instance types have. It is fixed when the
// group is made, so that a later change to the catalogue leaves its nodes alone.
type Shape = slurm.Shape

func shapeOfType(t instancetype.Type) Shape {
	return Shape{VCPUs: t.VCPUs, Cores: t.Cores(), MemoryMiB: t.MemoryMiB, GPUs: t.GPUs, GPUModel: t.GPUModel, Architecture: t.Architecture}
}

// shapeOf returns what some types have in common, and refuses those that are too unlike to share a group.
func (s *Service) shapeOf(bad *fault.List, typeNames []string) Shape {
	if len(typeNames) == 0 {
		bad.Add("instanceConfigs", "must name an instance type, such as c6a.xlarge")
	} else if len(typeNames) > maxTypes {
		bad.Add("instanceConfigs", "has %d types, and the limit is %d", len(typeNames), maxTypes)
		return Shape{}
	}
	var shape Shape
	for i := 0; i < len(typeNames) && !bad.Full(); i++ {
		field, name := fmt.Sprintf("instanceConfigs[%d].instanceType", i), typeNames[i]
		t, known := s.options.Types.Get(name)
		switch {
		case !known:
			suggestion := fault.Suggest(name, s.options.Types.Names())
			bad.Add(field, "%q is not a known instance type%s; muster.yaml can define your own", name, suggestion)
		case shape == Shape{}:
			shape = shapeOfType(t)
		case t.VCPUs != shape.VCPUs || t.GPUs != shape.GPUs || t.Architecture != shape.Architecture:
			bad.Add(field, "%s differs from the types before it, which are %s with %d vCPUs and %d GPUs; give it a group of its own",
				name, shape.Architecture, shape.VCPUs, shape.GPUs)
		default:
			shape.Cores, shape.MemoryMiB = min(shape.Cores, t.Cores()), min(shape.MemoryMiB, t.MemoryMiB)
			if t.GPUModel != shape.GPUModel { // a job that asks for one model must not get another
				shape.GPUModel = ""
			}
		}
	}
	return shape
}

// NodeCapacity returns the memory and GPUs that Slurm has to give to jobs on one of the group's nodes.
func (g *Group) NodeCapacity() (memoryMiB, gpus int) {
	return g.slurmGroup(cmp.Or(g.Applied, &g.Spec)).Capacity()
}
