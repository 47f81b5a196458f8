package cluster

import "slices"

// This file declares once what PCS allows of clusters, groups and queues.
// The checks in this package, the resource types' schemas and the command line all go by it.

// The limits on names. Those of groups and queues are shorter, as they are in host names.
const (
	MinName        = 3
	MaxClusterName = 40
	MaxChildName   = 25
	NamePattern    = `[A-Za-z][A-Za-z0-9-]*`
)

// The limits on settings.
const (
	MaxIdleSeconds = 10_000_000
	MaxPurgeDays   = 10_000
	// maxTags is the most that a request may carry and a resource may have.
	maxTags = 200
	// A launch may try each type in each subnet, so their numbers are bounded.
	maxTypes   = 100
	maxSubnets = 32
)

// The limits on a group's lifecycle scripts.
const (
	MaxScriptsPerStage = 20
	MaxScriptName      = 64
	MaxScriptArguments = 20
	MaxScriptArgument  = 256
	MaxScriptLocation  = 1024
	MaxScriptVersionID = 1024
	ChecksumPattern    = `[a-fA-F0-9]{64}`
)

// Size sets a cluster's limits.
type Size string

// The sizes.
const (
	Small  Size = "SMALL"
	Medium Size = "MEDIUM"
	Large  Size = "LARGE"
)

// Sizes returns every size, the smallest first.
func Sizes() []Size { return []Size{Small, Medium, Large} }

// Limits returns the most instances and jobs of a cluster of this size.
func (s Size) Limits() (instances, jobs int) {
	switch s {
	case Large:
		return 2048, 16384
	case Medium:
		return 512, 8192
	default:
		return 32, 256
	}
}

// versions are the Slurm releases that PCS has had, oldest first.
var versions = []string{"23.11", "24.05", "24.11", "25.05", "25.11", "26.05"}

// Versions returns the Slurm releases that a cluster may ask for.
func Versions() []string { return slices.Clone(versions) }

// NetworkTypes returns those that a cluster may ask for.
func NetworkTypes() []string { return []string{"IPV4", "IPV6"} }

// The purchase options that Muster tells apart.
const (
	OnDemand = "ONDEMAND"
	Spot     = "SPOT"
)

// PurchaseOptions returns those that a group may ask for.
func PurchaseOptions() []string {
	return []string{OnDemand, Spot, "CAPACITY_BLOCK", "INTERRUPTIBLE_CAPACITY_RESERVATION"}
}

// The Spot allocation strategies. The last is the default.
const (
	LowestPrice            = "lowest-price"
	CapacityOptimized      = "capacity-optimized"
	PriceCapacityOptimized = "price-capacity-optimized"
)

// SpotStrategies returns those that a group may ask for.
func SpotStrategies() []string {
	return []string{LowestPrice, CapacityOptimized, PriceCapacityOptimized}
}
