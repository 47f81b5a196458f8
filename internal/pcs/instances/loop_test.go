package instances

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

// These tests run the loop alone, on a clock that moves only while everything waits. The simulation runs it with the others.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// cloud is the provider in memory, with hooks. A nil hook changes nothing.
type cloud struct {
	*memory.Provider
	// before is called at the start of Launch and Terminate, and its error is theirs.
	before func(ctx context.Context, verb string) error
	// listed changes what List returns, and described what any call says of an instance.
	listed    func([]provider.Instance) []provider.Instance
	described func(*provider.Instance)
	// guarded is told of each busy instance that exists when Guard is called.
	guarded func(instanceID string)
}

func (c cloud) Guard(ctx context.Context, _ string, busy []string) error {
	for _, id := range busy {
		if _, err := c.Provider.Get(ctx, id); err == nil && c.guarded != nil {
			c.guarded(id)
		}
	}
	return nil
}

func (c cloud) describe(i provider.Instance, err error) (provider.Instance, error) {
	if err == nil && c.described != nil {
		c.described(&i)
	}
	return i, err
}

func (c cloud) begin(ctx context.Context, verb string) error {
	if c.before == nil {
		return nil
	}
	return c.before(ctx, verb)
}

func (c cloud) Launch(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	if err := c.begin(ctx, "launch"); err != nil {
		return provider.Instance{}, err
	}
	return c.describe(c.Provider.Launch(ctx, spec))
}

func (c cloud) Terminate(ctx context.Context, id string) error {
	if err := c.begin(ctx, "terminate"); err != nil {
		return err
	}
	return c.Provider.Terminate(ctx, id)
}

func (c cloud) Get(ctx context.Context, id string) (provider.Instance, error) {
	return c.describe(c.Provider.Get(ctx, id))
}

func (c cloud) List(ctx context.Context, clusterID string) ([]provider.Instance, error) {
	all, err := c.Provider.List(ctx, clusterID)
	for n := range all {
		all[n], _ = c.describe(all[n], nil)
	}
	if c.listed != nil {
		all = c.listed(all)
	}
	return all, err
}

// rig is a running loop, for a cluster with the group "grp".
type rig struct {
	*Loop
	t        *testing.T
	clusters *cluster.Service
	group    *cluster.Group
	cluster  *cluster.Cluster
	passes   atomic.Int64
	stored   int
}

const groupSize = 400

func newRig(t *testing.T, c cloud, capabilities provider.Capabilities) (*rig, *memory.Provider) {
	c.Provider = memory.New(memory.Options{Capabilities: capabilities})
	r := &rig{t: t}
	r.storeCluster()
	wake := loop.NewSignal()
	r.Loop = New(Options{
		ClusterID: r.cluster.ID, Clusters: r.clusters, Providers: Providers{"cloud": c}, Agent: func(string) Agent { return idleAgent{} },
		Specs: SpecOptions{
			AgentCommand: []string{"agent"}, SharedMounts: func(context.Context, string) ([]provider.Mount, error) { return nil, nil },
		},
		Wake: wake.Send, WakeOthers: func() {}, Problems: new(problem.Board), Log: slog.New(slog.DiscardHandler),
	})
	var running sync.WaitGroup
	running.Go(func() {
		defer r.Wait()
		for t.Context().Err() == nil {
			wait, _ := r.Pass(t.Context()) // The tests look at what comes of it.
			r.passes.Add(1)
			select {
			case <-t.Context().Done():
			case <-wake:
			case <-time.After(wait):
			}
		}
	})
	t.Cleanup(running.Wait)
	r.after(0)
	return r, c.Provider
}

