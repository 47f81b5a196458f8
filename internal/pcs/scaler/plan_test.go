package scaler

import (
	"cmp"
	"flag"
	"maps"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/slurm"
)

// The defaults are set before the flags are parsed, so -rapid.seed still overrides them.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

const mostNodes = 6

var liveStates = []cluster.InstanceState{cluster.Running, cluster.Pending, cluster.Booting, cluster.Registered, cluster.Terminating}

// anyWorld draws every mix of states, also those that should never arise.
func anyWorld(t *rapid.T) World {
	flag := func(name string) bool { return rapid.IntRange(0, 3).Draw(t, name) == 3 }
	group := Group{Name: "grp", Nodes: rapid.IntRange(0, mostNodes).Draw(t, "nodes"), OnTrial: flag("on trial")}
	group.Max = rapid.IntRange(0, group.Nodes).Draw(t, "max")
	group.Min = rapid.IntRange(0, group.Max).Draw(t, "min")
	if flag("paused") {
		group.Paused = "boots fail"
	}
	if flag("short") {
		group.Shortage, group.Fits = "no room", rapid.IntRange(0, mostNodes).Draw(t, "fits")
	}
	world := World{Now: epoch, Groups: []Group{group}, Nodes: map[string]slurm.Node{}, Instances: map[string]Instance{}}
	for i := 1; i <= group.Nodes; i++ {
		name := slurm.NodeName(group.Name, i)
		if rapid.IntRange(0, 9).Draw(t, "known") < 9 {
			world.Nodes[name] = slurm.Node{
				Power:     slurm.Power(rapid.IntRange(0, 3).Draw(t, "power")),
				Allocated: rapid.Bool().Draw(t, "allocated"), Completing: flag("completing"), Down: flag("down"), Drained: flag("drained"),
				PowerUpAsked: flag("up asked"), PowerDownAsked: flag("down asked"),
				Reason: rapid.SampledFrom([]string{slurm.ReasonPrefix + "ours", "an admin's", "Not responding"}).Draw(t, "reason"),
			}
		}
		if rapid.Bool().Draw(t, "occupied") {
			world.Instances[name] = Instance{
				ID:          name,
				State:       rapid.SampledFrom(liveStates).Draw(t, "state"),
				Outdated:    rapid.Bool().Draw(t, "outdated"),
				InterruptAt: rapid.SampledFrom([]time.Time{{}, {}, epoch.Add(time.Second), epoch.Add(time.Hour)}).Draw(t, "interruption"),
				LaunchedAt:  epoch.Add(-rapid.SampledFrom([]time.Duration{time.Second, time.Hour}).Draw(t, "age")),
				Dead:        rapid.SampledFrom([]string{"", "", "crashed"}).Draw(t, "dead"),
			}
		}
	}
	return world
}

// checkSafety holds what must be true of every plan.
func checkSafety(t *rapid.T, world World, plan Plan) {
	group := world.Groups[0]
	size := len(world.Instances) + len(plan.Launch)
	if len(plan.Launch) > 0 && (size > group.Max || group.Paused != "" || group.Shortage != "" && size > group.Fits) {
		t.Fatalf("launches %v with %d instances, for %+v", plan.Launch, len(world.Instances), group)
	}
	for _, launch := range plan.Launch {
		_, index := slurm.SplitNodeName(launch.Node)
		if _, occupied := world.Instances[launch.Node]; occupied || index > group.Max {
			t.Fatalf("launches %s, which is occupied or surplus", launch.Node)
		}
	}
	for name, node := range world.Nodes {
		instance, occupied := world.Instances[name]
		ended := slices.ContainsFunc(plan.End, func(e End) bool { return occupied && e.InstanceID == instance.ID })
		reset := slices.Contains(slices.Concat(slices.Collect(maps.Values(plan.Reset))...), name)
		drained := slices.Contains(slices.Concat(slices.Collect(maps.Values(plan.Drain))...), name)
		healthy := occupied && instance.Dead == "" && instance.State != cluster.Terminating &&
			(!node.Lapsed() || node.Busy()) && node.Power == slurm.On
		_, index := slurm.SplitNodeName(name)
		keeps, shrinks := plan.Shrink[group.Name]

		switch {
		case healthy && (ended || reset):
			t.Fatalf("harms %s, which is up", name)
		case node.Busy() && slices.Contains(plan.PowerDown, name):
			t.Fatalf("powers down %s, which is busy", name)
		case shrinks && index > keeps && (occupied || node.Busy() || !node.OutOfService()):
			t.Fatalf("drops %s, which has or may get a job", name)
		case node.HeldByAdmin() && (drained && !slices.Contains(plan.Drain[node.Reason], name) ||
			slices.Contains(plan.Resume, name) || slices.Contains(plan.Release, name) ||
			reset && !slices.Contains(plan.Reset[node.Reason], name)):
			t.Fatalf("overrides the administrator on %s", name)
		case healthy && index > group.Max && instance.State == cluster.Running && !node.OutOfService() && !node.PowerDownAsked && !drained:
			t.Fatalf("does not drain %s, which is surplus", name)
		}
	}
}

