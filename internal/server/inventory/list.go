package inventory

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/server/guard"
)

// List returns every item, without sizes: the live ones, then the kept, then the strays.
func (inv *Inventory) List(ctx context.Context) ([]*Item, error) {
	items, err := inv.providersItems(ctx)
	if err != nil {
		return nil, err
	}
	own, err := inv.serversItems(ctx)
	if err != nil {
		return nil, err
	}
	items = append(items, own...)
	order := []client.StorageState{client.StorageLive, client.StorageKept, client.StorageStray}
	slices.SortFunc(items, func(a, b *Item) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.State), slices.Index(order, b.State)),
			cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Region, b.Region))
	})
	return items, nil
}

// records is what the store knows of the providers' storage.
type records struct {
	clusters        []*cluster.Cluster
	deletedClusters []*cluster.Deleted
	fileSystems     []*filesystem.FileSystem
	keptFileSystems []*filesystem.KeptFileSystem
	acceptance      guard.Acceptance
}

func (inv *Inventory) readRecords(ctx context.Context) (r records, err error) {
	// A cluster is recorded as deleted before it goes, so in this order none is missed.
	if r.clusters, err = inv.options.Clusters.AllClusters(ctx); err != nil {
		return r, err
	}
	if r.deletedClusters, err = inv.options.Clusters.DeletedClusters(ctx); err != nil {
		return r, err
	}
	err = inv.options.DB.View(ctx, func(tx *store.Tx) (err error) {
		if r.fileSystems, err = filesystem.SharedFileSystems(tx); err != nil {
			return err
		}
		if r.keptFileSystems, err = filesystem.ListKeptFileSystems(tx); err != nil {
			return err
		}
		r.acceptance, err = guard.LastAcceptance(tx)
		return err
	})
	return r, err
}

// expiry starts the days anew when an older store is accepted, as what that
// takes for deleted may since have come back into use.
func (r records) expiry(deletedAt time.Time) time.Time {
	from := deletedAt
	if r.acceptance.At.After(from) {
		from = r.acceptance.At
	}
	return from.Add(client.KeptDays * 24 * time.Hour)
}

// providersItems matches volumes and shares with their records. What has no name of Muster's is left out.
func (inv *Inventory) providersItems(ctx context.Context) (items []*Item, err error) {
	// A record is stored before its storage is made, so with these read first nothing new is taken for a stray.
	found := map[string][]provider.Stored{}
	for name, p := range inv.options.Providers {
		if found[name], err = p.ListStorage(ctx); err != nil {
			return nil, explain(err, "cannot list the storage of the provider "+name)
		}
	}
	known, err := inv.readRecords(ctx)
	if err != nil {
		return nil, err
	}
	byStorage := known.fileSystemItems()
	for providerName, all := range found {
		for _, stored := range all {
			item := cmp.Or(byStorage[stored.Storage], known.volumeItem(stored.Volume), strayShare(stored.Storage))
			if item == nil {
				continue
			}
			if item.places == nil {
				item.places = map[string]provider.Stored{}
			}
			item.places[providerName], item.Locations = stored, append(item.Locations, stored.Location)
			byStorage[stored.Storage] = item
		}
	}
	for _, item := range byStorage {
		if !slices.Contains(items, item) { // one that is being moved has two names
			items = append(items, item)
		}
	}
	return items, nil
}

func (r records) fileSystemItems() map[provider.Storage]*Item {
	items := map[provider.Storage]*Item{}
	add := func(share string, state client.StorageState, f *filesystem.FileSystem) *Item {
		item := newItem(share, client.StorageFileSystem, state)
		item.Region, item.ResourceID = f.Region, f.ID
		if name := f.Tags["Name"]; name != "" {
			item.Owner = "file system " + name
		}
		items[provider.Storage{Pool: f.Region, Share: share}] = item
		return item
	}
	for _, f := range r.fileSystems {
		item := add(f.ID, client.StorageLive, f)
		if f.KeptAs != "" { // its files are being moved, and are no stray meanwhile
			items[provider.Storage{Pool: f.Region, Share: f.KeptAs}] = item
		}
	}
	for _, kept := range r.keptFileSystems {
		item := add(kept.Share, client.StorageKept, &kept.FileSystem)
		item.DeletedAt, item.ExpiresAt = kept.DeletedAt, r.expiry(kept.DeletedAt)
	}
	return items
}

func strayShare(storage provider.Storage) *Item {
	id, _ := provider.SplitKeptName(storage.Share)
	if !filesystem.IsFileSystemID(id) {
		return nil
	}
	return &Item{StorageItem: client.StorageItem{
		ID: storage.Share, Kind: client.StorageFileSystem, State: client.StorageStray, Region: storage.Pool, ResourceID: id,
	}}
}

