package inventory_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/server/guard"
	"github.com/muster-hpc/muster/internal/server/inventory"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

const (
	region, fileSystemID = "eu-west-1", "fs-0123abcd"
	week                 = client.KeptDays * 24 * time.Hour
)

type fixture struct {
	*inventory.Inventory
	inventory.Options
	t     *testing.T
	cloud *memory.Provider
	node  *node
}

// node answers whether it has a file system mounted.
type node struct {
	inventory.Machine
	code int
	err  error
}

func (n *node) Run(context.Context, []string, io.Writer, io.Writer) (int, error) {
	return n.code, n.err
}

func newFixture(t *testing.T) fixture {
	f := fixture{t: t, cloud: memory.New(memory.Options{}), node: &node{}}
	db, dir := apitest.DB(t), statedir.Dir(t.TempDir())
	f.Options = inventory.Options{
		StateDir: dir, Cache: t.TempDir(), DB: db, Log: apitest.Log(t),
		Providers:   map[string]provider.ClusterProvider{"memory": f.cloud},
		Clusters:    cluster.NewService(cluster.Options{DB: db}),
		FileSystems: filesystem.Storage{DB: db, Shares: f.cloud},
		Objects:     apitest.Call(s3.Open(s3.Options{DB: db, Dir: dir.ObjectsDir()})).OK(t),
		Machine:     func(string) inventory.Machine { return f.node },
	}
	f.Inventory = inventory.New(f.Options)
	return f
}

func (f fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) adopt() {
	f.must(f.FileSystems.Change(f.t.Context(), region, func(tx *store.Tx) error {
		_, _, err := adopt.ID(tx, region, fileSystemID)
		return err
	}))
}

func (f fixture) deleteFileSystem() {
	f.must(f.FileSystems.Change(f.t.Context(), region, func(tx *store.Tx) error {
		return filesystem.DeleteFileSystem(tx, region, filesystem.ServiceEFS, fileSystemID)
	}))
}

func (f fixture) leaveVolumes(names ...string) {
	ctx := f.t.Context()
	spec := provider.Spec{ID: "i-1", ClusterID: "n", Hostname: "h", Command: []string{"x"}}
	for _, name := range names {
		spec.Mounts = append(spec.Mounts, provider.Mount{Volume: name})
	}
	f.must(f.cloud.EnsureNetwork(ctx, provider.Network{ClusterID: "n", Size: 1, Hosts: []string{"h"}}))
	apitest.Call(f.cloud.Launch(ctx, spec)).OK(f.t)
	f.must(provider.TerminateAndWait(ctx, f.cloud, spec.ID))
}

func (f fixture) items() []*inventory.Item {
	all := apitest.Call(f.List(f.t.Context())).OK(f.t)
	return slices.DeleteFunc(all, func(item *inventory.Item) bool { return item.Kind == client.StorageOwn })
}

func (f fixture) want(summary string) {
	f.t.Helper()
	var got []string
	for _, item := range f.items() {
		got = append(got, fmt.Sprintf("%s %s(%d)", item.State, item.Kind, len(item.Locations)))
	}
	apitest.Equal(f.t, "the items, with how many places each has", strings.Join(got, ", "), summary)
}

func TestOnlyDeletedFileSystemsAndAccountingExpire(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.adopt()
	f.deleteFileSystem()
	f.adopt() // the id is free at once
	f.leaveVolumes("home-pcs_gone", "slurm-pcs_gone", "home-pcs_lost", "slurm-pcs_lost", "not-ours")
	f.must(f.cloud.EnsureShare(ctx, provider.Share{Pool: region, Name: "fs-0stray"}))
	gone := &cluster.Cluster{Resource: cluster.Resource{ID: "pcs_gone", Name: "lab", Region: region}}
	apitest.Call(f.Clusters.RecordDeletion(ctx, gone, func() bool { return true })).OK(t)
	const strays = "stray accounting(1), stray file-system(1), stray home(1)"

	f.must(f.Expire(ctx, time.Now().Add(week-time.Minute)))
	f.want("live file-system(1), kept accounting(1), kept file-system(1), kept home(1), " + strays)
	for _, later := range []time.Duration{week + time.Minute, 100 * week} {
		f.must(f.Expire(ctx, time.Now().Add(later)))
		f.want("live file-system(1), kept home(1), " + strays)
	}

	for _, id := range []string{"home-pcs_gone", "home-pcs_lost", "slurm-pcs_lost", "fs-0stray"} {
		apitest.Call(f.Remove(ctx, region, id)).OK(t)
	}
	for id, kind := range map[string]fault.Kind{fileSystemID: fault.KindConflict, "store": fault.KindConflict, "not-ours": fault.KindNotFound} {
		_, err := f.Remove(ctx, region, id)
		apitest.Equal(t, "removing "+id+" is refused", fault.Is(err, kind), true)
	}
	f.must(f.Expire(ctx, time.Now().Add(2*week)))
	f.want("live file-system(1)")
	apitest.Equal(t, "the volumes", f.cloud.Volumes(), []string{"not-ours"})
	apitest.Equal(t, "records of deleted clusters", len(apitest.Call(f.Clusters.DeletedClusters(ctx)).OK(t)), 0)
}