func (r *rig) storeCluster() {
	const template, profile = "lt-0123456789abcdef0", "arn:aws:iam::111122223333:instance-profile/nodes"
	ctx, request := r.t.Context(), cluster.Call{Region: account.DefaultRegion}
	db := must(store.Open(ctx, filepath.Join(r.t.TempDir(), "state.db")))
	r.t.Cleanup(func() { _ = db.Close() })
	for _, id := range []string{template, profile} {
		must(0, db.Update(ctx, func(tx *store.Tx) error {
			_, _, err := adopt.ID(tx, request.Region, id)
			return err
		}))
	}
	r.clusters = cluster.NewService(cluster.Options{
		DB: db, Types: must(instancetype.NewCatalog(nil)), Hosts: []cluster.Host{{Provider: "cloud", StockImage: "ami-1"}},
		Quotas:   cluster.Quotas{ClustersPerRegion: 1, GroupsPerCluster: 1},
		HasImage: func(string) (bool, error) { return true, nil }, Changed: func(string) {},
	})
	subnets := []string{ec2.DefaultSubnets(request.Region)[0].ID}
	r.cluster = must(r.clusters.CreateCluster(ctx, request, cluster.NewCluster{
		Name: "lab", Scheduler: "SLURM", Size: "MEDIUM",
		Networking: cluster.Networking{SubnetIDs: subnets}, Change: cluster.Change{Version: new("24.11")},
	}))
	must(0, r.clusters.Finish(ctx, r.cluster.ID, nil))
	g := must(r.clusters.CreateGroup(ctx, request, cluster.NewGroup{
		Cluster: "lab", Name: "grp", InstanceTypes: []string{"c7a.large"},
		GroupChange: cluster.GroupChange{
			Scaling: &cluster.Scaling{Max: groupSize}, SubnetIDs: &subnets, AMI: new("ami-1"), ProfileARN: new(profile),
			Template: &cluster.TemplateRef{ID: template, Version: "1"},
		},
	}))
	must(0, r.clusters.Finish(ctx, g.ID, nil))
	r.group = must(r.clusters.Snapshot(ctx, r.cluster.ID)).Group(g.ID)
}

// after tells the loop that something may have changed, and lets time pass.
func (r *rig) after(d time.Duration) {
	r.Refresh()
	time.Sleep(d)
	synctest.Wait()
}

// store does the scaler's part of some launches.
func (r *rig) store(count int) []*cluster.Instance {
	records := make([]*cluster.Instance, count)
	for n := range records {
		r.stored++
		records[n] = r.cluster.NewInstance(link.Compute, slurm.NodeName("grp", r.stored), time.Now())
		records[n].Compute = r.group.Compute()
	}
	must(0, r.clusters.AddInstances(r.t.Context(), records))
	return records
}

func (r *rig) end(records ...*cluster.Instance) {
	var ends []cluster.Progress
	for _, record := range records {
		ends = append(ends, Ending(record.ID, cluster.SchedulerRequested, "idle"))
	}
	must(0, r.clusters.Record(r.t.Context(), ends...))
}

func (r *rig) want(state cluster.InstanceState, records ...*cluster.Instance) (last *cluster.Instance) {
	r.t.Helper()
	for _, record := range records {
		last = must(r.clusters.Instance(r.t.Context(), record.ID))
		if last.State != state {
			r.t.Fatalf("%s is %s (%s %s), want %s", last.Hostname, last.State, last.Reason, last.Detail, state)
		}
	}
	return last
}

// hangs makes the calls of one kind wait until they time out, for as long as a flag is set.
func hangs(kind string, flag *atomic.Bool) func(context.Context, string) error {
	return func(ctx context.Context, verb string) error {
		if verb == kind && flag.Load() {
			<-ctx.Done()
		}
		return ctx.Err()
	}
}

func TestTerminationsThatHangDelayNoLaunchAndAreShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hanging atomic.Bool
		r, _ := newRig(t, cloud{before: hangs("terminate", &hanging)}, provider.Capabilities{})
		old := r.store(3 * loop.Parallelism)
		r.after(time.Second)
		hanging.Store(true)
		r.end(old...)
		r.after(time.Second)

		fresh := r.store(1)
		r.after(2 * batchWindow)
		r.want(cluster.Booting, fresh...)

		r.after(stuckAfter)
		r.want(cluster.Terminating, old...)
		if !r.options.Problems.Has(r.cluster.ID, CodeInstanceStuck) {
			t.Error("no problem tells of them")
		}
		hanging.Store(false)
		r.after(2 * callTimeout)
		r.want(cluster.Terminated, old...)
		if left := r.options.Problems.All(); len(left) > 0 {
			t.Errorf("the problems are still %v", left)
		}
	})
}

func TestLaunchesThatHangGiveUpTheirSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hanging atomic.Bool
		r, _ := newRig(t, cloud{before: hangs("launch", &hanging)}, provider.Capabilities{})
		hanging.Store(true)
		hung := r.store(loop.Parallelism)
		r.after(time.Second)
		hanging.Store(false)
		next := r.store(1)
		r.after(slowCall)
		r.want(cluster.Booting, next...)
		r.want(cluster.Pending, hung...)
	})
}

func TestOnlyGetProvesThatAnInstanceHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		omitsAll := func([]provider.Instance) []provider.Instance { return nil }
		r, machines := newRig(t, cloud{listed: omitsAll}, provider.Capabilities{})
		record := r.store(1)[0]
		r.after(time.Hour)
		if death := r.View().Of(record).Death; death != "" {
			t.Fatalf("an instance that runs is taken for dead: %s", death)
		}
		must(0, provider.TerminateAndWait(t.Context(), machines, record.ID))
		r.after(time.Second)
		if r.View().Of(record).Death == "" {
			t.Fatal("an instance that has gone is taken for alive")
		}
	})
}

func TestAStaleListingBringsNoInstanceBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lag = time.Minute
		var stale atomic.Pointer[[]provider.Instance]
		var terminations atomic.Int64
		stale.Store(new([]provider.Instance))
		r, machines := newRig(t, cloud{
			listed: func([]provider.Instance) []provider.Instance { return *stale.Load() },
			before: func(_ context.Context, verb string) error {
				if verb == "terminate" {
					terminations.Add(1)
				}
				return nil
			},
		}, provider.Capabilities{ListingLag: lag})
		record := r.store(1)[0]
		r.after(time.Second)
		stale.Store(new(must(machines.List(t.Context(), r.cluster.ID))))
		r.end(record)
		r.after(time.Second)
		r.want(cluster.Terminated, record)

		before := terminations.Load()
		r.stored = 0 // The next instance has the same host name.
		next := r.store(1)
		r.after(lag / 2)
		r.want(cluster.Booting, next...)
		if extra := terminations.Load() - before; extra > 0 {
			t.Errorf("the instance that had gone was terminated %d more times", extra)
		}
	})
}

func TestAThrottledLaunchIsRepeatedAndHoldsNothingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		until := time.Now().Add(10 * time.Minute)
		r, _ := newRig(t, cloud{before: func(context.Context, string) error {
			if time.Now().Before(until) {
				return provider.ErrThrottled
			}
			return nil
		}}, provider.Capabilities{})
		records := r.store(1)
		r.after(time.Until(until) + callBackoff.Longest)
		r.want(cluster.Booting, records...)
		if holds := must(r.clusters.Snapshot(t.Context(), r.cluster.ID)).Group(r.group.ID).Holds; len(holds) > 0 {
			t.Errorf("the group is held: %v", holds)
		}
	})
}

func TestALaunchWhoseOutcomeIsUnknownIsNotEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, machines := newRig(t, cloud{}, provider.Capabilities{})
		away := errors.New("the provider is away")
		machines.SetFaults(memory.Faults{AfterLaunch: away, List: away})
		records := r.store(1)
		r.after(time.Minute)
		r.want(cluster.Booting, records...)
	})
}

func TestStartTimeoutBoundsALaunchThatNeverRuns(t *testing.T) {
	neverRuns := cloud{described: func(i *provider.Instance) { i.Address = netip.Addr{} }}
	synctest.Test(t, func(t *testing.T) {
		r, _ := newRig(t, neverRuns, provider.Capabilities{LaunchesLater: true, StartTimeout: 5 * time.Minute})
		records := r.store(1)
		r.after(4 * time.Minute)
		r.want(cluster.Booting, records...)
		r.after(2 * time.Minute)
		if ended := r.want(cluster.Terminated, records...); ended.Reason != cluster.LaunchError || !strings.Contains(ended.Detail, "5m0s") {
			t.Errorf("it ended with %s: %s", ended.Reason, ended.Detail)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		r, _ := newRig(t, neverRuns, provider.Capabilities{LaunchesLater: true})
		records := r.store(1)
		r.after(20 * time.Minute)
		r.want(cluster.Booting, records...)
	})
}

func TestABurstOfLaunchesIsStoredInFewPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		r, _ := newRig(t, cloud{before: func(context.Context, string) error {
			time.Sleep(20*time.Millisecond + time.Duration(calls.Add(1))*time.Microsecond) // No two end together.
			return nil
		}}, provider.Capabilities{})
		before := r.passes.Load()
		records := r.store(groupSize)
		r.after(10 * time.Second)
		r.want(cluster.Booting, records...)
		if passes := r.passes.Load() - before; passes > groupSize/10 {
			t.Errorf("%d launches took %d passes", groupSize, passes)
		}
	})
}

