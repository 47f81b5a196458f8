package slurm

import "testing"

func TestWhoHoldsANode(t *testing.T) {
	for _, c := range []struct {
		node Node
		want string
	}{
		{Node{Reason: "repair"}, "nobody"},
		{Node{Down: true}, "admin"},
		{Node{Drained: true, Reason: Reason("a : b")}, "muster"},
		{Node{Down: true, Reason: "repair : Not responding"}, "nobody"},
		{Node{Down: true, Drained: true, Reason: "repair : Not responding"}, "admin"},
		{Node{Drained: true, Reason: "muster: old : reboot issued"}, "muster"},
		{Node{Drained: true, Reason: "muster: old : Low CPUs"}, "nobody"},
		{Node{Drained: true, Reason: "Prolog error"}, "nobody"},
		{Node{Drained: true, Reason: "Prolog error, which I am looking into"}, "admin"},
		{Node{Drained: true, Reason: "SlurmdSpoolDir is full"}, "nobody"},
		{Node{Drained: true, Reason: "Job step not running"}, "nobody"},
		{Node{Drained: true, Reason: "gres/gpu count reported lower than configured (0 < 1), Low CPUs"}, "nobody"},
		{Node{Drained: true, Reason: "Low RealMemory (reported:500 < 100.00% of configured:1000)"}, "nobody"},
		{Node{Drained: true, Reason: "Low CPUs seen, ticket 12"}, "admin"},
		{Node{Drained: true, Reason: "gres/gpu 3 is broken"}, "admin"},
		{Node{Down: true, Reason: "Failed to set node feature(s): 'a,b'"}, "nobody"},
		{Node{Drained: true, Reason: "repair : " + drainedBySlurm}, "nobody"},
		{Node{Down: true, RebootIssued: true, Reason: "muster: old : reboot issued"}, "nobody"},
		{Node{Down: true, Drained: true, RebootIssued: true, Reason: "none : Reboot ASAP : reboot issued"}, "nobody"},
		{Node{Down: true, Reason: "reboot issued : reboot complete"}, "admin"},
	} {
		got := map[[2]bool]string{{false, false}: "nobody", {true, false}: "muster", {false, true}: "admin"}[[2]bool{c.node.HeldByMuster(), c.node.HeldByAdmin()}]
		if got != c.want {
			t.Errorf("%+v is held by %q, want %s", c.node, got, c.want)
		}
	}
}
