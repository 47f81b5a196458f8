package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"

	"github.com/muster-hpc/muster/internal/provider"
)

// callTimeout bounds every call but a watch.
const callTimeout = 15 * time.Second

// kind is one of the API's resources.
type kind struct {
	path, resource string
	clusterWide    bool
	// namespace is empty for the provider's own.
	namespace string
}

var (
	pods           = kind{path: "/api/v1", resource: "pods"}
	secrets        = kind{path: "/api/v1", resource: "secrets"}
	configMaps     = kind{path: "/api/v1", resource: "configmaps"}
	services       = kind{path: "/api/v1", resource: "services"}
	claims         = kind{path: "/api/v1", resource: "persistentvolumeclaims"}
	events         = kind{path: "/api/v1", resource: "events"}
	machineEvents  = kind{path: "/api/v1", resource: "events", namespace: metav1.NamespaceDefault}
	machines       = kind{path: "/api/v1", resource: "nodes", clusterWide: true}
	namespaces     = kind{path: "/api/v1", resource: "namespaces", clusterWide: true}
	policies       = kind{path: "/apis/networking.k8s.io/v1", resource: "networkpolicies"}
	budgets        = kind{path: "/apis/policy/v1", resource: "poddisruptionbudgets"}
	storageClasses = kind{path: "/apis/storage.k8s.io/v1", resource: "storageclasses", clusterWide: true}
	accessReviews  = kind{path: "/apis/authorization.k8s.io/v1", resource: "selfsubjectaccessreviews", clusterWide: true}
)

// client calls the API server about one namespace, and words its errors for an operator.
type client struct {
	rest                                 *rest.RESTClient
	host, kubeconfig, context, namespace string
}

// newClient reads the kubeconfig, and calls nothing.
func newClient(settings Settings, warnings rest.WarningHandler) (*client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = settings.Kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: settings.Context})
	access, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no kubeconfig; set KUBECONFIG, or kubernetes.kubeconfig in muster.yaml")
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}

	kubeconfig, _ := loader.RawConfig() // it has been read

	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(
		corev1.AddToScheme, networkingv1.AddToScheme, policyv1.AddToScheme, storagev1.AddToScheme, authorizationv1.AddToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		return nil, err
	}
	access.GroupVersion, access.NegotiatedSerializer = &corev1.SchemeGroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	access.ContentType, access.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	access.UserAgent, access.WarningHandler = "muster", warnings
	access.QPS = -1 // the API server's own fair queueing sets the pace
	calls, err := rest.RESTClientFor(access)
	if err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}
	c := &client{
		rest: calls, host: access.Host,
		context: cmp.Or(settings.Context, kubeconfig.CurrentContext), namespace: cmp.Or(settings.Namespace, namespace),
	}
	if chosen := kubeconfig.Contexts[c.context]; chosen != nil {
		c.kubeconfig, err = filepath.Abs(chosen.LocationOfOrigin)
	}
	return c, err
}

// warningLogger logs each of the API server's warnings once.
type warningLogger struct {
	log    *slog.Logger
	logged sync.Map
}

func (w *warningLogger) HandleWarningHeader(_ int, _, text string) {
	_, repeated := w.logged.LoadOrStore(text, true)
	if !repeated {
		w.log.Warn("Kubernetes warns", "text", text)
	}
}

// Place is where some settings lead.
type Place struct {
	// Server is the API server's URL.
	Server, Namespace string
	// Kubeconfig is the file that has Context. Both are empty inside Kubernetes.
	Kubeconfig, Context string
}

// Locate reads the kubeconfig, and calls nothing.
func Locate(settings Settings) (Place, error) {
	c, err := newClient(settings, rest.NoWarnings{})
	if err != nil {
		return Place{}, err
	}
	return Place{Server: strings.TrimSuffix(c.host, "/"), Namespace: c.namespace, Kubeconfig: c.kubeconfig, Context: c.context}, nil
}

// at addresses a request to a kind of resource.
func (c *client) at(request *rest.Request, k kind) *rest.Request {
	return request.AbsPath(k.path).NamespaceIfScoped(cmp.Or(k.namespace, c.namespace), !k.clusterWide).Resource(k.resource)
}

// do sends a request, and decodes the reply unless into is nil.
func (c *client) do(ctx context.Context, verb string, k kind, request *rest.Request, into runtime.Object) error {
	result := c.at(request, k).Timeout(callTimeout).Do(ctx)
	err := result.Error()
	if err == nil && into != nil {
		err = result.Into(into)
	}
	return c.explain(verb, k, err)
}

// quotaConflicts spaces out the tries at a creation, over ten to twenty seconds.
var quotaConflicts = wait.Backoff{Duration: 20 * time.Millisecond, Factor: 1.5, Jitter: 1, Steps: 15}

