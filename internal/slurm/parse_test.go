package slurm

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

// cannedMachine answers every command with the same output.
type cannedMachine struct {
	Machine
	output string
	code   int
}

func (m cannedMachine) Run(_ context.Context, _ []string, stdout, _ io.Writer) (int, error) {
	_, err := io.WriteString(stdout, m.output)
	return m.code, err
}

func TestNodeStates(t *testing.T) {
	for _, c := range []struct {
		state, reason       string
		power               Power
		busy, admin, muster bool
	}{
		{state: "IDLE+CLOUD+POWERED_DOWN", power: Off},
		{state: "ALLOCATED+CLOUD+POWERED_DOWN+POWERING_UP", power: PoweringUp, busy: true},
		{state: "MIXED+CLOUD", power: On, busy: true},
		{state: "IDLE+COMPLETING+POWERING_DOWN", power: PoweringDown, busy: true},
		{state: "IDLE+DRAIN", reason: "bad DIMM", power: On, admin: true},
		{state: "IDLE+FAIL", reason: "Not responding", power: On, admin: true},
		{state: "DOWN", reason: "Not responding", power: On},
		{state: "MIXED+DRAIN", reason: "muster: surplus", power: On, busy: true, muster: true},
	} {
		output := fmt.Sprintf(`{"errors":[],"nodes":[{"name":"a-1","reason":%q,"state":["%s"],"boot_time":{"set":true,"number":1700000000}}]}`,
			c.reason, strings.ReplaceAll(c.state, "+", `","`))
		nodes, err := ReadNodes(t.Context(), cannedMachine{output: output})
		if n := nodes["a-1"]; n.Power != c.power || n.Busy() != c.busy || n.HeldByAdmin() != c.admin || n.HeldByMuster() != c.muster ||
			n.State != c.state || n.Booted.Unix() != 1700000000 {
			t.Errorf("%s: got %+v, %v", c.state, n, err)
		}
	}
}

func TestFailedObservationIsNotAnEmptyCluster(t *testing.T) {
	for _, machine := range []cannedMachine{
		{output: `{"nodes":[],"jobs":[],"errors":[{"error":"Unable to contact slurm controller"}]}`},
		{output: `{"nodes":[],"jobs":[]}`, code: 1},
		{output: `{"nodes":[`},
	} {
		_, nodesErr := ReadNodes(t.Context(), machine)
		if _, jobsErr := NewController(machine).Jobs(t.Context()); nodesErr == nil || jobsErr == nil {
			t.Errorf("%+v: got %v and %v", machine, nodesErr, jobsErr)
		}
	}
}

func TestComplaintsLeaveOutTheRoutine(t *testing.T) {
	got := complaints(`slurmctld: error: Configured MailProg is invalid
slurmctld: error: Could not open node state file /x: No such file or directory
slurmctld: error: Bad value "soon" for MaxTime
slurmctld: error: Bad value "soon" for MaxTime
slurmctld: No parameter for mcs plugin
slurmctld: fatal: Unable to process configuration file
`)
	if want := []string{`Bad value "soon" for MaxTime`, "Unable to process configuration file"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestParseVersion(t *testing.T) {
	for text, want := range map[string]Version{"24.11": 2411, "25.05.3": 2505, "25.5": 0, "2411": 0, "ab.cd": 0, "": 0} {
		if got := ParseVersion(text); got != want {
			t.Errorf("%q: got %d, want %d", text, got, want)
		}
	}
}
