package kubernetes

import (
	"context"
	"errors"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/muster-hpc/muster/internal/provider"
)

// watchPods keeps p.pods up to date until the context ends.
func (p *Provider) watchPods(ctx context.Context) {
	follow(ctx, &cache.ListWatch{ListWithContextFunc: p.listPods, WatchFuncWithContext: p.startWatch}, &corev1.Pod{}, podStore{p})
}

// follow keeps a store filled with the objects of one type until the context ends.
func follow(ctx context.Context, source *cache.ListWatch, example runtime.Object, store cache.ReflectorStore) {
	var silent klog.Logger // the sources log what an operator needs
	cache.NewReflectorWithOptions(listThenWatch{source}, example, store, cache.ReflectorOptions{
		Logger:  &silent,
		Backoff: &wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Cap: 4 * time.Second, Steps: math.MaxInt32, Jitter: 0.2},
	}).RunWithContext(klog.NewContext(ctx, silent))
}

// listThenWatch is a source whose watch starts only once the store is whole.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (p *Provider) listPods(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// With a version, a lagging API server could answer, and a running instance would seem to be gone.
	options.LabelSelector, options.ResourceVersion = p.own(nil).String(), ""
	list := &corev1.PodList{}
	err := p.client.list(ctx, pods, options, list)
	if err != nil && ctx.Err() == nil {
		p.setStale(err)
	}
	return list, err
}

func (p *Provider) startWatch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.LabelSelector = p.own(nil).String()
	changes, err := p.client.watch(ctx, pods, options)
	if err == nil && isEmpty(changes) {
		err = errors.New("the API server closed the connection")
	}
	if ctx.Err() == nil {
		p.setStale(p.client.explain("watch", pods, err))
	}
	return changes, err
}

// isEmpty recognises what client-go gives in place of an error when a connection times out or is cut.
func isEmpty(changes watch.Interface) bool {
	_, streams := changes.(*watch.StreamWatcher)
	return !streams
}

func (p *Provider) setStale(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case cause != nil && p.stale == nil:
		p.options.Log.Warn("cannot watch Pods; nothing is launched or ended meanwhile", "error", cause)
	case cause == nil && p.stale != nil:
		p.options.Log.Info("watching Pods again")
		p.announceChange()
	}
	p.stale = cause
	p.syncedOnce.Do(func() { close(p.synced) })
}

// fresh returns an error unless p.pods can be trusted.
func (p *Provider) fresh(ctx context.Context) error {
	select {
	case <-p.synced:
	case <-ctx.Done():
		return ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stale
}

// List implements provider.Provider.
func (p *Provider) List(ctx context.Context, clusterID string) ([]provider.Instance, error) {
	if err := p.fresh(ctx); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	list := make([]provider.Instance, 0, len(p.pods))
	for _, known := range p.pods {
		if !known.task && (clusterID == provider.AllClusters || known.network == clusterID) {
			instance := known.instance()
			instance.Retirement = p.retirement(known.id)
			list = append(list, instance)
		}
	}
	return list, nil
}

// Get implements provider.Provider.
func (p *Provider) Get(ctx context.Context, id string) (provider.Instance, error) {
	all, err := p.List(ctx, provider.AllClusters)
	if err != nil {
		return provider.Instance{}, err
	}
	for _, instance := range all {
		if instance.ID == id {
			return instance, nil
		}
	}
	return provider.Instance{}, provider.ErrNotFound
}

// podStore is the store that a reflector of Pods fills.
type podStore struct{ p *Provider }

func (podStore) Resync() error { return nil }

func (s podStore) Add(object any) error { return s.Update(object) }

func (s podStore) Update(object any) error {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	s.p.version = object.(*corev1.Pod).ResourceVersion
	s.p.remember(object.(*corev1.Pod))
	return nil
}

func (s podStore) Delete(object any) error {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	deleted := object.(*corev1.Pod)
	s.p.version = deleted.ResourceVersion
	s.p.forget(idOf(deleted), deleted.ResourceVersion)
	return nil
}

func (s podStore) Replace(objects []any, version string) error {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	s.p.version = version
	listed := map[string]bool{}
	for _, object := range objects {
		listed[idOf(object.(*corev1.Pod))] = true
		s.p.remember(object.(*corev1.Pod))
	}
	for id := range s.p.pods {
		if !listed[id] {
			s.p.forget(id, version)
		}
	}
	return nil
}

// isLater compares two resource versions of Pods.
func isLater(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}

// remember takes in a Pod's state unless a later one is known. The caller holds p.mu.
func (p *Provider) remember(object *corev1.Pod) {
	id := idOf(object)
	known := p.pods[id]
	if known != nil && isLater(known.version, object.ResourceVersion) {
		return
	}
	if known != nil && known.uid != object.UID {
		p.forget(id, object.ResourceVersion)
		known = nil
	}
	if known == nil {
		known = newPod(object)
		known.cutOff = p.whyCutOff(object)
		p.pods[id] = known
		if source := secretSource(object); source != nil && !known.task {
			p.secretOf[id] = source.SecretName
		}
	}
	before := known.podState
	if before.machine == "" && object.Spec.NodeName != "" {
		known.seenAt = time.Now() // a new machine's network and volumes need their time too
	}
	if known.version, known.podState = object.ResourceVersion, stateOf(object); known.podState != before {
		p.changed(known, known.address != before.address || known.ended != before.ended)
	}
}

// forget drops a Pod that was gone at a version, unless it was made after that. The caller holds p.mu.
func (p *Provider) forget(id, version string) {
	if known := p.pods[id]; known != nil && !isLater(known.version, version) {
		delete(p.pods, id)
		known.gone = true
		p.changed(known, true)
	}
}

// changed tells all who wait on a Pod. The caller holds p.mu.
func (p *Provider) changed(known *pod, moved bool) {
	close(known.changed)
	known.changed = make(chan struct{})
	if n := p.networks[known.network]; n != nil && moved {
		n.directory = provider.Directory{}
	}
	if !known.task {
		p.announceChange()
	}
}

// await returns once done, which is called with p.mu held, is true of a Pod.
func (p *Provider) await(ctx context.Context, known *pod, done func() bool) error {
	for {
		p.mu.Lock()
		finished, changed := done(), known.changed
		p.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-p.closed:
			return errors.New("the server is stopping")
		}
	}
}
