package slurm

import (
	"context"
	"slices"
	"strings"
)

// liveConfig is the part of a running slurmctld's configuration that scontrol can
// change and a reconfiguration forgets, in the words of slurm.conf.
type liveConfig struct {
	Cluster    Settings            `json:"cluster"`
	Partitions map[string]Settings `json:"partitions"`
	// reservations has each one's hostlist, by name.
	reservations map[string]string
}

// changeableOfCluster are the cluster's settings that scontrol has a command for.
var changeableOfCluster = []string{
	"DebugFlags", "FairShareDampeningFactor", "SlurmctldDebug", "SlurmSchedLogLevel", "SuspendExcNodes", "SuspendExcParts", "SuspendExcStates",
}

// changeableOfPartition are those of `scontrol update partitionname`, but for State, which ReconfigFlags keeps.
var changeableOfPartition = []string{
	"AllocNodes", "AllowAccounts", "AllowGroups", "AllowQos", "Alternate", "CpuBind", "Default", "DefaultTime", "DefCpuPerGPU", "DefMemPerCPU",
	"DefMemPerGPU", "DefMemPerNode", "DenyAccounts", "DenyQos", "DisableRootJobs", "ExclusiveTopo", "ExclusiveUser", "GraceTime", "Hidden", "LLN",
	"MaxCPUsPerNode", "MaxCPUsPerSocket", "MaxMemPerCPU", "MaxMemPerNode", "MaxNodes", "MaxTime", "MinNodes", "Nodes", "OverSubscribe",
	"OverTimeLimit", "PowerDownOnIdle", "PreemptMode", "PriorityJobFactor", "PriorityTier", "QoS", "ReqResv", "RootOnly", "TRESBillingWeights",
}

// The parts of a liveConfig. Each takes a command, so only those that may have something are asked for.
const (
	showCluster      = "scontrol show config"
	showPartitions   = "scontrol --all --oneliner show partitions"
	showReservations = "scontrol --oneliner show reservations"
)

// liveConfig returns nil if no slurmctld runs.
func (c *Controller) liveConfig(ctx context.Context, parts ...string) (*liveConfig, error) {
	// A client sleeps for seconds between tries, so none starts unless the port is open.
	script := portIsOpen(ControllerPort) + " 2>/dev/null || exit 0\n" + strings.Join(parts, "\n")
	out, err := c.run(ctx, scriptArgs(script)...)
	if err != nil || len(out) == 0 {
		return nil, err
	}
	return parseLiveConfig(string(out)), nil
}

func parseLiveConfig(out string) *liveConfig {
	live := &liveConfig{Partitions: map[string]Settings{}, reservations: map[string]string{}}
	var cluster Settings
	for line := range strings.Lines(out) {
		switch {
		case strings.HasPrefix(line, "PartitionName="):
			shown := pairsIn(strings.Fields(line))
			live.Partitions[shown.Get("PartitionName")] = partitionSettings(shown, cluster.Get("PreemptMode"))
		case strings.HasPrefix(line, "ReservationName="):
			shown := pairsIn(strings.Fields(line))
			live.reservations[shown.Get("ReservationName")] = shown.Get("Nodes")
		default:
			cluster = append(cluster, pairsIn([]string{line})...)
		}
	}
	live.Cluster = onlySet(cluster, changeableOfCluster)
	return live
}

func partitionSettings(shown Settings, clusterPreemptMode string) Settings {
	shown = append(shown, pairsIn(strings.Split(shown.Get("JobDefaults"), ","))...)
	// scontrol shows the cluster's mode for a partition that has none, and some are not valid on a partition's line.
	if shown.Get("PreemptMode") == clusterPreemptMode {
		shown = shown.without("PreemptMode")
	}
	return onlySet(shown, changeableOfPartition)
}

func pairsIn(words []string) (pairs Settings) {
	for _, word := range words {
		if name, value, found := strings.Cut(word, "="); found {
			pairs = append(pairs, Setting{strings.TrimSpace(name), strings.TrimSpace(value)})
		}
	}
	return pairs
}

// onlySet keeps the named settings, unless scontrol shows one of its words for "not set".
func onlySet(shown Settings, names []string) Settings {
	return slices.DeleteFunc(slices.Clone(shown), func(s Setting) bool {
		return !slices.Contains(names, s.Name) || slices.Contains([]string{"", "(null)", "N/A", "NONE", "ALL"}, s.Value) ||
			s.Value == "UNLIMITED" && s.Name != "OverTimeLimit" && s.Name != "DefaultTime"
	})
}