// create replaces object with what was stored. Under a ResourceQuota, the API server
// answers 409 Conflict, and stores nothing, if it loses a race to update the quota's count.
func (c *client) create(ctx context.Context, k kind, object runtime.Object) error {
	return retry.RetryOnConflict(quotaConflicts, func() error {
		return c.do(ctx, "create", k, c.rest.Post().Body(object), object)
	})
}

// ensure creates an object unless one has its name.
func (c *client) ensure(ctx context.Context, k kind, object runtime.Object) error {
	err := c.create(ctx, k, object)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// createOrGet replaces object with the one of its name, which it creates if there is none.
func (c *client) createOrGet(ctx context.Context, k kind, name string, object runtime.Object) error {
	// The get comes first, as a spent quota refuses even a creation that would find the object there.
	if err := c.get(ctx, k, name, object); !apierrors.IsNotFound(err) {
		return err
	}
	return c.create(ctx, k, object)
}

func (c *client) get(ctx context.Context, k kind, name string, into runtime.Object) error {
	return c.do(ctx, "get", k, c.rest.Get().Name(name), into)
}

func (c *client) list(ctx context.Context, k kind, options metav1.ListOptions, into runtime.Object) error {
	return c.do(ctx, "list", k, c.selecting(options), into)
}

func (c *client) watch(ctx context.Context, k kind, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	changes, err := c.at(c.selecting(options), k).MaxRetries(0).Watch(ctx)
	// When a connection times out or is cut, client-go returns an empty watch in place of an error.
	if _, streams := changes.(*watch.StreamWatcher); err == nil && !streams {
		err = errors.New("the API server closed the connection")
	}
	return changes, c.explain("watch", k, err)
}

func (c *client) selecting(options metav1.ListOptions) *rest.Request {
	return c.rest.Get().SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// patch sets the members that partial has.
func (c *client) patch(ctx context.Context, k kind, name string, partial runtime.Object) error {
	text, err := json.Marshal(partial)
	if err != nil {
		return err
	}
	return c.do(ctx, "patch", k, c.rest.Patch(types.MergePatchType).Name(name).Body(text), nil)
}

// delete takes a missing object for deleted. Only a Pod has any grace.
func (c *client) delete(ctx context.Context, k kind, name string, grace time.Duration) error {
	return c.deleteWith(ctx, k, name, metav1.NewDeleteOptions(seconds(grace)))
}

// seconds is a duration as the API takes it.
func seconds(d time.Duration) int64 { return int64(d / time.Second) }

func (c *client) deleteWith(ctx context.Context, k kind, name string, options *metav1.DeleteOptions) error {
	err := c.do(ctx, "delete", k, c.rest.Delete().Name(name).Body(options), nil)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// listMetadata lists the objects that have some labels, without their content.
func (c *client) listMetadata(ctx context.Context, k kind, selector string) ([]metav1.PartialObjectMetadata, error) {
	const metadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	request := c.selecting(metav1.ListOptions{LabelSelector: selector})
	result := c.at(request, k).SetHeader("Accept", metadataOnly).Timeout(callTimeout).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, c.explain("list", k, err)
	}
	var list metav1.PartialObjectMetadataList
	text, _ := result.Raw() // its error is the one above
	err := json.Unmarshal(text, &list)
	return list.Items, err
}

// deleteAll deletes the objects that have some labels, kind by kind.
func (c *client) deleteAll(ctx context.Context, selector string, kinds ...kind) error {
	for _, k := range kinds {
		found, err := c.listMetadata(ctx, k, selector)
		for _, object := range found {
			err = errors.Join(err, c.delete(ctx, k, object.Name, 0))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// explain words an error for an operator, and gives it the provider interface's sentinel if one fits.
func (c *client) explain(verb string, k kind, err error) error {
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("the Kubernetes API server at %s cannot be reached (%w); check the kubeconfig, and that it runs",
			c.host, failed.Err)
	}
	switch forbidden := apierrors.IsForbidden(err); {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the Kubernetes API server at %s refuses the kubeconfig's credentials (%w); renew them", c.host, err)
	case apierrors.IsTooManyRequests(err):
		return fmt.Errorf("%s %s in Kubernetes: %w: %w", verb, k.resource, provider.ErrThrottled, err)
	case forbidden && strings.Contains(err.Error(), "exceeded quota"):
		return fmt.Errorf("%w: %w", provider.ErrNoCapacity, err)
	case forbidden && strings.Contains(err.Error(), "cannot "+verb+" resource"):
		return fmt.Errorf("permission to %s %s in Kubernetes is missing; grant it to Muster's account: %w", verb, k.resource, err)
	}
	return fmt.Errorf("%s %s in Kubernetes: %w", verb, k.resource, err)
}
