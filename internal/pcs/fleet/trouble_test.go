package fleet

import (
	"context"
	"math"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

// evictingProvider has given one instance notice, and goes on listing it.
type evictingProvider struct {
	*memory.Provider
	id string
	at time.Time
}

func (p evictingProvider) List(ctx context.Context, clusterID string) ([]provider.Instance, error) {
	all, err := p.Provider.List(ctx, clusterID)
	for i := range all {
		if all[i].ID == p.id {
			all[i].InterruptAt = p.at
		}
	}
	return all, err
}

func (b *bench) idOf(host string) string { return must(b.InstanceNamed(host)).ID }

func (b *bench) history() []*cluster.Instance {
	return wholeHistory(b.t.Context(), b.Clusters, b.clusterID)
}

func TestServiceInstanceIsReplacedOnceItsNoticeRunsOut(t *testing.T) {
	for _, host := range []string{loginHost, slurm.ControllerHost} {
		b := newBench(t)
		old := b.idOf(host)
		b.Providers["memory"] = evictingProvider{b.provider, old, time.Now().Add(time.Hour)}
		if b.settle(); b.idOf(host) != old {
			t.Errorf("the %s was replaced before its time", host)
		}
		b.Providers["memory"] = evictingProvider{b.provider, old, time.Now()}
		b.settle()
		if i := must(b.Clusters.Instance(t.Context(), old)); i.Reason != cluster.ExternallyTerminated || b.idOf(host) == old {
			t.Errorf("the old %s is %s for the reason %q", host, i.State, i.Reason)
		}
	}
}

// watchedMachine tells of each file that it is given.
type watchedMachine struct {
	idleMachine
	onWrite func(link.File)
}

func (m watchedMachine) Write(_ context.Context, files ...link.File) error {
	for _, file := range files {
		m.onWrite(file)
	}
	return nil
}

func TestWhatStartsDuringAHeldUpRotationGetsBothKeys(t *testing.T) {
	b, ctx := newBench(t), t.Context()
	var mu sync.Mutex
	files := map[string][]link.File{}
	b.Machine = func(id string) Machine {
		return watchedMachine{onWrite: func(file link.File) {
			mu.Lock()
			defer mu.Unlock()
			files[id] = append(files[id], file)
		}}
	}
	must(b.Clusters.RotateSecret(ctx, call.Region, b.Cluster.KeyARN, ""))
	must(0, b.Clusters.HinderRotation(ctx, b.clusterID, errDown))
	b.provider.Crash(b.idOf(loginHost), 1)
	b.provider.Crash(b.controllerID, 1)
	b.settle()
	b.startFirstNode()

	ring := slurm.JoiningKeyring(b.Key, b.NextKey)
	for _, host := range []string{loginHost, slurm.ControllerHost} {
		if !slices.ContainsFunc(files[b.idOf(host)], func(file link.File) bool { return reflect.DeepEqual(file, ring) }) {
			t.Errorf("the new %s was not given both keys", host)
		}
	}
	if node := must(b.Clusters.Register(ctx, call.Region, b.idOf("grp-1"), "lab", "boot")); len(node.NextKey) == 0 || !slices.Equal(node.NextKey, b.NextKey) {
		t.Error("a node was not given the next key")
	}
}

func TestJobsLeaveADoomedNodeBeforeSlowWorkBegins(t *testing.T) {
	dooms := map[string]func(*bench){
		"death": func(b *bench) { b.provider.Crash(b.idOf("grp-1"), 1) },
		"notice": func(b *bench) {
			b.Providers["memory"] = evictingProvider{b.provider, b.idOf("grp-1"), time.Now().Add(30 * time.Second)}
		},
	}
	for name, doom := range dooms {
		b := newBench(t)
		b.startFirstNode()
		job := b.slurm.jobs[0]
		job.State = slurm.JobRunning
		doom(b)
		must(b.Clusters.UpdateCluster(t.Context(), call, "lab", cluster.Change{Settings: &slurm.Settings{{Name: "PreemptMode", Value: "x"}}}))
		for passes := 0; len(b.slurm.config.Settings) == 0; passes++ {
			if must(b.pass(t.Context())); passes > 2*mostTurnsAhead {
				t.Fatalf("%s: the update is starved", name)
			}
		}
		if job.restarts != 1 {
			t.Errorf("%s: the job is still %s after the update", name, job.State)
		}
	}
}

func TestScalingGoesOnBetweenTheTriesOfAnOperation(t *testing.T) {
	b := newBench(t)
	b.slurm.reject = errDown
	must(b.Clusters.UpdateCluster(t.Context(), call, "lab", cluster.Change{Settings: &slurm.Settings{{Name: "PreemptMode", Value: "x"}}}))
	b.startFirstNode()
	b.wantHosts("controller grp-1 login")
	b.slurm.reject = nil
	if b.settle(); b.Cluster.Status == cluster.Updating {
		t.Fatal("the update is starved")
	}
}

func TestRetryOfAShortageLeavesOneRecordAtMost(t *testing.T) {
	const nodes = 12
	for name, c := range map[string]struct {
		begin, end          func(*bench)
		firstTry, secondTry int
	}{
		"known to Muster": {
			func(b *bench) {
				must(0, b.Clusters.AddShortage(t.Context(), b.Groups[0], cluster.Shortage{Until: time.Now().Add(time.Hour)}))
			},
			func(b *bench) { must(b.Clusters.LiftShortages(t.Context(), b.Groups[0], cluster.Shortage{})) }, 0, 0,
		},
		"found by the provider": {
			func(b *bench) { b.provider.SetFaults(memory.Faults{Launch: provider.ErrNoCapacity}) },
			func(b *bench) { b.provider.SetFaults(memory.Faults{}) }, nodes, 1,
		},
	} {
		b := newBenchOfSize(t, "SMALL", nodes)
		try := func() (records int) {
			before := len(b.history())
			for name := range b.slurm.nodes {
				b.slurm.nodes[name] = slurm.Node{PowerUpAsked: true}
			}
			for _, p := range b.pauses {
				p.until = time.Now()
			}
			b.settle()
			return len(b.history()) - before
		}
		c.begin(b)
		if first, second := try(), try(); first != c.firstTry || second != c.secondTry {
			t.Errorf("%s: the tries left %d and %d records, want %d and %d", name, first, second, c.firstTry, c.secondTry)
		}
		if c.end(b); try() != nodes || len(b.found) != nodes+2 {
			t.Errorf("%s: %d instances run once there is room", name, len(b.found))
		}
	}
}

func TestPruningKeepsTheLiveAndTheLastToEnd(t *testing.T) {
	b, ctx := newBench(t), t.Context()
	var ended []*cluster.Instance
	for _, hoursAgo := range []int{1, 4, 2, 3} {
		i := b.Cluster.NewInstance(link.Login, loginHost, epoch)
		i.State, i.EndedAt = cluster.Terminated, epoch.Add(-time.Duration(hoursAgo)*time.Hour)
		ended = append(ended, i)
	}
	must(0, b.Clusters.AddInstances(ctx, ended))
	must(0, b.Clusters.PruneInstances(ctx, b.clusterID, 2))
	var got []string
	for _, i := range b.history() {
		got = append(got, i.ID)
	}
	if want := []string{b.controllerID, b.idOf(loginHost), ended[0].ID, ended[2].ID}; !slices.Equal(got, want) {
		t.Fatalf("kept %q, want %q", got, want)
	}
}

func wholeHistory(ctx context.Context, clusters *cluster.Service, clusterID string) []*cluster.Instance {
	return must(clusters.InstanceHistoryPage(ctx, clusterID, "", math.MaxInt32)).Items
}