// volumeName has a volume's prefix, the end of its cluster's id, and the suffix of the homes that stand beside a host's /home.
var volumeName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(` + cluster.HomeVolumePrefix + `|` + cluster.StateVolumePrefix + `)pcs[_-]([a-z0-9]+)(-own)?$`)
})

func (r records) volumeItem(volume string) *Item {
	parts := volumeName().FindStringSubmatch(volume)
	if parts == nil {
		return nil
	}
	prefix, clusterID, suffix := parts[1], "pcs_"+parts[2], parts[3]
	item := &Item{
		StorageItem: client.StorageItem{
			ID: prefix + clusterID + suffix, Kind: client.StorageHome, State: client.StorageStray, ResourceID: clusterID,
		},
	}
	if prefix == cluster.StateVolumePrefix {
		item.Kind = client.StorageAccounting
	}
	live := slices.IndexFunc(r.clusters, func(c *cluster.Cluster) bool { return c.ID == clusterID })
	deleted := slices.IndexFunc(r.deletedClusters, func(d *cluster.Deleted) bool { return d.ID == clusterID })
	switch {
	case live >= 0:
		item.State, item.clusterName, item.Region = client.StorageLive, r.clusters[live].Name, r.clusters[live].Region
		if item.Kind == client.StorageAccounting {
			item.Kind = client.StorageSlurmState
		}
	case deleted >= 0:
		d := r.deletedClusters[deleted]
		item.State, item.clusterName, item.Region, item.DeletedAt = client.StorageKept, d.Name, d.Region, d.DeletedAt
		if item.Kind == client.StorageAccounting {
			item.ExpiresAt = r.expiry(d.DeletedAt)
		}
	default:
		item.Owner = "cluster " + clusterID
		return item
	}
	item.Owner = "cluster " + item.clusterName
	return item
}

const nodeDisksID = "node-disks"

// serversItems returns what is in the state folder and the cache, and is no provider's.
func (inv *Inventory) serversItems(ctx context.Context) ([]*Item, error) {
	dir := inv.options.StateDir
	items := []*Item{
		newItem("store", client.StorageOwn, client.StorageLive, dir.StorePath(), dir.StorePath()+"-wal"),
		newItem("logs", client.StorageOwn, client.StorageLive, dir.BootLogDir(), dir.LogPath(), dir.LogPath()+".1"),
		newItem("images", client.StorageOwn, client.StorageLive, inv.options.Cache),
	}
	if len(inv.options.NodeDisks) > 0 {
		items = append(items, newItem(nodeDisksID, client.StorageOwn, client.StorageLive, inv.options.NodeDisks...))
	}
	buckets, bucketsErr := inv.options.Objects.Buckets(ctx)
	for _, b := range buckets {
		item := newItem("s3://"+b.Name, client.StorageBucket, client.StorageLive, dir.ObjectsDir())
		item.Region, item.ResourceID = b.Region, b.Name
		items = append(items, item)
	}
	strays, straysErr := s3.ContentFiles(inv.options.Objects.StraysDir())
	if len(strays) > 0 {
		items = append(items, newItem("stray-objects", client.StorageObjects, client.StorageStray, inv.options.Objects.StraysDir()))
	}
	replaced, _ := fs.Glob(os.DirFS(dir.BackupDir()), guard.ReplacedPrefix+"[0-9]*") // fails only for a bad pattern
	for _, name := range replaced {
		items = append(items, newItem(name, client.StorageReplaced, client.StorageKept, filepath.Join(dir.BackupDir(), name)))
	}
	return items, errors.Join(bucketsErr, straysErr)
}

// Find returns an item that is not live, by its id, or by the id of the file system that it was.
func (inv *Inventory) Find(ctx context.Context, region, id string) (*Item, error) {
	items, err := inv.List(ctx)
	if err != nil {
		return nil, err
	}
	resource := fault.Resource{Type: "storage", ID: id}
	var live *Item
	var matches []*Item
	var all []string
	for _, item := range items {
		all = append(all, item.ID)
		if item.ID != id && (item.Kind != client.StorageFileSystem || item.ResourceID != id) {
			continue
		}
		if item.State == client.StorageLive {
			live = item
		} else {
			matches = append(matches, item)
		}
	}
	// One id may have been adopted in several regions.
	here := slices.DeleteFunc(slices.Clone(matches), func(item *Item) bool { return item.Region != region })
	if len(here) > 0 {
		matches = here
	}
	switch {
	case len(matches) == 1 && (live == nil || matches[0].ID == id):
		return matches[0], nil
	case len(matches) == 1:
		return nil, fault.Conflict(resource, "%s is in use; for what is kept of an earlier one, give the whole id: %s", id, matches[0].ID)
	case len(matches) > 0:
		var choices []string
		for _, item := range matches {
			choices = append(choices, item.ID+" in "+item.Region)
		}
		return nil, fault.Conflict(resource, "%s stands for more than one thing; give the whole id, with its region in AWS_REGION: %s",
			id, strings.Join(choices, ", "))
	case live != nil:
		return nil, fault.Conflict(resource, "%s is in use, so there is nothing to restore, and it cannot be removed%s",
			id, live.howToFree())
	}
	return nil, fault.NotFound(resource, "there is no storage %q%s; `muster storage list` shows what there is", id, fault.Suggest(id, all))
}

func (item *Item) howToFree() string {
	switch {
	case item.Kind == client.StorageFileSystem || item.Kind == client.StorageBucket:
		return ". To remove it, delete it or its stack first"
	case item.clusterName != "":
		return ". To remove it, delete the cluster " + item.clusterName + " first"
	case item.ID == "images":
		return ". `muster image rm` removes an image"
	}
	return ""
}
