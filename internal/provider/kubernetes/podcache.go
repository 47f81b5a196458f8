package kubernetes

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-hpc/muster/internal/provider"
)

const (
	indexByID      = "id"
	indexByCluster = "cluster"
)

// podCache has the installation's Pods: those that the informer has seen, and those
// that were created too lately for that. So a Pod is never missing between its launch and its end.
type podCache struct {
	informer *informer[*pod]

	mu sync.Mutex
	// created has, by id, the Pods whose creation the informer has not reached yet.
	created map[string]*pod
}

func (p *Provider) newPodCache() (*podCache, error) {
	informer, err := newInformer(informerOptions[*pod]{
		client: p.client, kind: pods, selector: p.ownLabels(nil).String(),
		example: &corev1.Pod{}, emptyList: &corev1.PodList{},
		summarise: func(object runtime.Object) *pod { return p.summarisePod(object.(*corev1.Pod)) },
		indexers: cache.TypedIndexers[*pod]{
			indexByID: func(known *pod) ([]string, error) { return []string{known.id}, nil },
			indexByCluster: func(known *pod) ([]string, error) {
				return []string{known.clusterID, provider.AllClusters}, nil
			},
		},
		onChange: p.onPodChange,
		onOutage: p.onPodOutage,
	})
	return &podCache{informer: informer, created: map[string]*pod{}}, err
}

// checkCurrent returns an error unless the cache can be trusted. Its other methods give what was last known.
func (c *podCache) checkCurrent(ctx context.Context) error { return c.informer.checkCurrent(ctx) }

// add takes in a Pod as the API server returned it.
func (c *podCache) add(created *pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.created[created.id] = created
}

// get returns an instance's or a task's Pod, or nil.
func (c *podCache) get(id string) *pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropOvertaken()
	if seen := c.informer.byIndex(indexByID, id); len(seen) > 0 {
		return seen[0]
	}
	return c.created[id]
}

// inCluster returns a cluster's Pods. For AllClusters it returns every Pod, the tasks' too.
func (c *podCache) inCluster(clusterID string) []*pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropOvertaken()
	found := c.informer.byIndex(indexByCluster, clusterID)
	for id, created := range c.created {
		wanted := clusterID == provider.AllClusters || created.clusterID == clusterID
		// The informer may have reached it since dropOvertaken.
		if wanted && !slices.ContainsFunc(found, func(seen *pod) bool { return seen.id == id }) {
			found = append(found, created)
		}
	}
	return found
}

func (c *podCache) all() []*pod { return c.inCluster(provider.AllClusters) }

// dropOvertaken forgets the created Pods that the informer has reached. If it lacks one of those, that has been deleted.
func (c *podCache) dropOvertaken() {
	reached := c.informer.shared.GetStore().LastStoreSyncResourceVersion()
	maps.DeleteFunc(c.created, func(_ string, created *pod) bool {
		order, err := resourceversion.CompareResourceVersion(created.ResourceVersion, reached)
		return err != nil || order <= 0
	})
}

// podNotes is what the provider has learnt of a Pod by itself. It is lost at a restart, which only repeats a wait.
type podNotes struct {
	// reportedAddress is the address that its agent says it has.
	reportedAddress netip.Addr
	// waitingSince is when it was first seen, or else when it got its machine.
	waitingSince time.Time
	// nextDiagnosis is when next to ask why it is pending, and stuck the answer that made the provider give up.
	nextDiagnosis time.Time
	stuck         error
	termination   termination
}

// notesOf returns a Pod's notes, which maintenance drops after the Pod has gone. The caller holds p.mu.
func (p *Provider) notesOf(known *pod) *podNotes {
	if p.notes[known.UID] == nil {
		p.notes[known.UID] = &podNotes{waitingSince: time.Now()}
	}
	return p.notes[known.UID]
}

// onPodChange is the informer's handler.
func (p *Provider) onPodChange(before, after *pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case before == nil:
		p.onPodAdded(after)
	case after == nil:
		p.onPodDeleted(before)
	case before.UID != after.UID: // it was deleted and made again during an outage
		p.onPodDeleted(before)
		p.onPodAdded(after)
	case before.podState != after.podState:
		p.onPodUpdated(before, after)
	}
}

func (p *Provider) onPodAdded(added *pod) {
	// Handlers run a little after the cache. If the Pod has gone since, Terminate may have released its Secret already.
	if current := p.pods.get(added.id); current != nil && current.UID == added.UID {
		p.secretOf[added.id] = added.secret
	}
	p.notesOf(added) // this starts its wait for a machine
	p.invalidateDirectory(added.clusterID)
	p.announce(added)
}

func (p *Provider) onPodUpdated(before, after *pod) {
	if before.machine == "" && after.machine != "" {
		p.notesOf(after).waitingSince = time.Now() // a new machine's network and volumes need their time too
	}
	if before.address != after.address || before.ended != after.ended {
		p.invalidateDirectory(after.clusterID)
	}
	p.announce(after)
}

func (p *Provider) onPodDeleted(deleted *pod) {
	p.invalidateDirectory(deleted.clusterID)
	p.announce(deleted)
}

// announce wakes whoever waits for a Pod: its cluster's loops, or RunTask. The caller holds p.mu.
func (p *Provider) announce(known *pod) {
	if known.isTask {
		close(p.taskChanged)
		p.taskChanged = make(chan struct{})
		return
	}
	p.changes.Announce(known.clusterID)
}

func (p *Provider) onPodOutage(cause error) {
	if cause != nil {
		p.options.Log.Warn("cannot watch Pods; nothing is launched or ended meanwhile", "error", cause)
		return
	}
	p.options.Log.Info("watching Pods again")
	p.changes.Announce(provider.AllClusters)
}
