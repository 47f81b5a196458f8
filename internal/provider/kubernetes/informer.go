package kubernetes

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

// relistBackoff spaces out the tries to list while the API server is away. An informer's
// own pauses grow to a minute and cannot be set, and nothing is launched during one.
var relistBackoff = retry.Backoff{First: 250 * time.Millisecond, Longest: 4 * time.Second}

// informer is client-go's informer, with one addition: it knows whether its cache is current.
// client-go's goes on serving what it last saw, in silence, when it loses the API server.
//
// Its cache has a summary T of each object, as whole Pods and Nodes are large.
type informer[T cache.Object] struct {
	informerOptions[T]
	shared cache.TypedSharedIndexInformer[T]
	// synced is closed once the first list is in the cache, and onChange has seen all of it.
	synced <-chan struct{}
	// tried is closed once the first try to watch has succeeded or failed.
	tried     chan struct{}
	triedOnce sync.Once

	mu sync.Mutex
	// outage says why the cache may be out of date, or is nil.
	outage error
}

type informerOptions[T cache.Object] struct {
	client   *client
	kind     kind
	selector string
	// example and emptyList are values of the kind's Go types, such as Pod and PodList.
	example, emptyList runtime.Object
	summarise          func(runtime.Object) T
	indexers           cache.TypedIndexers[T]
	// onChange is called after the cache has changed. Before is nil for a new object, and after for a deleted one.
	onChange func(before, after T)
	// onOutage is called with the cause when an outage begins, and with nil when it ends.
	onOutage func(error)
}

func newInformer[T cache.Object](options informerOptions[T]) (*informer[T], error) {
	i := &informer[T]{informerOptions: options, tried: make(chan struct{})}
	source := listThenWatch{&cache.ListWatch{ListWithContextFunc: i.list, WatchFuncWithContext: i.watch}}
	const noResync = 0
	shared := cache.NewSharedIndexInformer(source, options.example, noResync, cache.TypedIndexersToIndexers(options.indexers))
	i.shared = cache.NewTypedSharedIndexInformer[T](shared)

	err := shared.SetTransform(func(object any) (any, error) {
		if whole, ok := object.(runtime.Object); ok {
			return options.summarise(whole), nil
		}
		return object, nil // an informer may pass a summary again
	})
	if err != nil {
		return nil, err
	}
	// list and watch have reported each error already, and the default handler would print it.
	err = shared.SetWatchErrorHandler(func(*cache.Reflector, error) {})
	if err != nil {
		return nil, err
	}
	var none T
	handler, err := i.shared.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc:    func(added T) { options.onChange(none, added) },
		UpdateFunc: options.onChange,
		DeleteFunc: func(deleted cache.DeletedObject[T]) {
			if deleted.OptionalObj != none {
				options.onChange(deleted.OptionalObj, none)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	i.synced = handler.HasSyncedChecker().Done()
	return i, nil
}

// listThenWatch turns off client-go's streaming of lists, so that an open watch means that the list is complete.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// run keeps the cache up to date until the context ends.
func (i *informer[T]) run(ctx context.Context) {
	var silent klog.Logger // onOutage logs what an operator needs
	i.shared.RunWithContext(klog.NewContext(ctx, silent))
}

// list tries until it succeeds, or until the pages that it has read so far have expired.
func (i *informer[T]) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	options.LabelSelector = i.selector
	// With a version, a lagging API server could answer, and a running instance would seem to be gone.
	options.ResourceVersion = ""
	list := i.emptyList.DeepCopyObject()
	worthRepeating := func(err error) bool { return !apierrors.IsResourceExpired(err) }
	err := relistBackoff.DoIf(ctx, worthRepeating, func() error {
		err := i.client.list(ctx, i.kind, options, list)
		if err != nil && ctx.Err() == nil {
			i.setOutage(err)
		}
		return err
	})
	return list, err
}

func (i *informer[T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.LabelSelector = i.selector
	changes, err := i.client.watch(ctx, i.kind, options)
	if ctx.Err() == nil {
		i.setOutage(err)
	}
	if err != nil {
		// An informer that recognised a refused connection would repeat the watch, at its own slow pace.
		// After any other error it goes back to list.
		return nil, errors.New(err.Error())
	}
	return changes, nil
}

func (i *informer[T]) setOutage(cause error) {
	i.mu.Lock()
	changed := (cause == nil) != (i.outage == nil)
	i.outage = cause
	i.mu.Unlock()

	i.triedOnce.Do(func() { close(i.tried) })
	if changed {
		i.onOutage(cause)
	}
}

// checkCurrent returns an error unless the cache can be trusted. It waits only for the first list.
func (i *informer[T]) checkCurrent(ctx context.Context) error {
	select {
	case <-i.tried:
	case <-ctx.Done():
		return ctx.Err()
	}
	i.mu.Lock()
	outage := i.outage
	i.mu.Unlock()
	if outage != nil {
		return outage
	}
	select {
	case <-i.synced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// get returns the object of a name, or nil.
func (i *informer[T]) get(name string) T {
	object, _, _ := i.shared.GetStore().GetByKey(name) // a store in memory does not fail
	summary, _ := object.(T)
	return summary
}

// byIndex returns the objects that have a value in one of the indexers.
func (i *informer[T]) byIndex(index, value string) []T {
	found, _ := i.shared.GetTypedIndexer().ByTypedIndex(index, value) // it fails only for an unknown index
	return found
}
