package slurm

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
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

// shownNode is a node's record as scontrol 24.11.5 prints it.
func shownNode(name, state, reason string) string {
	if reason != "" {
		first, more, _ := strings.Cut(reason, "\n")
		reason = "\n   Reason=" + first + " [root@1700000100]"
		if more != "" {
			reason += "\n          " + more
		}
	}
	return fmt.Sprintf(`NodeName=%[1]s Arch=x86_64 CoresPerSocket=1
   CPUAlloc=0 CPUEfctv=1 CPUTot=1 CPULoad=0.00
   AvailableFeatures=a,b
   ActiveFeatures=a
   Gres=(null)
   NodeAddr=%[1]s NodeHostName=%[1]s Version=24.11.5
   RealMemory=1945 AllocMem=0 FreeMem=N/A Sockets=1 Boards=1
   State=%s ThreadsPerCore=1 TmpDisk=0 Weight=7 Owner=N/A MCS_label=N/A
   Partitions=batch
   BootTime=1700000000 SlurmdStartTime=1700000001
   LastBusyTime=Unknown ResumeAfterTime=None
   CfgTRES=cpu=1,mem=1945M,billing=1
   AllocTRES=
   CurrentWatts=0 AveWatts=0
   %s

`, name, state, reason)
}

func TestNodesAreReadWhateverTheirFreeText(t *testing.T) {
	const reason = "State=IDLE [see@1] ticket\nBootTime=1"
	timed := strings.Replace(shownNode("a-2", "IDLE+DRAIN+?", reason), "ResumeAfterTime=None", "ResumeAfterTime=1700000200", 1)
	commented := strings.TrimSuffix(shownNode("a-3", "IDLE", ""), "\n\n") + "\n   Comment=was\nState=DOWN\n\n   Reason=x\n\n"
	nodes, err := parseNodes(shownNode("a-1", "IDLE", "") + timed + commented)
	plain := Node{Power: On, State: "IDLE", Features: "a,b", Weight: 7, SlurmdStarted: time.Unix(1700000000, 0)}
	drained := plain
	drained.State, drained.Drained, drained.Timed, drained.Reason = "IDLE+DRAIN", true, true, reason
	if want := map[string]Node{"a-1": plain, "a-2": drained, "a-3": plain}; err != nil || !maps.Equal(nodes, want) {
		t.Errorf("got %+v, %v\nwant %+v", nodes, err, want)
	}
	if nodes, err := parseNodes(emptyNodeList); err != nil || len(nodes) != 0 {
		t.Errorf("a cluster without nodes reads as %v, %v", nodes, err)
	}
	for _, out := range []string{"", "NodeName=a-1 \n\n", strings.TrimSpace(shownNode("a-1", "IDLE", ""))} {
		if nodes, err := parseNodes(out); err == nil {
			t.Errorf("%q reads as %v", out, nodes)
		}
	}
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
		output := shownNode("a-1", c.state, c.reason)
		nodes, err := ReadNodes(t.Context(), cannedMachine{output: output})
		if n := nodes["a-1"]; n.Power != c.power || n.Busy() != c.busy || n.HeldByAdmin() != c.admin || n.HeldByMuster() != c.muster ||
			n.State != c.state || n.SlurmdStarted.Unix() != 1700000000 {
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

func TestANodesInstanceChangesNothingThatIsRead(t *testing.T) {
	for _, reason := range []string{"", "two\nlines"} {
		plain := shownNode("a-1", "IDLE+DRAIN", reason)
		want, _ := parseNodes(plain)
		got, err := parseNodes(strings.TrimSuffix(plain, "\n\n") + "\n   InstanceId=i-0abc InstanceType=c7a.large\n\n")
		if err != nil || !maps.Equal(got, want) || got["a-1"].Reason != reason {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}
