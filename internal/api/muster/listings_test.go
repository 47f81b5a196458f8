package muster

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

var (
	labCluster = &cluster.Cluster{Resource: cluster.Resource{ID: "pcs_c", Name: "lab"}}
	anyRequest = &wire.Request{}
)

// labWith stores a controller, then instances that ended a day ago, then live ones. They are on the nodes n-1, n-2 and so on.
func labWith(t testing.TB, ended, running int) api {
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	all := []*cluster.Instance{labCluster.NewInstance(link.Controller, slurm.ControllerHost, time.Now())}
	for n := 1; n <= ended+running; n++ {
		i := labCluster.NewInstance(link.Compute, slurm.NodeName("n", n), time.Now())
		i.State, i.Compute = cluster.Running, cluster.Compute{GroupID: "pcs_g", GroupName: "n", Type: "c7a.large", Placed: true}
		if n <= ended {
			i.State, i.EndedAt = cluster.Terminated, time.Now().AddDate(0, 0, -1)
		}
		all = append(all, i)
	}
	clusters := store.Table[cluster.Cluster]{Name: "clusters", Key: func(c *cluster.Cluster) store.Key { return store.Key{ID: c.ID} }}
	service := cluster.NewService(cluster.Options{DB: db})
	if err := errors.Join(db.Update(t.Context(), func(tx *store.Tx) error { return clusters.Put(tx, labCluster) }), service.AddInstances(t.Context(), all)); err != nil {
		t.Fatal(err)
	}
	return api{Options: Options{Clusters: service}}
}

func namesOf(nodes []client.Node) string {
	var names []string
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return strings.Join(names, " ")
}

func TestNodesComeInPages(t *testing.T) {
	a := labWith(t, 2, 3)
	for all, want := range map[bool]string{false: "n-3, n-4 n-5", true: "n-1, n-2 n-3, n-4 n-5"} {
		var pages []string
		for in := (client.NodesRequest{Cluster: "lab", All: all, Limit: 2}); in.NextToken != "" || pages == nil; {
			list, err := a.listNodes(t.Context(), anyRequest, in)
			if err != nil {
				t.Fatal(err)
			}
			pages, in.NextToken = append(pages, namesOf(list.Nodes)), list.NextToken
		}
		if got := strings.Join(pages, ", "); got != want {
			t.Errorf("the pages are %q, want %q", got, want)
		}
	}
	for _, in := range []client.NodesRequest{{Limit: -1}, {Limit: client.MaxNodesPage + 1}, {NextToken: "x"}, {NextToken: "x", All: true}} {
		in.Cluster = "lab"
		if _, err := a.listNodes(t.Context(), anyRequest, in); !fault.Is(err, fault.KindInvalid) {
			t.Errorf("%+v: got %v", in, err)
		}
	}
}

func TestAClientThatAsksForNoPageGetsEveryNode(t *testing.T) {
	list, err := labWith(t, client.MaxNodesPage, 1).listNodes(t.Context(), anyRequest, client.NodesRequest{Cluster: "lab", All: true})
	if len(list.Nodes) != client.MaxNodesPage+1 || list.NextToken != "" || err != nil {
		t.Errorf("got %d nodes and the token %q, %v", len(list.Nodes), list.NextToken, err)
	}
}

func TestLaunchesComeInPages(t *testing.T) {
	a := labWith(t, 2, 3)
	for paging, want := range map[client.Paging]string{
		{}: "n-5 n-4 n-3 n-2 n-1 of 5", {Offset: 1, Limit: 2}: "n-4 n-3 of 5", {Offset: 4, Limit: 2}: "n-1 of 5", {Offset: 9}: " of 5",
		{Search: "TERMINATED", Offset: 1}: "n-1 of 2",
	} {
		list, err := a.listInstances(t.Context(), anyRequest, client.InstancesRequest{Cluster: "lab", Paging: paging})
		if got := fmt.Sprintf("%s of %d", namesOf(list.Instances), list.Total); got != want || list.More || err != nil {
			t.Errorf("%+v: got %q, %v; want %q", paging, got, err, want)
		}
	}
	if _, err := a.listInstances(t.Context(), anyRequest, client.InstancesRequest{Cluster: "lab", Paging: client.Paging{Offset: -1}}); !fault.Is(err, fault.KindInvalid) {
		t.Errorf("a negative offset: got %v", err)
	}
}

// BenchmarkHistory reads a part of a cluster with 100 live nodes, beside all the history that it may keep and a tenth of that.
func BenchmarkHistory(b *testing.B) {
	for _, ended := range []int{cluster.KeptInstances / 10, cluster.KeptInstances} {
		a, ctx := labWith(b, ended, 100), b.Context()
		run := func(name string, read func() error) { repeat(b, fmt.Sprintf("%s/ended=%d", name, ended), read) }
		run("nodes", func() error {
			return errorOf(a.listNodes(ctx, anyRequest, client.NodesRequest{Cluster: "lab", All: true, Limit: 100}))
		})
		run("launches", func() error {
			return errorOf(a.listInstances(ctx, anyRequest, client.InstancesRequest{Cluster: "lab", Paging: client.Paging{Limit: 100}}))
		})
		run("recent", func() error { return errorOf(a.Clusters.RecentInstances(ctx, labCluster.ID)) })
		run("latest", func() error { return errorOf(a.Clusters.LatestInstance(ctx, labCluster, "n")) })
	}
}

// BenchmarkLive lists all the nodes of the largest cluster, and of a tenth of it.
func BenchmarkLive(b *testing.B) {
	most, _ := cluster.Size("LARGE").Limits()
	for _, nodes := range []int{most / 10, most} {
		a := labWith(b, 0, nodes)
		repeat(b, fmt.Sprint("nodes=", nodes), func() error {
			return errorOf(a.listNodes(b.Context(), anyRequest, client.NodesRequest{Cluster: "lab"}))
		})
	}
}

func errorOf[T any](_ T, err error) error { return err }

func repeat(b *testing.B, name string, read func() error) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			if err := read(); err != nil {
				b.Fatal(err)
			}
		}
	})
}
