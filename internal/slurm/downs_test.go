package slurm

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// commandLog is a Runner that notes what it is asked to run.
type commandLog []string

func (l *commandLog) Run(_ context.Context, args []string, _, _ io.Writer) (int, error) {
	*l = append(*l, strings.Join(args, "|"))
	return 0, nil
}

func TestDownKeeperRestoresOnlyWhatSlurmLifted(t *testing.T) {
	const (
		reason     = "update_node: node a-1 reason set to: "
		repair     = reason + "bad disk"
		down       = "update_node: node a-1 state set to DOWN"
		answered   = "node_did_resp: node a-1 returned to service"
		registered = "node a-1 returned to service"
		resumed    = "update_node: node a-1 state set to IDLE"
		muchLater  = ""
	)
	for name, test := range map[string]struct {
		log      []string
		restored bool
	}{
		"lifted by an answer":      {[]string{repair, down, answered}, true},
		"lifted by a registration": {[]string{repair, down, registered}, true},
		"another node reboots":     {[]string{repair, down, "reboot request queued for nodes a-[2-3]", answered}, true},
		"still down":               {[]string{repair, down}, false},
		"another node returns":     {[]string{repair, down, "node a-2 returned to service"}, false},
		"resumed":                  {[]string{repair, down, resumed, answered}, false},
		"set idle once lifted":     {[]string{repair, down, answered, resumed}, false},
		"a resume came too late":   {[]string{repair, down, answered, "Invalid node state transition requested for node a-1 from=IDLE to=RESUME"}, false},
		"explained again":          {[]string{reason + "unknown", down, repair, answered}, true},
		"no time limit":            {[]string{"update_node: node a-1 will be resumed on 0", repair, down, answered}, true},
		"pinned":                   {[]string{repair, down, repair, "update_node: node a-1 state set to DRAINED", answered}, false},
		"rebooted":                 {[]string{repair, down, "reboot request queued for nodes a-[1-2]", registered}, false},
		"down by Muster":           {[]string{reason + Reason("lost"), down, answered}, false},
		"down by Slurm":            {[]string{answered}, false},
		"another node's reason":    {[]string{"update_node: node a-2 reason set to: bad disk", down, answered}, false},
		"an earlier reason":        {[]string{repair, resumed, down, answered}, false},
		"a reason like a message":  {[]string{repair, down, reason + registered}, false},
		"a name used again":        {[]string{repair, down, muchLater, answered}, false},
	} {
		t.Run(name, func(t *testing.T) {
			var keeper DownKeeper
			var ran, want commandLog
			now, due := time.Unix(1e9, 0), false
			for _, text := range test.log {
				if text == muchLater {
					now = now.Add(downRemembered)
				}
				due = keeper.Hear(link.Message{Time: now, Daemon: ControllerDaemonName, Text: text})
			}
			for range 2 { // the second finds nothing to do
				if err := keeper.Restore(t.Context(), &ran); err != nil {
					t.Fatal(err)
				}
			}
			if test.restored {
				want = commandLog{"scontrol|update|nodename=a-1|state=drain|reason=bad disk"}
			}
			if due != test.restored || !slices.Equal(ran, want) {
				t.Errorf("Hear reported %v and Restore ran %q; want %v and %q", due, ran, test.restored, want)
			}
		})
	}
}

func TestDownKeeperTriesAgainUntilAbandoned(t *testing.T) {
	for _, abandoned := range []bool{false, true} {
		var keeper DownKeeper
		for _, text := range []string{"update_node: node a-1 reason set to: x", "update_node: node a-1 state set to DOWN", "node a-1 returned to service"} {
			keeper.Hear(link.Message{Daemon: ControllerDaemonName, Text: text})
		}
		if keeper.Restore(t.Context(), cannedMachine{code: 1}) == nil {
			t.Fatal("Restore hid a failure")
		}
		if abandoned {
			keeper.Abandon()
		}
		var ran commandLog
		if err := keeper.Restore(t.Context(), &ran); err != nil || (len(ran) == 0) != abandoned {
			t.Errorf("with abandoned = %v, the next Restore ran %q (%v)", abandoned, ran, err)
		}
	}
}

func TestJobsAreTurnedBackUntilALiftedDownIsDrained(t *testing.T) {
	const drained, resumed = "update_node: node a-1 state set to DRAINING", "update_node: node a-1 state set to IDLE"
	anHourAgo := time.Now().Add(-time.Hour)
	hear := func(keeper *DownKeeper, at time.Time, text string) {
		keeper.Hear(link.Message{Time: at, Daemon: ControllerDaemonName, Text: text})
	}
	for name, test := range map[string]struct {
		then   func(*DownKeeper)
		looked bool
	}{
		"not yet drained":    {func(*DownKeeper) {}, true},
		"just restored":      {func(k *DownKeeper) { _ = k.Restore(t.Context(), new(commandLog)) }, true},
		"just drained":       {func(k *DownKeeper) { hear(k, time.Now(), drained) }, true},
		"drained long since": {func(k *DownKeeper) { hear(k, anHourAgo, drained) }, false},
		"resumed":            {func(k *DownKeeper) { hear(k, time.Now(), resumed) }, false},
		"abandoned":          {(*DownKeeper).Abandon, false},
	} {
		var keeper DownKeeper
		for _, text := range []string{"update_node: node a-1 reason set to: x", "update_node: node a-1 state set to DOWN", "node a-1 returned to service"} {
			hear(&keeper, anHourAgo, text)
		}
		test.then(&keeper)
		var ran commandLog
		if _, err := keeper.TurnBackFromDownNode(t.Context(), &ran, HookCall{Nodes: []string{"a-1"}}); err != nil || (len(ran) > 0) != test.looked {
			t.Errorf("%s: the prolog ran %q (%v), and should look for its job: %v", name, ran, err, test.looked)
		}
	}
}

func TestOnlyAnAdministratorsDownOfALiveNodeIsDrained(t *testing.T) {
	nodes := map[string]Node{
		"drained": {Power: On, Down: true, Drained: true, Reason: "repair"},
		"timed":   {Power: On, Down: true, Timed: true, Reason: "repair"},
		"off":     {Power: Off, Down: true, Reason: "repair"},
		"silent":  {Power: On, Down: true, Reason: "Not responding"},
		"ours":    {Power: On, Down: true, Reason: Reason("lost")},
		"resumed": {Power: On, Reason: "repair"},
	}
	if got := MendingDrains(nodes); len(got) > 0 {
		t.Errorf("drained %v", got)
	}
	for name, reason := range map[string]string{"a-1": "repair", "a-2": "repair", "a-3": "fan"} {
		nodes[name] = Node{Power: On, Down: true, Reason: reason}
	}
	if got := MendingDrains(nodes); !maps.EqualFunc(got, ByReason{"repair": {"a-1", "a-2"}, "fan": {"a-3"}}, slices.Equal) {
		t.Errorf("drained %v", got)
	}
}