func TestADeletedClusterIsEmptiedAsSoonAsItsLastInstanceHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newRig(t, cloud{}, provider.Capabilities{})
		ctx, request := t.Context(), cluster.Call{Region: account.DefaultRegion}
		must(0, r.clusters.DeleteGroup(ctx, request, cluster.Child{Cluster: "lab", Identifier: "grp"}))
		must(0, r.clusters.Finish(ctx, r.group.ID, nil))
		login := r.cluster.NewInstance(link.Login, LoginHost, time.Now())
		must(0, r.clusters.AddInstances(ctx, []*cluster.Instance{login}))
		must(0, r.clusters.DeleteCluster(ctx, request, "lab"))
		r.after(0)
		r.want(cluster.Terminated, login)
		if !r.View().Emptied {
			t.Error("the view does not say so without a timer")
		}
	})
}

func TestNoLaunchWaitsForEver(t *testing.T) {
	for name, c := range map[string]struct {
		launch func() error
		within time.Duration
	}{
		"it panics":       {func() error { panic("a bug") }, errorPatience},
		"it is throttled": {func() error { return provider.ErrThrottled }, throttlePatience},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, _ := newRig(t, cloud{before: func(_ context.Context, verb string) error {
				if verb == "launch" {
					return c.launch()
				}
				return nil
			}}, provider.Capabilities{})
			records := r.store(1)
			r.after(c.within - time.Second)
			r.want(cluster.Pending, records...)
			r.after(3 * callBackoff.Longest)
			if ended := r.want(cluster.Terminated, records...); ended.Reason != cluster.LaunchError {
				t.Errorf("%s: it ended with %s", name, ended.Reason)
			}
		})
	}
}

func TestAnOrphanThatWillNotEndBarsOnlyItsOwnName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hanging atomic.Bool
		hanging.Store(true)
		r, machines := newRig(t, cloud{before: hangs("terminate", &hanging)}, provider.Capabilities{})
		must(machines.Launch(t.Context(), provider.Spec{ID: "i-orphan", ClusterID: r.cluster.ID, Hostname: "grp-1", Command: []string{"x"}}))
		r.after(0)
		records := r.store(2)
		r.after(orphanPatience + 2*loop.WhileWaiting)
		r.want(cluster.Terminating, records[0])
		r.want(cluster.Booting, records[1])
		if _, published := r.View().Orphans["grp-1"]; !published {
			t.Error("the scaler is not told of the orphan")
		}
		if holds := must(r.clusters.Snapshot(t.Context(), r.cluster.ID)).Group(r.group.ID).Holds; len(holds) > 0 {
			t.Errorf("the group is held: %v", holds)
		}
	})
}

func TestSlowLaunchesAreBoundedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun atomic.Int64
		r, _ := newRig(t, cloud{before: func(ctx context.Context, _ string) error {
			begun.Add(1)
			<-ctx.Done()
			return ctx.Err()
		}}, provider.Capabilities{})
		r.store(groupSize)
		r.after(callTimeout - time.Second)
		if got := begun.Load(); got != loop.Parallelism+spareSlots {
			t.Errorf("%d launches are under way", got)
		}
	})
}

func TestARecordOfOldSettingsIsNotLaunchedWithNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var launches atomic.Int64
		r, _ := newRig(t, cloud{before: func(_ context.Context, verb string) error {
			if verb == "launch" {
				launches.Add(1)
			}
			return nil
		}}, provider.Capabilities{})
		change := cluster.GroupChange{Template: &cluster.TemplateRef{ID: r.group.Applied.Launch.Template.ID, Version: "2"}}
		request, child := cluster.Call{Region: account.DefaultRegion}, cluster.Child{Cluster: "lab", Identifier: "grp"}
		must(r.clusters.UpdateGroup(t.Context(), request, child, change))
		must(0, r.clusters.Finish(t.Context(), r.group.ID, nil))
		records := r.store(1) // The rig still has the group as it was.
		r.after(0)
		if ended := r.want(cluster.Terminated, records...); ended.Reason != cluster.ReplacementRequested || launches.Load() > 0 {
			t.Errorf("it ended with %s, after %d launches", ended.Reason, launches.Load())
		}
	})
}

// A job has its node from before the launch, so the list of busy instances is the same before and after.
func TestAnInstanceThatWasBusyBeforeItsLaunchIsGuarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const launchTime = 5 * time.Second
		var guarded atomic.Bool
		r, _ := newRig(t, cloud{
			before: func(context.Context, string) error {
				time.Sleep(launchTime)
				return nil
			},
			guarded: func(string) { guarded.Store(true) },
		}, provider.Capabilities{})
		busy := []string{r.store(1)[0].ID}
		r.Guard(busy)
		r.after(2 * launchTime)

		r.Guard(busy)
		synctest.Wait()
		if !guarded.Load() {
			t.Error("it could be evicted under its job")
		}
	})
}
