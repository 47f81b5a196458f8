package slurm

import "strings"

// A node is down while it reboots, and Slurm 24.11.5 ends the reboot when a slurmd registers on that down node
// (validate_node_specs). It tells the old slurmd from the new by their boot times, in whole seconds.
//
// Muster's nodes boot so quickly that a reboot can be issued in the second of the last boot. Slurm then lifts the
// down as soon as the old slurmd has taken the order (_node_did_resp), and so never ends the reboot. The node keeps
// REBOOT_ISSUED, with which it is not pinged, powered down or rebooted again, and never gets its next state.

// drainToFinishReboot returns the reason for a drain that ends a reboot which Slurm has lost track of.
//
// Short of a power-down, only a resume clears the flag, and Slurm refuses to resume a node that is in service.
// So a node that is to return is drained in Muster's name. The scaler resumes it, as it does any that it has no cause to hold.
func (n Node) drainToFinishReboot() (reason string, needed bool) {
	switch {
	case !n.RebootIssued || n.Down || n.Power != On || n.HeldByMuster():
		return "", false
	case n.NextState == "DOWN" && !n.wasUndrained():
		return rebootComplete(n.Reason), !n.HeldByAdmin()
	case n.NextState == "" && n.Drained: // The drain is to outlast the reboot, and a resume will clear the flag.
		return "", false
	default:
		return Reason("its reboot is ending"), true
	}
}

// wasUndrained reports whether an administrator has put back a node that was kept down after its reboot. An undrain leaves the reason.
func (n Node) wasUndrained() bool {
	return !n.Drained && strings.HasSuffix(n.Reason, rebootCompleteWords)
}

const rebootCompleteWords = "reboot complete"

// rebootComplete adds to a reason what Slurm does when it leaves a node down after a reboot.
func rebootComplete(reason string) string {
	if reason == "" {
		return rebootCompleteWords
	}
	return reason + reasonJoint + rebootCompleteWords
}
