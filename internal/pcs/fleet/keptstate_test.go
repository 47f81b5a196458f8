package fleet

import (
	"errors"
	"slices"
	"testing"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

func TestStateIsKeptIfNobodyCanSayWhetherItHasAccounting(t *testing.T) {
	b := newBench(t)
	must(0, b.Clusters.DeleteGroup(t.Context(), call, cluster.Child{Cluster: "lab", Identifier: "grp"}))
	b.settle()
	b.provider.Crash(b.controllerID, 1)
	must(0, b.Clusters.DeleteCluster(t.Context(), call, "lab"))
	if err := b.lastError(); !errors.Is(err, errClusterGone) {
		t.Fatalf("the last pass gave %v", err)
	}
	if !slices.Contains(b.provider.Volumes(), stateVolume(b.clusterID)) {
		t.Fatalf("the volumes left are %q", b.provider.Volumes())
	}
}

func TestAReaderDoesNotOutliveItsServer(t *testing.T) {
	b := newBench(t)
	reader := must(b.Clusters.AddVolumeReader(t.Context(), b.Cluster))
	must(0, NewManager(b.Options).endOldReaders(t.Context()))
	b.settle()
	if state := must(b.Clusters.Instance(t.Context(), reader.ID)).State; state != cluster.Terminated {
		t.Fatalf("the reader is %s", state)
	}
}