func TestEveryPlanIsSafe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		world := anyWorld(t)
		plan := MakePlan(world)
		checkSafety(t, world, plan)
		if again := MakePlan(world); !reflect.DeepEqual(plan, again) {
			t.Fatalf("one world gave %+v and %+v", plan, again)
		}
	})
}

func TestNothingIsDoneAboutNodesThatSlurmDoesNotList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		world := anyWorld(t)
		world.Nodes = nil
		if plan := MakePlan(world); plan.Acts() {
			t.Fatalf("plans %+v", plan)
		}
	})
}

func TestInstanceThatSlurmLeftBehindIsEnded(t *testing.T) {
	launched := epoch.Add(-time.Minute)
	for name, c := range map[string]struct {
		slurmdStarted, launchedAt time.Time
		want                      cluster.Reason
	}{
		"still booting":                       {launched.Add(-time.Hour), launched, ""},
		"came and went with no server around": {launched.Add(time.Second), launched, cluster.SchedulerRequested},
		"never came":                          {time.Time{}, epoch.Add(-time.Hour), cluster.BootstrapFailed},
	} {
		plan := MakePlan(World{
			Now: epoch, Groups: []Group{{Name: "grp", Max: 1, Nodes: 1}},
			Nodes:     map[string]slurm.Node{"grp-1": {Power: slurm.Off, SlurmdStarted: c.slurmdStarted}},
			Instances: map[string]Instance{"grp-1": {ID: "i-1", State: cluster.Registered, LaunchedAt: c.launchedAt}},
		})
		if got := append(plan.End, End{})[0].Reason; got != c.want {
			t.Errorf("%s: ended with %q, want %q", name, got, c.want)
		}
	}
}

func TestSurplusNodeTakesNoJobWhileItShutsDown(t *testing.T) {
	for _, state := range []cluster.InstanceState{cluster.Running, cluster.Terminating} {
		plan := MakePlan(World{
			Groups:    []Group{{Name: "grp", Nodes: 1}},
			Nodes:     map[string]slurm.Node{"grp-1": {Power: slurm.PoweringDown}},
			Instances: map[string]Instance{"grp-1": {ID: "i-1", State: state}},
		})
		if len(plan.Drain) != 1 {
			t.Errorf("for an instance that is %s, the plan is %+v", state, plan)
		}
	}
}

func TestSurplusNodeStaysWhileSlurmWouldPutItBackInService(t *testing.T) {
	for name, c := range map[string]struct {
		node    slurm.Node
		dropped bool
	}{
		"drained":                 {slurm.Node{Drained: true}, true},
		"drained for a set time":  {slurm.Node{Drained: true, Timed: true}, false},
		"drained until it is off": {slurm.Node{Drained: true, PowerDownAsked: true}, false},
	} {
		plan := MakePlan(World{Groups: []Group{{Name: "grp", Nodes: 1}}, Nodes: map[string]slurm.Node{"grp-1": c.node}})
		if _, dropped := plan.Shrink["grp"]; dropped != c.dropped {
			t.Errorf("for a node that is %s, the plan is %+v", name, plan)
		}
	}
}

func TestWhichIdleStaticNodesArePoweredDown(t *testing.T) {
	drained := func(reason string) slurm.Node { return slurm.Node{Power: slurm.On, Drained: true, Reason: reason} }
	ours := drained(slurm.Reason("outdated"))
	for name, c := range map[string]struct {
		first, second     slurm.Node
		outdated, onTrial bool
		want              []string
	}{
		"all that are outdated":      {ours, ours, true, false, []string{"grp-1", "grp-2"}},
		"one canary":                 {ours, ours, true, true, []string{"grp-1"}},
		"none while the canary goes": {slurm.Node{Power: slurm.PoweringDown}, ours, true, true, nil},
		"not an administrator's":     {drained("repair"), ours, true, true, []string{"grp-2"}},
		"only for its own fault":     {drained("Prolog error"), drained("Kill task failed (JobId=7)"), false, false, []string{"grp-2"}},
	} {
		instance := Instance{State: cluster.Running, Outdated: c.outdated}
		plan := MakePlan(World{
			Groups:    []Group{{Name: "grp", Min: 2, Max: 2, Nodes: 2, OnTrial: c.onTrial}},
			Nodes:     map[string]slurm.Node{"grp-1": c.first, "grp-2": c.second},
			Instances: map[string]Instance{"grp-1": instance, "grp-2": instance},
		})
		if !slices.Equal(plan.PowerDown, c.want) {
			t.Errorf("%s: powers down %q, want %q", name, plan.PowerDown, c.want)
		}
	}
}

