package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// reconciler looks after one cluster, one pass at a time.
type reconciler struct {
	Options
	clusterID    string
	startedAt    time.Time
	launchesHeld *atomic.Pointer[time.Time]
	// watched is nil while the cluster has no controller.
	watched atomic.Pointer[watchedController]

	// What the current pass has found.
	*cluster.Snapshot
	Provider provider.ClusterProvider
	found    map[string]provider.Instance

	scalingMemory

	// What is kept between passes only to save work.
	controllerID    string
	scheduler       Scheduler
	published       map[string]int        // how many nodes have names, by group name
	pauses          map[string]*pause     // by group id
	predicted       map[string]prediction // by group id
	publishedOn     string                // a login instance's id
	mirrored        mirror
	ghosts          ghostHunt
	askedToShutDown map[string]bool // by instance id
	jobsHaveNoNotes bool
	jobsNotedAt     time.Time
	hinderedSince   time.Time
	// failures counts the passes in a row that have failed, of which the first began at failingSince.
	failures     int
	failingSince time.Time
	clusterName  string
}

func newReconciler(options Options, clusterID string) *reconciler {
	options.Log = options.Log.With("cluster", clusterID)
	return &reconciler{
		Options: options, clusterID: clusterID, startedAt: time.Now(), launchesHeld: new(atomic.Pointer[time.Time]),
		pauses: map[string]*pause{}, predicted: map[string]prediction{},
		scalingMemory: scalingMemory{operated: true}, // the last server may have died in the midst of a try
	}
}

// again is the wait after a pass that changed something, whose effect the next must see.
const again time.Duration = 0

var errClusterGone = errors.New("the cluster has been deleted")

// run returns when the cluster is deleted or the context ends.
func (r *reconciler) run(ctx context.Context, wake <-chan struct{}) {
	for {
		select { // this pass covers a wake that came before it
		case <-wake:
		default:
		}
		began, wait := time.Now(), again
		err := catchPanic(func() (err error) {
			wait, err = r.pass(ctx)
			return err
		})
		if ctx.Err() != nil || errors.Is(err, errClusterGone) {
			return
		}
		r.reportPass(began, err)
		if err != nil {
			r.failures++
			// A pass that failed only in part may know of something sooner.
			retry := backoff(100*time.Millisecond, r.failures, 10*time.Second)
			wait = min(cmp.Or(wait, retry), retry)
			r.Log.Warn("cannot reconcile", "error", err, "retryIn", wait)
		} else {
			r.failures = 0
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-time.After(wait):
		}
	}
}

// backoff doubles with each failure after the first, up to longest.
func backoff(first time.Duration, failures int, longest time.Duration) time.Duration {
	return min(first<<min(failures-1, 16), longest)
}

// pass takes the next step towards the intent, and says how long to wait for
// the next if nothing happens. A step that changes the store ends the pass.
func (r *reconciler) pass(ctx context.Context) (wait time.Duration, err error) {
	if r.Snapshot, err = r.Clusters.Snapshot(ctx, r.clusterID); err != nil {
		return 0, err
	}
	if r.Snapshot == nil {
		return 0, errClusterGone
	}
	r.noteController()
	if r.watched.Load() == nil { // or else the health watch does this
		r.makeRoomIfFull()
	}
	r.Provider = r.Providers[r.Cluster.Provider]
	if err := r.observeProvider(ctx); err != nil {
		return 0, r.hinder(ctx, err)
	}
	switch r.Cluster.Status {
	case cluster.Deleting:
		return again, r.hinder(ctx, r.deleteCluster(ctx))
	case cluster.CreateFailed, cluster.DeleteFailed:
		return lookAtRest, r.end(ctx, endAll(r.Instances, cluster.BootstrapFailed, "the cluster failed"))
	}

	// An instance that will not end must not keep the others from being served.
	swept, sweepErr := r.sweep(ctx)
	if swept && sweepErr == nil {
		return again, nil
	}
	ctx, stop := r.whileControllerLives(ctx)
	defer stop()
	wait, err = r.serve(ctx)
	return wait, errors.Join(sweepErr, err)
}

