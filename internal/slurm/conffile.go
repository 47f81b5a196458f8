package slurm

import (
	"slices"
	"strings"
)

// confFile is slurm.conf before it is text: the cluster's settings, and a line for each set of nodes and each partition.
type confFile struct {
	cluster           Settings
	nodes, partitions []Settings
}

// noNodes is an empty list of nodes.
const noNodes = `""`

func (f confFile) lines() []string {
	lines := []string{f.cluster.join("\n")}
	for _, line := range slices.Concat(f.nodes, f.partitions) {
		lines = append(lines, line.join(" "))
	}
	return lines
}

// partition returns a partition's line, or nil.
func (f confFile) partition(name string) Settings {
	for _, line := range f.partitions {
		if line.Get("PartitionName") == name {
			return line
		}
	}
	return nil
}

// queueNames leaves out the partitions that are Muster's own.
func (f confFile) queueNames() (names []string) {
	for _, line := range f.partitions {
		if name := line.Get("PartitionName"); !strings.HasPrefix(name, "_") {
			names = append(names, name)
		}
	}
	return names
}

func (f confFile) defaultPartition() string {
	for _, line := range f.partitions {
		if line.IsYes("Default") {
			return line.Get("PartitionName")
		}
	}
	return ""
}

// nodeLines has the line of each node, by its name.
func (f confFile) nodeLines() map[string]Settings {
	lines := map[string]Settings{}
	for _, line := range f.nodes {
		for _, name := range namesIn(line.Get("NodeName")) {
			lines[name] = line
		}
	}
	return lines
}

// namesIn expands a hostlist that Muster or Slurm has written.
func namesIn(hostlist string) []string {
	if hostlist == noNodes {
		return nil
	}
	names, _ := ExpandHostlist(hostlist) // one that cannot be read has none of Muster's names
	return names
}

func hostlistSetting(names []string) string {
	if len(names) == 0 {
		return noNodes
	}
	return strings.Join(names, ",")
}

// splitHostlist splits a list at the commas that are not within brackets.
func splitHostlist(list string) []string {
	inBrackets := false
	return strings.FieldsFunc(list, func(r rune) bool {
		inBrackets = r == '[' || inBrackets && r != ']'
		return r == ',' && !inBrackets
	})
}

// except returns the names that are not among others, in their order.
func except(names, others []string) []string {
	excluded := make(map[string]bool, len(others))
	for _, name := range others {
		excluded[name] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return excluded[name] })
}

// among returns the names that are among others, in their order.
func among(names, others []string) []string { return except(names, except(names, others)) }