func TestJobsOfALostNode(t *testing.T) {
	plan := MakePlan(World{
		JobsKnown: true, Groups: []Group{{Name: "grp", Max: 1, Nodes: 1}},
		Nodes: map[string]slurm.Node{"grp-1": {Power: slurm.On, Allocated: true}},
		Jobs: []slurm.Job{
			{Ref: "running", Nodes: "grp-1", State: slurm.JobRunning, Requeues: true},
			{Ref: "failed", Nodes: "grp-1", State: slurm.JobCompleting, Requeues: true, Failed: true},
			{Ref: "done", Nodes: "grp-1", State: slurm.JobCompleting, Requeues: true},
			{Ref: "begun, once only", Nodes: "grp-1", State: slurm.JobRunning},
			{Ref: "not begun, once only", Nodes: "grp-1", State: slurm.JobConfiguring},
		},
	})
	if !slices.Equal(plan.Lost, []string{"grp-1"}) || !slices.Equal(plan.RunAgain, []slurm.JobRef{"failed"}) ||
		!slices.Equal(slurm.RefsOf(plan.SendBack), []slurm.JobRef{"not begun, once only"}) ||
		plan.Restart["running"] != restartPromptly || plan.Restart["failed"] != restartAfterRetries {
		t.Fatalf("the plan is %+v", plan)
	}
}

func TestAJobLaunchedOnADeadNodeWaitsForSlurmToGiveUp(t *testing.T) {
	died := epoch.Add(1700 * time.Millisecond)
	for name, c := range map[string]struct {
		started, now time.Duration
		host         string
		vacant       bool
		restarted    time.Duration
		state        string
		want         time.Duration
	}{
		"launched before the death":   {started: 0, now: 2 * time.Second, host: "grp-1", want: restartPromptly},
		"launched in the same second": {started: time.Second, now: 2 * time.Second, host: "grp-1", want: 15 * time.Second},
		"launched after it":           {started: 3 * time.Second, now: 9 * time.Second, host: "grp-1", want: 10 * time.Second},
		"cancelled since":             {started: time.Second, now: 2 * time.Second, host: "grp-1", state: slurm.JobCompleting, want: 15 * time.Second},
		"Slurm has given up":          {started: 3 * time.Second, now: time.Minute, host: "grp-1", want: restartPromptly},
		"its script is elsewhere":     {started: 3 * time.Second, now: 4 * time.Second, host: "grp-2", want: restartPromptly},
		"slurmctld has restarted":     {started: 3 * time.Second, restarted: 4 * time.Second, now: 5 * time.Second, host: "grp-1", want: restartPromptly},
		"the death's time is unknown": {started: 0, now: 9 * time.Second, host: "grp-1", vacant: true, want: 7 * time.Second},
	} {
		world := World{
			Now: epoch.Add(c.now), SlurmctldStartedAt: epoch.Add(c.restarted), JobsKnown: true, Groups: []Group{{Name: "grp", Max: 1, Nodes: 1}},
			Nodes: map[string]slurm.Node{"grp-1": {Power: slurm.On, Allocated: true}},
			Jobs:  []slurm.Job{{Ref: "1", Nodes: "grp-[1-2]", ScriptHost: c.host, State: cmp.Or(c.state, slurm.JobRunning), Started: epoch.Add(c.started)}},
		}
		if !c.vacant {
			world.Instances = map[string]Instance{"grp-1": {State: cluster.Running, Dead: "it has disappeared", DiedAt: died}}
		}
		plan := MakePlan(world)
		if got := plan.Restart["1"]; got != c.want {
			t.Errorf("%s: the job starts again after %s, want %s", name, got, c.want)
		}

		// Once off, the node is given back when the job may start. If Slurm has lifted its down, it is launched then.
		reason := slices.Collect(maps.Keys(plan.Reset))[0]
		world.Instances, world.Jobs, world.Groups[0].Min = nil, nil, 1
		for _, down := range []bool{true, false} {
			world.Nodes["grp-1"] = slurm.Node{Down: down, Reason: reason}
			for _, after := range []time.Duration{restartPromptly, c.want} {
				world.Now = epoch.Add(c.now + after)
				if next := MakePlan(world); next.Acts() != (after == c.want) {
					t.Errorf("%s: after %s, with down = %t, the plan is %+v", name, after, down, next)
				}
			}
		}
	}
}

