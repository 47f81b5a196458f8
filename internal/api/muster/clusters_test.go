package muster

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

func TestAPanicOverOneClusterLeavesTheOthersInAView(t *testing.T) {
	var snapshots []*cluster.Snapshot
	for _, name := range []string{"broken", "sound"} {
		c := &cluster.Cluster{Resource: cluster.Resource{Name: name}}
		snapshots = append(snapshots, &cluster.Snapshot{Family: cluster.Family{Cluster: c}})
	}
	ask := func(_ context.Context, snapshot *cluster.Snapshot) client.ClusterStatus {
		if snapshot.Cluster.Name == "broken" {
			panic("a bug")
		}
		return client.ClusterStatus{SlurmVersion: "24.11"}
	}
	var logged strings.Builder
	got := askEach(t.Context(), slog.New(slog.NewTextHandler(&logged, nil)), snapshots, ask, unknownStatus)
	if got[0].Name != "broken" || got[0].JobsError != "internal error: a bug" || got[1].SlurmVersion != "24.11" {
		t.Errorf("got %+v, want the first cluster with its error, and the second's answer", got)
	}
	if !strings.Contains(logged.String(), "clusters_test.go") {
		t.Errorf("the log lacks the stack: %s", &logged)
	}
}
