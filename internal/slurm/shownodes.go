package slurm

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The nodes are read from the text of `scontrol show nodes`, as slurm_sprint_node_table prints it in 24.11.5.
// sinfo lacks the time of a timed resume, and scontrol's JSON takes ten times as much of the processor.

// ReadNodes is Reader.Nodes for the controller's own agent.
func ReadNodes(ctx context.Context, runner Runner) (map[string]Node, error) {
	out, err := output(ctx, runner, "env", "SLURM_TIME_FORMAT=%s", "scontrol", "--all", "show", "nodes")
	if err != nil {
		return nil, err
	}
	return parseNodes(string(out))
}

const (
	emptyNodeList = "No nodes in the system\n"
	// Each node's record begins with nodeStart at the margin, and ends with an empty line.
	nodeStart = "NodeName="
	// The record's other lines are indented, and the further lines of a reason more deeply.
	fieldIndent  = "   "
	reasonIndent = fieldIndent + "       "
)

// parseNodes takes nothing for an empty cluster but scontrol's own word for one, as unknown is not idle.
func parseNodes(out string) (map[string]Node, error) {
	if out == emptyNodeList {
		return map[string]Node{}, nil
	}
	records, begins := strings.CutPrefix(out, nodeStart)
	if !begins || !strings.HasSuffix(records, "\n\n") {
		return nil, fmt.Errorf("scontrol printed %.60q, which is not a whole list of nodes", out)
	}
	nodes := map[string]Node{}
	for record := range strings.SplitSeq(records, "\n\n"+nodeStart) {
		name, _, _ := strings.Cut(record, " ")
		node := parseNode(record)
		if node.State == "" {
			return nil, fmt.Errorf("scontrol printed no state for the node %.60q", name)
		}
		nodes[name] = node
	}
	return nodes, nil
}

// parseNode knows a line by its first field. It stops at the free text that ends a record, which could look like any line.
func parseNode(record string) Node {
	node := Node{SlurmdStarted: time.Unix(0, 0)}
	for rest := record; rest != ""; {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		name, value, _ := strings.Cut(strings.TrimPrefix(line, fieldIndent), "=")
		switch name {
		case "AvailableFeatures":
			node.Features = strings.TrimPrefix(value, "(null)")
		case "Gres":
			node.Gres = strings.TrimPrefix(value, "(null)")
		case "State":
			node.setState(fieldOf(line, "State"))
			node.Weight, _ = strconv.Atoi(fieldOf(line, "Weight")) // it is always a number
		case "NextState":
			node.NextState = value
		case "BootTime":
			seconds, _ := strconv.ParseInt(fieldOf(line, "BootTime"), 10, 64) // None is 0
			node.SlurmdStarted = time.Unix(seconds, 0)
		case "LastBusyTime":
			node.Timed = !timeOf(fieldOf(line, "ResumeAfterTime")).IsZero()
		case "Reason":
			node.Reason = parseReason(value, rest)
			return node
		case "Comment", "Extra":
			return node
		}
	}
	return node
}

// fieldOf returns a value from an indented line of Name=value fields, none of which has a space.
func fieldOf(line, name string) string {
	_, rest, _ := strings.Cut(line, " "+name+"=")
	value, _, _ := strings.Cut(rest, " ")
	return value
}

// reasonStamp is who gave a reason and when, which scontrol adds to its first line.
var reasonStamp = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(` \[[^\[\]]*@\d+\]$`) })

func parseReason(firstLine, following string) string {
	reason := reasonStamp().ReplaceAllString(firstLine, "")
	for line := range strings.SplitSeq(following, "\n") {
		more, continues := strings.CutPrefix(line, reasonIndent)
		if !continues {
			break
		}
		reason += "\n" + more
	}
	return reason
}

// setState reads a base state and its flags, such as IDLE+CLOUD+POWERED_DOWN.
func (n *Node) setState(state string) {
	n.State = strings.ReplaceAll(state, "+?", "") // a flag that node_state_flag_string has no name for
	flags := strings.Split(n.State, "+")
	is := func(flag string) bool { return slices.Contains(flags, flag) }

	n.Allocated = is("ALLOCATED") || is("MIXED")
	n.Completing = is("COMPLETING")
	n.Down = is("DOWN")
	n.Drained = is("DRAIN") || is("FAIL")
	n.Silent = is("NOT_RESPONDING")
	n.RebootRequested = is("REBOOT_REQUESTED")
	n.RebootIssued = is("REBOOT_ISSUED")
	n.PowerUpAsked = is("POWER_UP")
	n.PowerDownAsked = is("POWER_DOWN")
	switch {
	case is("POWERING_DOWN"):
		n.Power = PoweringDown
	case is("POWERING_UP"):
		n.Power = PoweringUp
	case is("POWERED_DOWN"):
		n.Power = Off
	default:
		n.Power = On
	}
}