func TestStaticGroupThatIsShortOfRoomStillGetsACanary(t *testing.T) {
	drained := slurm.Node{Power: slurm.On, Drained: true, Reason: slurm.Reason("outdated")}
	old := Instance{State: cluster.Running, Outdated: true}
	world := World{
		Groups: []Group{{Name: "grp", Min: 4, Max: 4, Nodes: 4, OnTrial: true, Shortage: "no room", Fits: 3}},
		Nodes: map[string]slurm.Node{
			"grp-1": drained, "grp-2": drained, "grp-3": drained, "grp-4": {Down: true, Reason: slurm.Reason("no room")},
		},
		Instances: map[string]Instance{"grp-1": old, "grp-2": old, "grp-3": old},
	}
	if plan := MakePlan(world); !slices.Equal(plan.PowerDown, []string{"grp-1"}) {
		t.Fatalf("powers down %q, want one to make room", plan.PowerDown)
	}
	world.Nodes["grp-1"] = slurm.Node{}
	delete(world.Instances, "grp-1")
	if plan := MakePlan(world); len(plan.PowerDown) > 0 || len(plan.Launch) != 1 {
		t.Fatalf("want the rest to wait for one launch; the plan is %+v", plan)
	}
}

func TestNodeIsKeptFromJobsWhileItsLastInstanceLingers(t *testing.T) {
	waiting := slurm.Node{Power: slurm.PoweringUp, Allocated: true}
	batch := []slurm.Job{{Ref: "1", Nodes: "grp-1", State: slurm.JobConfiguring}}
	srun := []slurm.Job{{Ref: "1", Nodes: "grp-1", State: slurm.JobConfiguring, Interactive: true}}
	for name, c := range map[string]struct {
		node                     slurm.Node
		jobs                     []slurm.Job
		ending                   time.Duration
		stuck                    bool
		drained, reset, sentBack int
	}{
		"a container, about to go":     {node: slurm.Node{Power: slurm.PoweringDown}, ending: lingerIdle / 2},
		"a machine, which takes long":  {node: slurm.Node{Power: slurm.PoweringDown}, ending: lingerIdle, drained: 1},
		"it is off, and may get a job": {node: slurm.Node{Power: slurm.Off}, ending: lingerIdle, reset: 1},
		"out of service already":       {node: slurm.Node{Down: true, Reason: "repair"}, ending: time.Hour},
		"a job waits a little":         {node: waiting, jobs: batch, ending: lingerUnderJob / 2},
		"a job goes elsewhere":         {node: waiting, jobs: batch, ending: lingerUnderJob, reset: 1, sentBack: 1},
		"srun waits while it may end":  {node: waiting, jobs: srun, ending: time.Minute},
		"srun does not wait for ever":  {node: waiting, jobs: srun, ending: time.Hour, stuck: true, reset: 1},
	} {
		plan := MakePlan(World{
			Now: epoch, Groups: []Group{{Name: "grp", Max: 1, Nodes: 1}},
			Nodes: map[string]slurm.Node{"grp-1": c.node}, Jobs: c.jobs, JobsKnown: true,
			Instances: map[string]Instance{
				"grp-1": {ID: "i-1", State: cluster.Terminating, EndingAt: epoch.Add(-c.ending), Stuck: c.stuck},
			},
		})
		if len(plan.Drain) != c.drained || len(plan.Reset) != c.reset || len(plan.SendBack) != c.sentBack || len(plan.Launch) > 0 {
			t.Errorf("%s: the plan is %+v", name, plan)
		}
	}
}

func TestOnlyTheGroupsOfAProviderThatIsAwayAreLeftAlone(t *testing.T) {
	wanted := slurm.Node{Power: slurm.PoweringUp, Allocated: true}
	plan := MakePlan(World{
		Now:       epoch,
		Groups:    []Group{{Name: "away", Max: 2, Nodes: 2, ProviderAway: true}, {Name: "here", Max: 1, Nodes: 1}},
		Nodes:     map[string]slurm.Node{"away-1": {Power: slurm.PoweringDown}, "away-2": wanted, "here-1": wanted},
		Instances: map[string]Instance{"away-1": {ID: "i-1", State: cluster.Running}},
	})
	if len(plan.End) > 0 || !slices.Equal(plan.Launch, []Launch{{"here-1", cluster.SchedulerRequested}}) {
		t.Fatalf("the plan is %+v", plan)
	}
}

