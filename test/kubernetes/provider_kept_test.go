//go:build kubernetes

package kubernetes

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/efs"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/pcs/types"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

func TestProviderKeepsDeletedData(t *testing.T) {
	t.Parallel()
	s := newSite(t, "  allowMounts: true\n")
	s.kubectl("label", "namespace", s.namespace, "--overwrite", "pod-security.kubernetes.io/enforce=privileged")
	s.start()
	kept := func(kind client.StorageKind) client.StorageItem {
		t.Helper()
		var items []client.StorageItem
		s.JSON(&items, "storage", "list")
		items = slices.DeleteFunc(items, func(item client.StorageItem) bool { return item.Kind != kind || item.State != client.StorageKept })
		wantEqual(t, "kept items of the kind "+string(kind), len(items), 1)
		return items[0]
	}
	withAccounting := func(in *pcs.CreateClusterInput) {
		in.SlurmConfiguration.Accounting = &types.AccountingRequest{Mode: types.AccountingModeStandard}
	}
	const id, mount = "fs-0123abcd", "mkdir /efs; mount -t efs fs-0123abcd:/ /efs; "
	s.Run("adopt", id)
	c := s.CreateCluster("lab", withAccounting)
	c.UntilSh("sudo sacctmgr -i add account physics >/dev/null; sacctmgr -nP show account physics format=account", "physics")

	// A lost store stops the start, and the Pods run on.
	login, store := s.pod("login").Name, statedir.Dir(s.Home).StorePath()
	moveStore := func(from, to string) {
		for _, suffix := range []string{"", "-wal"} {
			s.Check(os.Rename(from+suffix, to+suffix))
		}
	}
	s.Kill()
	aside := filepath.Join(t.TempDir(), "store")
	moveStore(store, aside)
	wantWithin(t, s.Try("", "up").Stderr, "is missing", "--accept-store")
	moveStore(aside, store)
	s.Up()
	wantEqual(t, "the login Pod", s.pod("login").Name, login)

	c.CreateGroup("compute", 1, 1)
	c.UntilRunning("compute-1")
	c.RootSh("compute-1", mount+"echo before >/efs/log")
	_, err := efs.NewFromConfig(s.Config()).DeleteFileSystem(t.Context(), &efs.DeleteFileSystemInput{FileSystemId: new(id)})
	s.Check(err)
	c.RootSh("compute-1", "echo after >>/efs/log")
	_, err = s.PCS().DeleteComputeNodeGroup(t.Context(), &pcs.DeleteComputeNodeGroupInput{ClusterIdentifier: &c.Name, ComputeNodeGroupIdentifier: new("compute")})
	s.Check(err)
	c.Await("compute", "GONE")
	_, err = s.PCS().DeleteCluster(t.Context(), &pcs.DeleteClusterInput{ClusterIdentifier: &c.Name})
	s.Check(err)
	c.Await("lab", "GONE")

	s.Run("storage", "restore", kept(client.StorageFileSystem).ID)
	c = s.CreateCluster("lab", withAccounting)
	c.UntilSh("echo up", "up")
	wantEqual(t, "the restored file", c.RootSh("login", mount+"xargs </efs/log"), "before after")
	database := kept(client.StorageAccounting)
	s.Run("storage", "restore", database.ID)
	wantEqual(t, "the restored account", c.Sh("sacctmgr -nP show account physics format=account"), "physics")
	s.Run("storage", "rm", database.ID)
	rig.UntilEqual(t, "the erased claim", "", func() string {
		return s.kubectl("get", "persistentvolumeclaim", database.Locations[0], "--ignore-not-found", "-o", "name")
	})
}
