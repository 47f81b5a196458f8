package slurm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// NodeName is the name of a group's node. Indexes start at 1.
func NodeName(group string, index int) string { return group + "-" + strconv.Itoa(index) }

// SplitNodeName undoes NodeName. It returns an index of 0 for any other name.
func SplitNodeName(name string) (group string, index int) {
	cut := strings.LastIndexByte(name, '-')
	index, err := strconv.Atoi(name[cut+1:])
	if cut < 0 || err != nil || NodeName(name[:cut], index) != name {
		return name, 0
	}
	return name[:cut], index
}

// nodeRange is the hostlist of a group's first count nodes.
func nodeRange(group string, count int) string {
	if count == 1 {
		return NodeName(group, 1)
	}
	return fmt.Sprintf("%s-[1-%d]", group, count)
}

// These bounds keep an expansion small, as users' text reaches it too. The
// largest cluster has 2048 nodes.
const (
	maxHostlistNames = 1 << 13
	maxPrefixBytes   = 255
)

// ExpandHostlist expands a list such as "a-[1-3,7],b-2", of the kind that
// Slurm writes for names made by NodeName.
func ExpandHostlist(list string) ([]string, error) {
	var names []string
	for rest := list; rest != ""; rest = strings.TrimPrefix(rest, ",") {
		end := strings.IndexAny(rest, "[,")
		if end < 0 {
			end = len(rest)
		}
		prefix := rest[:end]
		if prefix == "" || len(prefix) > maxPrefixBytes || len(names) == maxHostlistNames {
			return nil, fmt.Errorf("hostlist %.100q must have up to %d names of 1 to %d bytes", list, maxHostlistNames, maxPrefixBytes)
		}
		rest = rest[end:]
		if !strings.HasPrefix(rest, "[") {
			names = append(names, prefix)
			continue
		}
		ranges, after, closed := strings.Cut(rest[1:], "]")
		if !closed || after != "" && after[0] != ',' {
			return nil, fmt.Errorf("hostlist %.100q has a name that does not end with its closing bracket", list)
		}
		for span := range strings.SplitSeq(ranges, ",") {
			from, to, isRange := strings.Cut(span, "-")
			if !isRange {
				to = from
			}
			first, firstErr := strconv.Atoi(from)
			last, lastErr := strconv.Atoi(to)
			if firstErr != nil || lastErr != nil || last < first || last-first >= maxHostlistNames-len(names) {
				return nil, fmt.Errorf("hostlist %.100q has a bad range %.40q", list, span)
			}
			for i := range last - first + 1 {
				names = append(names, prefix+strconv.Itoa(first+i))
			}
		}
		rest = after
	}
	return names, nil
}

// InGroups returns those of some nodes that belong to one of the groups.
func InGroups(nodes []string, groups ...string) (members []string) {
	for _, node := range nodes {
		if group, _ := SplitNodeName(node); slices.Contains(groups, group) {
			members = append(members, node)
		}
	}
	return members
}
