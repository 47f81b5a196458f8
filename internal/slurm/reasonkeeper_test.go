package slurm

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

func TestWhichReasonsAreCorrected(t *testing.T) {
	const bySlurmctld = "drain_nodes: node a-1 state set to DRAIN\n"
	update := func(reason, state string) string {
		return fmt.Sprintf("update_node: node a-1 reason set to: %s\nupdate_node: node a-1 state set to %s\n", reason, state)
	}
	for name, c := range map[string]struct{ log, reason, want string }{
		"an old reason on Slurm's drain":   {update("repair", "DRAINED") + update("none", "IDLE") + bySlurmctld, "none", drainedBySlurm},
		"Slurm's own reason":               {bySlurmctld, "Epilog error", ""},
		"an administrator's, just after":   {bySlurmctld + update("mine", "DRAINED"), "mine", ""},
		"a power-down that was asked for":  {bySlurmctld + "powering down node a-1\n", "POWER_DOWN_ASAP", ""},
		"an administrator's, overwritten":  {update("repair", "DRAINING") + update("Kill task failed", "DRAINING"), "Kill task failed", "repair"},
		"an administrator's, since lifted": {update("repair", "DRAINING") + update("none", "IDLE") + update("Kill task failed", "DRAINING"), "Kill task failed", ""},
		"Muster's, overwritten":            {update(Reason("old"), "DRAINING") + update("Kill task failed", "DRAINING"), "Kill task failed", ""},
	} {
		keeper := NewReasonKeeper()
		for line := range strings.Lines(c.log) {
			keeper.Hear(link.Message{Daemon: ControllerDaemonName, Text: strings.TrimSpace(line)})
		}
		got := ""
		for reason := range keeper.corrections(maps.Clone(keeper.doubtful), map[string]Node{"a-1": {Drained: true, Reason: c.reason}}) {
			got += reason
		}
		if got != c.want {
			t.Errorf("%s: the reason becomes %q, want %q", name, got, c.want)
		}
	}
}
