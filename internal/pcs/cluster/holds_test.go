package cluster

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// withClock runs a test in which time passes only when it waits.
func withClock(t *testing.T, test func(*testing.T, *lab)) {
	synctest.Test(t, func(t *testing.T) { test(t, newLab(t)) })
}

// limitsOf is what the scaler would plan a group with.
func (l *lab) limitsOf(g *Group, conditions LaunchConditions) LaunchLimits {
	l.t.Helper()
	family := l.family()
	l.must(l.UpdateHolds(l.t.Context(), family, conditions))
	limits := family.Group(g.ID).LaunchLimits(time.Now())
	if stored := l.family().Group(g.ID).LaunchLimits(time.Now()); stored != limits {
		l.t.Errorf("the stored holds come to %+v, and not to %+v", stored, limits)
	}
	return limits
}

func (l *lab) wantLimits(when string, want LaunchLimits) {
	l.t.Helper()
	if got := l.limitsOf(l.group, LaunchConditions{}); got != want {
		l.t.Errorf("%s: got %+v, want %+v", when, got, want)
	}
}

func (l *lab) failLaunches(reason Reason, failed ...*Instance) {
	l.t.Helper()
	var reports []Progress
	for _, i := range failed {
		reports = append(reports, Progress{InstanceID: i.ID, State: Terminated, Reason: reason, Detail: "no"})
	}
	l.must(l.Record(l.t.Context(), reports...))
}

// waitOutHold returns how long the hold of the group's failed launch lasted.
func (l *lab) waitOutHold() time.Duration {
	l.t.Helper()
	wait := time.Until(l.family().Group(l.group.ID).failedLaunchHold().Until)
	<-time.After(wait)
	l.wantLimits("after the hold", LaunchLimits{})
	return wait
}

func TestFailedLaunchesHoldAGroupForLongerEachTime(t *testing.T) {
	for reason, c := range map[Reason]struct {
		limits  LaunchLimits
		seconds []time.Duration
	}{
		LaunchError:          {LaunchLimits{Paused: "LAUNCH_ERROR: no"}, []time.Duration{5, 10, 20, 40, 80, 160, 300, 300}},
		InsufficientCapacity: {LaunchLimits{Shortage: "InsufficientInstanceCapacity: no"}, []time.Duration{5, 10, 20, 40, 60, 60}},
	} {
		withClock(t, func(t *testing.T, l *lab) {
			for _, seconds := range c.seconds {
				l.failLaunches(reason, l.add(l.group, 2)...)
				l.failLaunches(reason, l.add(l.group, 1)...) // failures during a hold count as one
				l.wantLimits(string(reason), c.limits)
				if got := l.waitOutHold(); got != seconds*time.Second {
					t.Errorf("%s: the hold lasts %s, want %d seconds", reason, got, seconds)
				}
			}
			<-time.After(failureMemory + time.Second)
			l.failLaunches(reason, l.add(l.group, 1)...)
			if got := l.waitOutHold(); got != 5*time.Second {
				t.Errorf("%s: after a long rest the hold lasts %s", reason, got)
			}
		})
	}
}

func TestAShortageAllowsWhatDidFitAndGrowthShortensTheNext(t *testing.T) {
	withClock(t, func(t *testing.T, l *lab) {
		added := l.add(l.group, 3)
		l.failLaunches(InsufficientCapacity, added[2])
		l.failLaunches(InsufficientCapacity, added[1])
		const reason = "InsufficientInstanceCapacity: there is room for only 1 of the group's nodes: no"
		l.wantLimits("with one left", LaunchLimits{Shortage: reason, Fits: 1})
		l.waitOutHold()
		g := l.family().Group(l.group.ID)
		fits, later := g.LastShortage(time.Now()), g.LastShortage(time.Now().Add(failureMemory))
		if fits == nil || *fits != 1 || later != nil {
			t.Errorf("the last shortage is at %v, and later at %v", fits, later)
		}

		for _, step := range []struct {
			joins func() *Instance
			want  time.Duration
		}{
			{func() *Instance { return added[0] }, 10 * time.Second},
			{func() *Instance { return l.add(l.group, 1)[0] }, 5 * time.Second},
		} {
			l.must(l.Record(t.Context(), Progress{InstanceID: step.joins().ID, State: Running}))
			l.failLaunches(InsufficientCapacity, l.add(l.group, 1)...)
			if got := l.waitOutHold(); got != step.want {
				t.Errorf("the hold lasts %s, want %s", got, step.want)
			}
		}
	})
}