func (r *reconciler) serve(ctx context.Context) (time.Duration, error) {
	if changed, err := r.keepController(ctx); errors.Is(err, errStarting) {
		return lookAtRest, nil
	} else if err != nil {
		_, deleteErr := r.deleteChildren(ctx, err)
		return 0, errors.Join(r.hinder(ctx, err), deleteErr)
	} else if changed {
		return again, nil
	}
	if acted, err := r.scaleAhead(ctx); acted {
		return afterActing, err
	}
	changed, err := r.operate(ctx)
	r.operated = changed || err != nil
	if err != nil && r.diskIsFull() {
		return r.scaleDespite(ctx, r.hinder(ctx, err))
	} else if r.operated {
		return again, r.hinder(ctx, err)
	}
	r.hinderedSince = time.Time{}

	// Jobs need neither of these, so their failures must not hold up scaling.
	var aside error
	for _, step := range []func(context.Context) (changed bool, err error){r.keepLogin, r.launchRehearsals} {
		changed, err := step(ctx)
		if aside = errors.Join(aside, err); changed && aside == nil {
			return again, nil
		}
	}
	wait, err := r.scale(ctx)
	if err == nil {
		wait = min(wait, r.settleGhosts(ctx))
	}
	if err == nil && wait > afterActing { // launches come first
		err = r.noteWaitingJobs(ctx)
	}
	err = errors.Join(aside, err)
	if len(r.InProgress())+len(r.askedToShutDown) > 0 { // a deletion waits for its jobs to end
		wait = min(wait, lookWhileChanging)
	}
	return wait, err
}

func (r *reconciler) observeProvider(ctx context.Context) error {
	all, err := r.Provider.List(ctx, provider.AllClusters)
	r.found = make(map[string]provider.Instance, len(r.Instances))
	for _, instance := range all {
		if instance.ClusterID == r.clusterID {
			r.found[instance.ID] = instance
		}
	}
	return err
}

func (r *reconciler) host() cluster.Host { return r.Clusters.HostOf(r.Cluster) }

// config is the cluster's Slurm configuration, with next's operation carried out unless next is nil.
func (r *reconciler) config(next *cluster.Resource) slurm.Config {
	return r.SlurmConfig(r.host().Slurm, next)
}

// apply gives Slurm a configuration. Its nodes' names are made to resolve
// first, because slurmctld freezes while a look-up fails.
func (r *reconciler) apply(ctx context.Context, config slurm.Config) error {
	if err := r.publishHosts(ctx, config); err != nil {
		return err
	}
	if err := r.scheduler.Apply(ctx, config, r.Key); err != nil {
		return err
	}
	notices := r.scheduler.Notices()
	if len(notices) == 0 || slices.Equal(notices, r.Cluster.SlurmNotices) {
		return nil
	}
	return r.Clusters.SetSlurmNotices(ctx, r.clusterID, notices)
}

// publishHosts names the nodes of config, and those that Slurm may still know of.
func (r *reconciler) publishHosts(ctx context.Context, config slurm.Config) error {
	sizes := map[string]int{}
	for _, group := range append(r.config(nil).Groups, config.Groups...) {
		sizes[group.Name] = max(sizes[group.Name], group.Nodes)
	}
	maps.DeleteFunc(sizes, func(_ string, nodes int) bool { return nodes == 0 })
	if r.published != nil && maps.Equal(sizes, r.published) {
		return nil
	}
	hosts := append([]string{slurm.ControllerHost, loginHost}, cluster.RehearsalHosts...)
	fixed := len(hosts)
	for name, nodes := range sizes {
		for index := 1; index <= nodes; index++ {
			hosts = append(hosts, slurm.NodeName(name, index))
		}
	}
	slices.Sort(hosts[fixed:])
	// The half beyond the cluster's limit is for surplus nodes that are still draining.
	limit, _ := r.Cluster.Size.Limits()
	if err := r.Provider.EnsureNetwork(ctx, provider.Network{ClusterID: r.clusterID, Size: limit*3/2 + fixed, Hosts: hosts}); err != nil {
		return err
	}
	r.published = sizes
	return nil
}
