package inventory

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// Remove erases an item that is not live, and returns it.
func (inv *Inventory) Remove(ctx context.Context, region, id string) (*Item, error) {
	inv.changing.Lock()
	defer inv.changing.Unlock()
	item, err := inv.Find(ctx, region, id)
	if err != nil {
		return nil, err
	}
	return item, explain(inv.erase(context.WithoutCancel(ctx), item), "cannot erase "+item.ID)
}

// Expire erases what has been kept for its time. What fails is tried again at the next call.
func (inv *Inventory) Expire(ctx context.Context, now time.Time) error {
	inv.changing.Lock()
	defer inv.changing.Unlock()
	known, err := inv.readRecords(ctx)
	if err != nil || len(known.keptFileSystems)+len(known.deletedClusters) == 0 { // no provider need be asked
		return err
	}
	items, err := inv.providersItems(ctx)
	if err != nil {
		return err
	}
	for _, item := range items {
		if !item.ExpiresAt.IsZero() && now.After(item.ExpiresAt) {
			err = errors.Join(err, inv.erase(ctx, item))
		}
	}
	for _, deleted := range known.deletedClusters {
		hasVolume := slices.ContainsFunc(items, func(item *Item) bool { return item.ResourceID == deleted.ID })
		if !hasVolume && now.After(known.expiry(deleted.DeletedAt)) {
			err = errors.Join(err, inv.options.Clusters.ForgetDeleted(ctx, deleted.ID))
		}
	}
	return err
}

func (inv *Inventory) erase(ctx context.Context, item *Item) (err error) {
	switch item.Kind {
	case client.StorageFileSystem:
		err = inv.eraseFileSystem(ctx, item)
	case client.StorageObjects:
		err = inv.options.Objects.EraseStrays(ctx)
	case client.StorageReplaced:
		err = eraseReplaced(item)
	default:
		for name, stored := range item.places {
			err = errors.Join(err, inv.options.Providers[name].DeleteVolume(ctx, stored.Volume))
		}
	}
	if err == nil {
		inv.options.Log.Info("erased", "id", item.ID, "kind", item.Kind, "owner", item.Owner)
	}
	return err
}

func eraseReplaced(item *Item) error {
	folder := item.Locations[0]
	if err := os.RemoveAll(filepath.Join(folder, "pending")); err != nil {
		return err
	}
	others, err := statedir.Dir(folder).Purge()
	if err == nil && len(others) > 0 {
		err = fault.Conflict(item.resource(),
			"Muster's own files in %s are erased, but it did not write these, so remove them yourself: %s",
			item.ID, strings.Join(others, ", "))
	}
	return err
}

func (item *Item) resource() fault.Resource { return fault.Resource{Type: "storage", ID: item.ID} }

func (inv *Inventory) eraseFileSystem(ctx context.Context, item *Item) error {
	nodes, err := inv.nodesThatMount(ctx, item)
	if err != nil {
		return err
	}
	if len(nodes) > 0 {
		return fault.Conflict(item.resource(),
			"%s is still mounted, perhaps under a job, on %s; unmount it there, or let `muster replace` give the node a new instance",
			item.ID, strings.Join(nodes, ", "))
	}
	for name, stored := range item.places {
		if err := inv.options.Providers[name].DeleteShare(ctx, stored.Pool, stored.Share); err != nil {
			return err
		}
	}
	return inv.options.DB.Update(ctx, func(tx *store.Tx) error { return filesystem.ForgetKeptFileSystem(tx, item.ID) })
}

// nodesThatMount names the nodes that have a file system mounted, or that do not say.
// It finds no Pod with a kept one, but Kubernetes itself spares a claim that a Pod has.
func (inv *Inventory) nodesThatMount(ctx context.Context, item *Item) ([]string, error) {
	clusters, err := inv.options.Clusters.AllClusters(ctx)
	if err != nil {
		return nil, err
	}
	var names, instanceIDs []string
	for _, c := range clusters {
		live, err := inv.options.Clusters.LiveInstances(ctx, c.ID)
		if err != nil {
			return nil, err
		}
		for _, i := range live {
			tooNew := !item.DeletedAt.IsZero() && i.LaunchedAt.After(item.DeletedAt)
			if i.Role == link.Compute && i.Region == item.Region && !i.State.Before(cluster.Registered) && !tooNew {
				names, instanceIDs = append(names, i.Hostname+" of "+c.Name), append(instanceIDs, i.ID)
			}
		}
	}
	var asking errgroup.Group
	asking.SetLimit(32)
	for n, id := range instanceIDs {
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			// The table has each mount's folder, under the name that it has now.
			search := []string{"grep", "-qF", "/" + item.ID + "/" + nodepath.ShareFiles, "/proc/self/mountinfo"}
			const notFound = 1
			code, err := inv.options.Machine(id).Run(ctx, search, io.Discard, io.Discard)
			if err != nil {
				names[n] += " (which does not answer)"
			} else if code == notFound {
				names[n] = ""
			}
			return nil
		})
	}
	_ = asking.Wait() // the answers are in names
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), nil
}
