package muster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// largestQueue has 2,048 nodes, of which one is drained, and 16,384 jobs: one that
// waits for nodes, a few that are held, and the rest behind the first.
func largestQueue() (*cluster.Snapshot, slurmView) {
	const nodes, jobs = 2048, 16384
	group, queue := &cluster.Group{Nodes: nodes}, &cluster.Queue{}
	group.ID, group.Name, group.Spec.Scaling.Max = "g", "compute", nodes
	queue.Name, queue.Spec.GroupIDs = "batch", []string{"g"}
	queue.Applied, group.Applied = &queue.Spec, &group.Spec
	snapshot := &cluster.Snapshot{Family: cluster.Family{Cluster: &cluster.Cluster{}, Groups: []*cluster.Group{group}, Queues: []*cluster.Queue{queue}}}
	seen := slurmView{nodes: map[string]slurm.Node{"compute-7": {Drained: true, Reason: "bad disk"}}}
	for id := 1; id <= jobs; id++ {
		job := slurm.Job{ID: id, Name: fmt.Sprint("Run-", id), Queue: "batch", State: slurm.JobPending, Reason: "Priority"}
		if id == 1 {
			job.Reason = "Resources"
		} else if id%4096 == 0 {
			job.Reason, job.Held = "JobHeldUser", true
		}
		seen.jobs = append(seen.jobs, job)
	}
	return snapshot, seen
}

func TestEachWaitHasItsOwnCause(t *testing.T) {
	snapshot, seen := largestQueue()
	waits := api{}.explainer(snapshot, seen).waits(seen.jobs)
	want := []struct {
		jobs int
		text string
	}{{1, "bad disk"}, {16379, "ahead of it"}, {4, "It is held."}}
	if len(waits) != len(want) {
		t.Fatalf("got %+v", waits)
	}
	for i, w := range want {
		if waits[i].Jobs != w.jobs || !strings.Contains(waits[i].Why.Text, w.text) {
			t.Errorf("got %+v, want %+v", waits[i], w)
		}
	}
}

func TestJobsArePagedAfterTheyAreSearched(t *testing.T) {
	snapshot, seen := largestQueue()
	e := api{}.explainer(snapshot, seen)
	list, err := e.list(seen.jobs, client.JobsRequest{Paging: client.Paging{Search: "held run-", Offset: 1, Limit: 2}})
	if err != nil || list.Total != 4 || len(list.Jobs) != 2 || list.Jobs[0].ID != 8192 {
		t.Errorf("got %+v, %v", list, err)
	}
	for _, bad := range []client.Paging{{Offset: -1}, {Limit: client.MaxPageSize + 1}, {Search: strings.Repeat("x", maxSearchBytes+1)}} {
		if _, err := e.list(seen.jobs, client.JobsRequest{Paging: bad}); !fault.Is(err, fault.KindInvalid) {
			t.Errorf("%+v: got %v", bad, err)
		}
	}
}

func TestJobsOfWhatDoesNotExistAreRefused(t *testing.T) {
	snapshot, _ := largestQueue()
	if err := checkJobFilter(client.JobsRequest{Queue: "batch", Node: "compute-2048"}, snapshot); err != nil {
		t.Errorf("a node that is not up: got %v", err)
	}
	for want, bad := range map[string]client.JobsRequest{
		`no queue "bach"`:         {Queue: "bach"},
		`no node "compute-2049"`:  {Node: "compute-2049"},
		`no node "compute-[1-2]"`: {Node: "compute-[1-2]"},
	} {
		if err := checkJobFilter(bad, snapshot); !fault.Is(err, fault.KindNotFound) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// BenchmarkLargestQueue is what one refresh of a cluster's page asks of a slurmView.
func BenchmarkLargestQueue(b *testing.B) {
	snapshot, seen := largestQueue()
	for b.Loop() {
		slurmNodes(snapshot, seen.nodes)
		api{}.explainer(snapshot, seen).waits(seen.jobs)
		if _, err := (api{}).explainer(snapshot, seen).list(seen.jobs, client.JobsRequest{Paging: client.Paging{Search: "run", Limit: 50}}); err != nil {
			b.Fatal(err)
		}
	}
}