func TestWhatLiftsTheHoldOfAFailedLaunch(t *testing.T) {
	for name, lift := range map[string]func(*lab){
		"an update": func(l *lab) { l.update(GroupChange{}) },
		"a restart": func(l *lab) { l.Service = NewService(l.options) },
		"the end of an injected shortage": func(l *lab) {
			l.must(l.AddShortage(l.t.Context(), l.group, InjectedShortage{Until: time.Now().Add(time.Hour)}))
			l.must(errorOf(l.LiftShortages(l.t.Context(), l.group, InjectedShortage{})))
		},
	} {
		withClock(t, func(_ *testing.T, l *lab) {
			l.failLaunches(InsufficientCapacity, l.add(l.group, 1)...)
			<-time.After(time.Second)
			l.wantLimits("before "+name, LaunchLimits{Shortage: "InsufficientInstanceCapacity: no"})
			lift(l)
			l.wantLimits("after "+name, LaunchLimits{})
		})
	}
}

func TestKnownLimitsHoldAGroupWithoutALaunch(t *testing.T) {
	withClock(t, func(t *testing.T, l *lab) {
		l.must(l.AddShortage(t.Context(), l.group, InjectedShortage{Room: 3, Until: time.Now().Add(time.Hour)}))
		if got := l.limitsOf(l.group, LaunchConditions{}); got.Fits != 3 || !strings.Contains(got.Shortage, "an injected shortage") {
			t.Errorf("in an injected shortage: %+v", got)
		}
		<-time.After(time.Hour)
		l.wantLimits("after it", LaunchLimits{})

		g := l.mixedGroup("rare", OnDemand, "", instancetype.Type{Name: "x", Pools: []instancetype.Pool{{Capacity: new(1)}}})
		awaited := LaunchConditions{Awaited: map[string]bool{g.Name: true}}
		if got := l.limitsOf(g, awaited); got != (LaunchLimits{}) {
			t.Errorf("before the pools' limit is met: %+v", got)
		}
		l.failLaunches(InsufficientCapacity, l.add(g, 3)[2])
		<-time.After(time.Minute)
		if got := l.limitsOf(g, awaited); got.Fits != 2 || !strings.Contains(got.Shortage, "muster.yaml gives x") {
			t.Errorf("while a job waits: %+v", got)
		}
		if got := l.limitsOf(g, LaunchConditions{}); got != (LaunchLimits{}) {
			t.Errorf("when none does: %+v", got)
		}
	})
}

func TestABreakerStoredWithoutHoldsStillPausesItsGroup(t *testing.T) {
	l := newLab(t)
	type document = map[string]any
	raw := store.Table[document]{Name: groups.Name, Key: func(*document) store.Key { return groups.Key(l.group) }}
	l.must(edit(t.Context(), l.Service, raw, l.group.ID, func(g *document) {
		(*g)["boots"] = document{"breaker": document{"failures": 3, "failedAt": "2026-01-01T00:00:00Z", "detail": "it broke"}}
	}))
	l.wantLimits("as it was stored", LaunchLimits{Paused: "launches are paused after 3 failed boots in a row: it broke"})

	spent := LaunchConditions{Bar: func(*Cluster, *Group) string { return "the budget is spent" }}
	if got := l.limitsOf(l.group, spent).Paused; got != "the budget is spent" {
		t.Errorf("with a bar too, the reason is %q", got)
	}
	l.must(errorOf(l.Resume(t.Context(), l.group)))
	l.wantLimits("once it is resumed", LaunchLimits{})
}

func TestAFailedBootAndAStopOnlyDelayLaunches(t *testing.T) {
	withClock(t, func(_ *testing.T, l *lab) {
		now := time.Now().UTC()
		l.failLaunches(BootstrapFailed, l.add(l.group, 1)...)
		l.wantLimits("after a failed boot", LaunchLimits{RetryAt: now.Add(time.Second)})
		l.HoldLaunches(now.Add(time.Minute))
		l.wantLimits("during a stop", LaunchLimits{RetryAt: now.Add(time.Minute)})
		<-time.After(time.Second)
		l.Service = NewService(l.options)
		l.wantLimits("on the next server", LaunchLimits{})
	})
}

func TestHoldsApplyThoughTheyCannotBeStored(t *testing.T) {
	l := newLab(t)
	family := l.family()
	unwritable, cancel := context.WithCancel(t.Context())
	cancel()
	const full = "the server's disk is full"
	err := l.UpdateHolds(unwritable, family, LaunchConditions{Bar: func(*Cluster, *Group) string { return full }})
	if got := family.Groups[0].LaunchLimits(time.Now()).Paused; err == nil || got != full {
		t.Errorf("the group is paused for %q, and the error is %v", got, err)
	}
}
