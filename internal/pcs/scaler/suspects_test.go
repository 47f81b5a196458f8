package scaler

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// crashes makes up a history of crashes, each after the last.
type crashes struct {
	suspects  suspects
	now       time.Time
	instances int
}

func newCrashes() *crashes { return &crashes{suspects: suspects{}, now: epoch} }

// next judges the crashes of instances whose jobs have run for a time. Each is given as the names of its jobs, such as "1 2_0".
func (c *crashes) next(lasted time.Duration, instances ...string) verdict {
	started := c.now.Add(time.Second)
	c.now = started.Add(lasted)
	var all []Crash
	for _, names := range instances {
		c.instances++
		crash := Crash{InstanceID: fmt.Sprint("i-", c.instances), Node: "grp-1", How: "it ran out of memory", At: c.now}
		for id, name := range strings.Fields(names) {
			crash.Jobs = append(crash.Jobs, slurm.Job{ID: id, Ref: slurm.JobRef(name), Started: started})
		}
		all = append(all, crash)
	}
	return c.suspects.judge(all, nil, c.now)
}

func (v verdict) String() string {
	var parts []string
	for _, hold := range v.holds {
		parts = append(parts, "hold "+string(hold.job.Ref))
	}
	for _, job := range slices.Sorted(maps.Keys(v.startAfter)) {
		parts = append(parts, fmt.Sprint(job, " in ", v.startAfter[job]))
	}
	return strings.Join(parts, ", ")
}

func TestWhoIsBlamedForCrashes(t *testing.T) {
	// In a step, "|" parts instances that crash together.
	type step struct {
		seconds    time.Duration
		jobs, want string
	}
	for name, steps := range map[string][]step{
		"a killer alone, and again once released": {
			{1, "1", ""}, {1, "1", ""}, {1, "1", "hold 1"}, {1, "1", ""}, {1, "1", ""}, {1, "1", "hold 1"},
		},
		"its neighbours change": {{1, "1 2", ""}, {1, "1 3", ""}, {1, "1 4", "hold 1"}},
		"its neighbour is delayed, and then let go with no losses": {
			{5, "1 2", ""}, {5, "1 2", "2 in 30s"}, {5, "1", "hold 1, 2 in 2s"}, {5, "2", ""}, {5, "2", ""},
		},
		"a tie takes turns, and grows to a limit": {
			{60, "1 2", ""}, {60, "1 2", "2 in 2m20s"}, {60, "1 2", "1 in 4m40s"}, {60, "1 2", "2 in 9m20s"}, {60, "1 2", "1 in 10m0s"},
		},
		"an earlier loss does not make a neighbour the killer": {{5, "1", ""}, {5, "1 2", ""}, {5, "1 2", "2 in 1m0s"}},
		"nor do two killers by turns": {
			{5, "1 2 3", ""}, {5, "1 2 3", "3 in 30s"}, {5, "1 2", "2 in 1m0s"}, {5, "1 3", "3 in 2m0s"},
		},
		"a much longer run starts the count again": {{5, "1", ""}, {5, "1", ""}, {21, "1", ""}, {21, "1", ""}, {21, "1", "hold 1"}},
		"a few seconds more do not":                {{0, "1", ""}, {3, "1", ""}, {12, "1", "hold 1"}},
		"tasks of an array are counted apart": {
			{1, "1_0", ""}, {1, "1_1", ""}, {1, "1_2", ""}, {1, "1_0", ""}, {1, "1_0", "hold 1_0"},
		},
		"a run on several nodes is one loss, and explains them all": {
			{1, "1|1|1", ""}, {5, "1|1 2", ""}, {5, "1|1 2", "hold 1"}, {5, "2", ""}, {5, "2", ""},
		},
	} {
		c := newCrashes()
		for n, step := range steps {
			got := c.next(step.seconds*time.Second, strings.Split(step.jobs, "|")...)
			if got.String() != step.want {
				t.Errorf("%s: crash %d gave %q, want %q", name, n+1, got, step.want)
			}
		}
	}
}

func TestTheCauseOfAHoldTellsOfTheLastCrash(t *testing.T) {
	c := newCrashes()
	c.next(time.Minute, "1")
	c.next(time.Minute, "1")
	holds := c.next(time.Minute, "1").holds
	const want = "its node died under it 3 times in a row; the last was grp-1 (i-3), 1m0s into the run: it ran out of memory"
	if len(holds) != 1 || holds[0].cause != want {
		t.Errorf("got %+v", holds)
	}
}

