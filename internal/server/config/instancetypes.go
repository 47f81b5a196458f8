package config

import "github.com/muster-hpc/muster/internal/aws/instancetype"

// InstanceType is one of the operator's own types, or new prices and pools for one of AWS's.
type InstanceType struct {
	Name            string `yaml:"name"`
	VCPUs           int    `yaml:"vcpus"`
	ThreadsPerCore  int    `yaml:"threadsPerCore"`
	MemoryMiB       int    `yaml:"memoryMiB"`
	GPUs            int    `yaml:"gpus"`
	GPUModel        string `yaml:"gpuModel"`
	Architecture    string `yaml:"architecture"`
	InstanceStoreGB int    `yaml:"instanceStoreGB"`

	PricePerHour     float64 `yaml:"pricePerHour"`
	SpotPricePerHour float64 `yaml:"spotPricePerHour"`
	Pools            []Pool  `yaml:"pools"`
}

// Pool is the capacity and the Spot price of a type in one zone, or in each.
type Pool struct {
	Zone             string  `yaml:"zone"`
	Capacity         *int    `yaml:"capacity"`
	SpotPricePerHour float64 `yaml:"spotPricePerHour"`
}

// Catalog returns AWS's instance types with the operator's own.
func (c Config) Catalog() (*instancetype.Catalog, error) {
	var own []instancetype.Type
	for _, t := range c.InstanceTypes {
		var pools []instancetype.Pool
		for _, pool := range t.Pools {
			pools = append(pools, instancetype.Pool(pool))
		}
		own = append(own, instancetype.Type{
			Name: t.Name, VCPUs: t.VCPUs, ThreadsPerCore: t.ThreadsPerCore, MemoryMiB: t.MemoryMiB,
			GPUs: t.GPUs, GPUModel: t.GPUModel, Architecture: t.Architecture, InstanceStoreGB: t.InstanceStoreGB,
			PricePerHour: t.PricePerHour, SpotPricePerHour: t.SpotPricePerHour, Pools: pools,
		})
	}
	return instancetype.NewCatalog(own)
}
