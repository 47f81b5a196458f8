package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/image"
	"github.com/muster-hpc/muster/internal/provider/local"
)

// CodeImageMissing means that a cluster or a group runs an image that the cache no longer has.
const CodeImageMissing problem.Code = "ImageMissing"

const (
	imageCheckInterval = 2 * time.Second
	// firstRebuildAfter lets whoever is deleting the cache finish.
	firstRebuildAfter = 10 * time.Second
	nextRebuildAfter  = time.Minute
)

// imageKeeper tells of the images that local clusters need and the cache lacks,
// and builds the stock ones again. The local provider ends the instances that
// ran on them, and the clusters' loops replace those as they do any that die.
type imageKeeper struct {
	*server
	// rebuilding keeps instances off a default image that is yet to get its updates.
	rebuilding atomic.Bool

	// names has those of the images seen so far, by id.
	names map[string]string
	// troubled has the ids of the clusters that lacked an image at the last check.
	troubled []string
	// rebuildAt is zero unless a stock image is missing, and lastFailure nil unless it could not be built.
	rebuildAt   time.Time
	lastFailure error
}

func (k *imageKeeper) rootfs(_ context.Context, id string) (rootfs local.Rootfs, err error) {
	if id == image.DefaultID && k.rebuilding.Load() {
		return rootfs, errors.New("the stock image is being built again")
	}
	rootfs.Layers, rootfs.LockFile, err = k.images.Rootfs(id)
	return rootfs, err
}

// check reports what is missing now, and builds the stock images again if that is due.
func (k *imageKeeper) check(ctx context.Context) error {
	missing, err := k.findMissing(ctx)
	if err != nil {
		return err
	}
	lacks := func(id string) bool {
		return slices.ContainsFunc(missing, func(use cluster.ImageUse) bool { return use.Image == id })
	}
	lacksDefault, lacksSystemd := lacks(image.DefaultID), lacks(image.SystemdID)
	k.report(missing)

	wasLackingStock := !k.rebuildAt.IsZero()
	switch lacksStock := lacksDefault || lacksSystemd; {
	case lacksStock && !wasLackingStock:
		k.rebuildAt = time.Now().Add(firstRebuildAfter)
	case lacksStock && time.Now().After(k.rebuildAt):
		k.lastFailure = k.rebuild(ctx, lacksDefault, lacksSystemd)
		k.rebuildAt = time.Now().Add(nextRebuildAfter)
		return k.lastFailure
	case !lacksStock && wasLackingStock:
		k.rebuildAt, k.lastFailure = time.Time{}, nil
		return k.images.AddInstallation(k.dir.StorePath()) // a new cache does not know of this installation
	}
	return nil
}

func (k *imageKeeper) findMissing(ctx context.Context) ([]cluster.ImageUse, error) {
	// The uses come first, as a group can name only an image that was there before.
	uses, err := store.Read(ctx, k.db, func(tx *store.Tx) ([]cluster.ImageUse, error) {
		return cluster.ImageUses(tx, provider.Local, image.DefaultID)
	})
	if err != nil {
		return nil, err
	}
	images, err := k.images.List()
	if err != nil {
		return nil, err
	}
	cached := map[string]bool{}
	for _, img := range images {
		cached[img.ID], k.names[img.ID] = true, img.Name
	}
	return slices.DeleteFunc(uses, func(use cluster.ImageUse) bool { return !use.Launched || cached[use.Image] }), nil
}

func (k *imageKeeper) rebuild(ctx context.Context, lacksDefault, lacksSystemd bool) error {
	if err := k.images.Mend(); err != nil {
		return err
	}
	var err error
	if lacksDefault {
		k.rebuilding.Store(true)
		_, err = k.images.EnsureUsable(ctx, k.Progress)
		k.rebuilding.Store(false)
	}
	if lacksSystemd && err == nil {
		_, err = k.images.EnsureStock(ctx, image.SystemdID, k.Progress)
	}
	return err
}

// report keeps one problem on the board for each cluster that lacks an image.
func (k *imageKeeper) report(missing []cluster.ImageUse) {
	byCluster := map[string][]cluster.ImageUse{}
	for _, use := range missing {
		byCluster[use.Cluster.ID] = append(byCluster[use.Cluster.ID], use)
	}
	for _, id := range k.troubled {
		if byCluster[id] == nil {
			k.problems.Clear(id, CodeImageMissing)
		}
		k.fleet.Wake(id) // one of its images may be back
	}
	k.troubled = nil
	for id, uses := range byCluster {
		k.troubled = append(k.troubled, id)
		found := k.describe(uses)
		if isNew := k.problems.Raise(found); isNew {
			k.Log.Error("an image is missing", "cluster", id, "cause", found.Cause)
		}
	}
}

func (k *imageKeeper) describe(uses []cluster.ImageUse) problem.Problem {
	var causes, fixes []string
	for _, use := range uses {
		name := use.Image
		if known := k.names[use.Image]; known != "" {
			name = fmt.Sprintf("%s (%s)", known, use.Image)
		}
		causes = append(causes, fmt.Sprintf("the image %s of %s", name, use.User()))
		if fix := k.fixOf(use); !slices.Contains(fixes, fix) {
			fixes = append(fixes, fix)
		}
	}
	return problem.Problem{
		Code: CodeImageMissing, Severity: problem.Critical, ClusterID: uses[0].Cluster.ID, Cluster: uses[0].Cluster.Name,
		Cause: fmt.Sprintf("The image cache in %s has lost %s. No instance starts without its image; queued jobs are kept.",
			k.Paths.Cache, strings.Join(causes, ", and ")),
		Fix: strings.Join(fixes, " "),
	}
}

func (k *imageKeeper) fixOf(use cluster.ImageUse) string {
	switch {
	case !image.IsStock(use.Image):
		return fmt.Sprintf("Muster cannot make the image of group %s again: run its `muster image import` or `muster image build --name`, "+
			"and give the group the new id as its amiId, in its template or with `aws pcs update-compute-node-group`.", use.Group.Name)
	case k.lastFailure != nil:
		return "Muster could not build the stock image again, and tries every minute; run `muster image build systemd` to see why."
	}
	return "Muster is building the stock image again, which takes a few minutes, and then replaces the instances."
}

// whyNoLaunch says that a group's image is missing, or returns "". Its launches
// would fail, and after an update that would take the group back to its previous image.
func (k *imageKeeper) whyNoLaunch(g *cluster.Group) string {
	if g.Applied == nil {
		return ""
	}
	id := g.Applied.Launch.Image
	if _, err := k.images.Get(id); !fault.Is(err, fault.KindNotFound) {
		return ""
	}
	return fmt.Sprintf("its image %s is missing from the image cache; `muster status` has the fix", id)
}