func TestAMountedFileSystemOutlastsItsTime(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	lab := &cluster.Cluster{Resource: cluster.Resource{ID: "pcs_lab", Name: "lab", Region: region}}
	instance := lab.NewInstance(link.Compute, "compute-1", time.Now())
	instance.State = cluster.Running
	f.must(f.DB.Update(ctx, func(tx *store.Tx) error {
		return errors.Join(
			store.Table[cluster.Cluster]{Name: "clusters", Key: func(*cluster.Cluster) store.Key { return store.Key{ID: lab.ID} }}.Put(tx, lab),
			store.Table[cluster.Instance]{Name: "instances", Key: func(i *cluster.Instance) store.Key {
				return store.Key{ID: i.ID, Scope: lab.ID, Name: i.Hostname}
			}}.Put(tx, instance),
		)
	}))
	f.adopt()
	f.deleteFileSystem()
	for _, answer := range []node{{code: 0}, {code: 1, err: errors.New("no link")}} {
		*f.node = answer
		if err := f.Expire(ctx, time.Now().Add(2*week)); err == nil || !strings.Contains(err.Error(), "compute-1 of lab") {
			t.Errorf("with the answer %+v, expiry gave %v", answer, err)
		}
		f.want("kept file-system(1)")
	}
	*f.node = node{code: 1}
	f.must(f.Expire(ctx, time.Now().Add(2*week)))
	f.want("")
}

func TestAnOlderStoreErasesNothingForAWeek(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.adopt()
	f.deleteFileSystem()
	before := f.items()[0].ExpiresAt
	restored := guard.Guard{StateDir: f.StateDir, Restored: true}
	f.must(apitest.Call(store.Open(ctx, f.StateDir.StorePath())).OK(t).Close())
	f.must(restored.CheckFolder(ctx))
	f.must(restored.CheckInstances(ctx, f.DB, nil))
	f.must(f.Expire(ctx, before.Add(time.Nanosecond)))
	f.want("kept file-system(1)")
}

func TestRestoringNeverOverwrites(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	for range 2 {
		f.adopt()
		f.deleteFileSystem()
	}
	_, err := f.Restore(ctx, region, fileSystemID, nil)
	apitest.Equal(t, "the bare id is refused as unclear", fault.Is(err, fault.KindConflict), true)
	kept := f.items()
	_, err = f.Restore(ctx, region, kept[0].ID, &cluster.Cluster{})
	apitest.Equal(t, "a cluster is refused", fault.Is(err, fault.KindInvalid), true)

	f.cloud.SetFaults(memory.Faults{Shares: errors.New("the disk is broken")})
	_, err = f.Restore(ctx, region, kept[0].ID, nil)
	apitest.Equal(t, "a failure is told", err != nil, true)
	f.want("kept file-system(1), kept file-system(1)")
	f.cloud.SetFaults(memory.Faults{})

	for i, item := range kept {
		restored := apitest.Call(f.Restore(ctx, "us-east-1", item.ID, nil)).OK(t)
		apitest.Equal(t, "its region, and whether it has its old id", []any{restored.Region, restored.FileSystemID == fileSystemID}, []any{region, i == 0})
	}
	f.want("live file-system(1), live file-system(1)")
}
