package kubernetes

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// fakeAPI is an API server with no kubelets, for the faults that a real one cannot be made to have.
// A Pod that is deleted with some grace therefore stays, as on a lost machine.
type fakeAPI struct {
	*httptest.Server
	t *testing.T

	mu      sync.Mutex
	pods    map[string]*corev1.Pod
	secrets map[string]bool
	// history has every change. The resource version of a change is its index plus one.
	history []fakeChange
	changed chan struct{}
	// deletions has "NAME GRACE" for each call to delete a Pod.
	deletions []string

	// away fails every call, failGets those that read one Pod, and watchesLag holds changes back.
	away, failGets, watchesLag bool
	// afterCreate, unless it is nil, replies to a Pod's creation once that is stored.
	afterCreate func(http.ResponseWriter)
	// finalizers keeps even the Pods that are deleted by force.
	finalizers bool
}

type fakeChange struct {
	resource string
	Type     watch.EventType `json:"type"`
	Object   json.RawMessage `json:"object"`
}

func newFakeAPI(t *testing.T) *fakeAPI {
	api := &fakeAPI{t: t, pods: map[string]*corev1.Pod{}, secrets: map[string]bool{}, changed: make(chan struct{})}
	api.record("nodes", watch.Added, fakeNode("machine-1", false))
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(http.ResponseWriter, *http.Request){
		"GET /api/v1/nodes":                             api.listMachines,
		"GET /api/v1/namespaces/default":                replyWith(`{"apiVersion": "v1", "kind": "Namespace"}`),
		"GET /api/v1/namespaces/default/events":         replyWith(`{"apiVersion": "v1", "kind": "EventList"}`),
		"GET /api/v1/namespaces/default/secrets":        replyWith(`{}`),
		"GET /api/v1/namespaces/default/configmaps/{n}": replyWith(`{"apiVersion": "v1", "kind": "ConfigMap", "data": {"hosts": "a b"}}`),
		"POST /api/v1/namespaces/default/secrets":       api.createSecret,
		"DELETE /api/v1/namespaces/default/secrets/{n}": api.deleteSecret,
		"GET /api/v1/namespaces/default/pods":           api.listPods,
		"POST /api/v1/namespaces/default/pods":          api.createPod,
		"GET /api/v1/namespaces/default/pods/{n}":       api.getPod,
		"DELETE /api/v1/namespaces/default/pods/{n}":    api.deletePod,
	} {
		mux.HandleFunc(pattern, handle)
	}
	api.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		api.mu.Lock()
		defer api.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		if api.away {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(api.Close)
	return api
}

// writeKubeconfig returns the settings that lead to a server.
func writeKubeconfig(t *testing.T, url string) Settings {
	settings := testSettings()
	settings.Kubeconfig, settings.Context, settings.Namespace = filepath.Join(t.TempDir(), "kubeconfig"), "a", "default"
	text := "clusters: [{name: a, cluster: {server: '" + url + "'}}]\ncontexts: [{name: a, context: {cluster: a}}]\n"
	if err := os.WriteFile(settings.Kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return settings
}

// with runs f while no request does, and then wakes the watches.
func (api *fakeAPI) with(f func()) {
	api.mu.Lock()
	defer api.mu.Unlock()
	f()
	api.wakeWatches()
}

func (api *fakeAPI) wakeWatches() {
	close(api.changed)
	api.changed = make(chan struct{})
}

func (api *fakeAPI) record(resource string, event watch.EventType, object metav1.Object) {
	object.SetResourceVersion(strconv.Itoa(len(api.history) + 1))
	text, err := json.Marshal(object)
	if err != nil {
		api.t.Error(err)
	}
	api.history = append(api.history, fakeChange{resource, event, text})
	api.wakeWatches()
}

func fakeNode(name string, cordoned bool) *corev1.Node {
	return &corev1.Node{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Unschedulable: cordoned},
	}
}

func replyWith(text string) func(http.ResponseWriter, *http.Request) {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func (api *fakeAPI) read(r *http.Request, into runtime.Object) {
	body, err := io.ReadAll(r.Body)
	if err == nil {
		scheme := runtime.NewScheme() // into an unregistered type, the serializer decodes directly
		_, _, err = protobuf.NewSerializer(scheme, scheme).Decode(body, nil, into)
	}
	if err != nil {
		api.t.Error(err)
	}
}

func (api *fakeAPI) listMachines(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("watch") == "true" {
		api.serveWatch(w, r, "nodes", 0)
		return
	}
	_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "NodeList"}`)
}

func (api *fakeAPI) listPods(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("watch") == "true" {
		from, _ := strconv.Atoi(r.FormValue("resourceVersion"))
		api.serveWatch(w, r, "pods", from)
		return
	}
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	list.ResourceVersion = strconv.Itoa(len(api.history))
	for _, object := range api.pods {
		list.Items = append(list.Items, *object)
	}
	_ = json.NewEncoder(w).Encode(list)
}

func (api *fakeAPI) serveWatch(w http.ResponseWriter, r *http.Request, resource string, next int) {
	for !api.away && r.Context().Err() == nil {
		for ; next < len(api.history) && !api.watchesLag; next++ {
			if api.history[next].resource == resource {
				_ = json.NewEncoder(w).Encode(api.history[next])
			}
		}
		changed := api.changed
		api.mu.Unlock()
		w.(http.Flusher).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
		}
		api.mu.Lock()
	}
}

func (api *fakeAPI) createSecret(w http.ResponseWriter, r *http.Request) {
	var secret corev1.Secret
	api.read(r, &secret)
	api.secrets[secret.Name] = true
	secret.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}
	_ = json.NewEncoder(w).Encode(secret)
}

func (api *fakeAPI) deleteSecret(_ http.ResponseWriter, r *http.Request) {
	delete(api.secrets, r.PathValue("n"))
}

func (api *fakeAPI) createPod(w http.ResponseWriter, r *http.Request) {
	object := &corev1.Pod{}
	api.read(r, object)
	object.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	object.UID = types.UID(strconv.Itoa(len(api.history)))
	object.Spec.NodeName = "machine-1"
	api.pods[object.Name] = object
	api.record("pods", watch.Added, object)
	if api.afterCreate != nil {
		api.afterCreate(w)
		return
	}
	_ = json.NewEncoder(w).Encode(object)
}

func (api *fakeAPI) getPod(w http.ResponseWriter, r *http.Request) {
	object := api.pods[r.PathValue("n")]
	switch {
	case api.failGets:
		w.WriteHeader(http.StatusGatewayTimeout)
	case object == nil:
		w.WriteHeader(http.StatusNotFound)
	default:
		_ = json.NewEncoder(w).Encode(object)
	}
}

func (api *fakeAPI) deletePod(_ http.ResponseWriter, r *http.Request) {
	var options metav1.DeleteOptions
	api.read(r, &options)
	name, grace := r.PathValue("n"), *options.GracePeriodSeconds
	api.deletions = append(api.deletions, fmt.Sprint(name, " ", grace))
	if grace == 0 && !api.finalizers {
		api.removePod(name)
	}
}

func (api *fakeAPI) removePod(name string) {
	api.record("pods", watch.Deleted, api.pods[name])
	delete(api.pods, name)
}

// describe tells of the calls to delete Pods, and of the Secrets that exist.
func (api *fakeAPI) describe() (text string) {
	api.with(func() {
		text = fmt.Sprintf("deleted %q, Secrets %q", api.deletions, slices.Sorted(maps.Keys(api.secrets)))
	})
	return text
}
