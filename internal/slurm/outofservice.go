package slurm

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// ReasonPrefix starts every reason that Muster gives a node or a job.
const ReasonPrefix = "muster: "

// NoCapacity starts the reason of a node for which there is no room, as on PCS.
const NoCapacity = "InsufficientInstanceCapacity"

const (
	// reasonJoint comes before each of the reasons that Slurm adds to a node's own.
	reasonJoint = " : "
	// noReason reads as none does. Without accounting, Slurm never clears a reason.
	noReason = "reason=none"
)

// Reason makes any text one of Muster's reasons: a line that Slurm stores as it is.
func Reason(text string) string {
	text = strings.Map(func(r rune) rune {
		if r == '"' { // scontrol strips those at the ends
			return '\''
		} else if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
	return fmt.Sprintf("%s%.300s", ReasonPrefix, strings.ReplaceAll(text, reasonJoint, " - "))
}

// OutOfService reports whether the node is down or drained.
func (n Node) OutOfService() bool { return n.Down || n.Drained }

// BrokenDown reports whether Slurm has drained the node for a fault of its instance.
func (n Node) BrokenDown() bool {
	_, held := n.hold()
	return n.Drained && !held && slices.ContainsFunc(strings.Split(n.Reason, reasonJoint), isBreakdown)
}

// Lapsed reports whether Slurm has set the node down for its silence.
func (n Node) Lapsed() bool {
	_, held := n.hold()
	return n.Down && n.Silent && !n.rebooting() && !held
}

// hold returns the reason of whoever took the node out of service. It is not
// held if it is in service, or out of it only through a lapse or a mishap.
func (n Node) hold() (reason string, held bool) {
	for i, reason := range slices.Backward(strings.Split(n.Reason, reasonJoint)) {
		lapse := slices.Contains(lapses, reason)
		switch {
		case !n.OutOfService(), isMishap(reason), lapse && !n.Drained, n.rebooting() && reason == "Reboot ASAP":
			return "", false
		case !lapse || i == 0:
			return reason, true
		}
	}
	return "", false
}

// HeldByMuster reports whether Muster took the node out of service.
func (n Node) HeldByMuster() bool {
	reason, held := n.hold()
	return held && strings.HasPrefix(reason, ReasonPrefix)
}

// HoldReason is the reason of whoever took the node out of service, without what Slurm has added.
func (n Node) HoldReason() string {
	reason, _ := n.hold()
	return reason
}

// HeldByAdmin reports whether the node is out of service for a reason that Muster must leave standing.
func (n Node) HeldByAdmin() bool {
	reason, held := n.hold()
	return held && !strings.HasPrefix(reason, ReasonPrefix)
}