func TestALostRunStartsAgainPromptly(t *testing.T) {
	plan := MakePlan(World{LostRuns: []slurm.JobRef{"7"}})
	if !plan.Acts() || plan.Restart["7"] != restartPromptly {
		t.Fatalf("the plan is %+v", plan)
	}
}

func TestOnlyTheNodeWhoseNameAnOrphanHasIsKeptFromJobs(t *testing.T) {
	wanted := slurm.Node{Power: slurm.PoweringUp, Allocated: true}
	plan := MakePlan(World{
		Now: epoch, Groups: []Group{{Name: "grp", Max: 2, Nodes: 2}},
		Nodes: map[string]slurm.Node{"grp-1": wanted, "grp-2": wanted}, Orphans: map[string]instances.Orphan{"grp-1": {}},
		Jobs: []slurm.Job{{Ref: "1", Nodes: "grp-1", State: slurm.JobConfiguring}}, JobsKnown: true,
	})
	launchesTheOther := slices.Equal(plan.Launch, []Launch{{"grp-2", cluster.SchedulerRequested}})
	if !slices.Equal(sortedValues(plan.Reset), []string{"grp-1"}) || len(plan.SendBack) != 1 || !launchesTheOther {
		t.Fatalf("the plan is %+v", plan)
	}
}

func TestAJobOnAnOrphanIsNotHastenedWhileThatMayStillRunIt(t *testing.T) {
	world := World{
		Now: epoch, Groups: []Group{{Name: "grp", Max: 1, Nodes: 1}},
		Nodes:   map[string]slurm.Node{"grp-1": {Power: slurm.On, Allocated: true}},
		Orphans: map[string]instances.Orphan{"grp-1": {FoundAt: epoch}},
		Jobs:    []slurm.Job{{Ref: "1", Nodes: "grp-1", State: slurm.JobRunning, Requeues: true}}, JobsKnown: true,
	}
	if plan := MakePlan(world); plan.Acts() {
		t.Errorf("want a wait for the orphan to go; the plan is %+v", plan)
	}
	world.Now = epoch.Add(lingerUnderJob)
	if plan := MakePlan(world); len(plan.Reset) != 1 || len(plan.Lost)+len(plan.Restart) > 0 {
		t.Errorf("want Slurm to end the run in its own time; the plan is %+v", plan)
	}
	world.Orphans = nil
	if plan := MakePlan(world); len(plan.Lost) != 1 || plan.Restart["1"] != restartPromptly {
		t.Errorf("want a prompt restart once the orphan has gone; the plan is %+v", plan)
	}
}

func TestOneLaunchTriesWhetherAShortageIsOver(t *testing.T) {
	wanted := slurm.Node{Power: slurm.PoweringUp, Allocated: true}
	for first, want := range map[cluster.InstanceState]int{cluster.Terminating: 1, cluster.Pending: 0, cluster.Booting: 2} {
		plan := MakePlan(World{
			Now: epoch, Groups: []Group{{Name: "grp", Max: 3, Nodes: 3, RanOutAt: new(0)}},
			Nodes:     map[string]slurm.Node{"grp-1": wanted, "grp-2": wanted, "grp-3": wanted},
			Instances: map[string]Instance{"grp-1": {ID: "i-1", State: first, LaunchedAt: epoch, EndingAt: epoch}},
		})
		if len(plan.Launch) != want {
			t.Errorf("beside an instance that is %s, the launches are %v, want %d", first, plan.Launch, want)
		}
	}
}

// A slurmctld that was killed may come back with a job running on a node that it takes to be powering up.
func TestAJobOnADeadNodeStartsAgainThoughSlurmForgotThatTheNodeCameUp(t *testing.T) {
	for state, wantLost := range map[string]int{slurm.JobRunning: 1, slurm.JobConfiguring: 0} {
		plan := MakePlan(World{
			Now: epoch, Groups: []Group{{Name: "grp", Max: 1, Nodes: 1}},
			Nodes:     map[string]slurm.Node{"grp-1": {Power: slurm.PoweringUp, Allocated: true}},
			Instances: map[string]Instance{"grp-1": {ID: "i-1", State: cluster.Running, Dead: "crashed"}},
			Jobs:      []slurm.Job{{Ref: "1", Nodes: "grp-1", State: state}}, JobsKnown: true,
		})
		if len(plan.End) != 1 || len(plan.Lost) != wantLost || len(plan.Restart) != wantLost {
			t.Errorf("with a job that is %s, the plan is %+v", state, plan)
		}
	}
}