func TestLossesLapse(t *testing.T) {
	c := newCrashes()
	for range 2 * lossesToHold {
		if got := c.next(time.Second, "1").String(); got != "" {
			t.Fatalf("a crash a day gave %q", got)
		}
		c.now = c.now.Add(lossesLapseAfter)
	}
}

func TestSuspectsAreBoundedAndForgotten(t *testing.T) {
	c := newCrashes()
	for range 3 * mostLossesKept {
		c.next(time.Second, "1 2 3_0 4_0")
	}
	if kept := len(c.suspects["1"].losses); kept != mostLossesKept {
		t.Errorf("%d losses are kept", kept)
	}
	c.suspects.forgetAllBut([]slurm.Job{{Ref: "1", Label: "1"}, {Ref: "3_[0-9]", Label: "3_[0-9]"}, {Ref: "4_1", Label: "4_1"}})
	if left := slices.Sorted(maps.Keys(c.suspects)); !slices.Equal(left, []slurm.JobRef{"1", "3_0"}) {
		t.Errorf("%v are left", left)
	}
}

// One node has room for all the jobs, which never finish, and start as soon as they may.
func TestTheKillerIsFoundAmongMany(t *testing.T) {
	const survives, mostCrashes = 5 * time.Second, 10
	for _, size := range []int{2, 3, 8, 64} {
		for killer := range size {
			known, eligible, now := suspects{}, map[slurm.JobRef]time.Time{}, epoch
			ref := func(id int) slurm.JobRef { return slurm.JobRef(fmt.Sprint(id)) }
			startOf := func(id int) time.Time {
				return slices.MaxFunc([]time.Time{now.Add(restartPromptly), eligible[ref(id)]}, time.Time.Compare)
			}
			var last verdict
			for n := 0; n < mostCrashes && len(last.holds) == 0; n++ {
				crash := Crash{InstanceID: fmt.Sprint(n), At: startOf(killer).Add(survives)}
				for id := range size {
					if startOf(id).Before(crash.At) {
						crash.Jobs = append(crash.Jobs, slurm.Job{ID: id, Ref: ref(id), Started: startOf(id)})
					}
				}
				now = crash.At
				last = known.judge([]Crash{crash}, nil, now)
				for job, wait := range last.startAfter {
					eligible[job] = now.Add(wait)
				}
			}
			if len(last.holds) != 1 || last.holds[0].job.ID != killer {
				t.Errorf("with job %d of %d the killer, the last verdict is %q", killer, size, last)
			}
		}
	}
}

func TestWhichDeathsAndJobsCount(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Instance, *slurm.Job)
		counts bool
	}{
		"a crash under a running job": {func(*Instance, *slurm.Job) {}, true},
		"the job failed of it":        {func(_ *Instance, j *slurm.Job) { j.State, j.Failed = slurm.JobCompleting, true }, true},
		"it vanished or was injected": {func(i *Instance, _ *slurm.Job) { i.Crashed = false }, false},
		"it was interrupted":          {func(i *Instance, _ *slurm.Job) { i.InterruptAt = epoch }, false},
		"it was being terminated":     {func(i *Instance, _ *slurm.Job) { i.State = cluster.Terminating }, false},
		"the job waited for a boot":   {func(_ *Instance, j *slurm.Job) { j.State = slurm.JobConfiguring }, false},
		"the job was in its prolog":   {func(_ *Instance, j *slurm.Job) { j.Reason = "Prolog" }, false},
		"the job came afterwards":     {func(_ *Instance, j *slurm.Job) { j.Started = epoch.Add(time.Second) }, false},
		"the job will not run again":  {func(_ *Instance, j *slurm.Job) { j.Requeues = false }, false},
	} {
		instance := Instance{ID: "i-1", State: cluster.Running, Dead: "it ended", DiedAt: epoch, Crashed: true}
		job := slurm.Job{Ref: "1", State: slurm.JobRunning, Nodes: "grp-1", Requeues: true, Started: epoch.Add(-time.Minute)}
		c.change(&instance, &job)
		plan := MakePlan(World{
			Now: epoch.Add(time.Second), Groups: []Group{{Name: "grp", Max: 1, Nodes: 1}}, Jobs: []slurm.Job{job}, JobsKnown: true,
			Nodes: map[string]slurm.Node{"grp-1": {Power: slurm.On, Allocated: true}}, Instances: map[string]Instance{"grp-1": instance},
		})
		if counts := len(plan.Crashes) > 0; counts != c.counts {
			t.Errorf("%s: the crashes are %+v", name, plan.Crashes)
		}
	}
}
