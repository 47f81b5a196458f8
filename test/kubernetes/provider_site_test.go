//go:build kubernetes

package kubernetes

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
	"github.com/muster-hpc/muster/test/testkube"
)

// site is an installation whose only provider is Kubernetes, in a namespace of its own.
type site struct {
	*rig.Muster
	t         *testing.T
	namespace string
	// address is where its Pods reach it.
	address string
	api     *apiRelay
}

// newSite returns one that is not started. More is further lines of the kubernetes section.
func newSite(t *testing.T, more string) *site {
	s := &site{t: t, namespace: kube.Namespace(t), api: relayAPI(t)}
	s.Muster = rig.New(t, "")
	s.configure(more)
	return s
}

func (s *site) configure(more string) {
	s.address = s.freeAddress()
	text := fmt.Sprintf("provider: kubernetes\nkubernetes:\n  kubeconfig: %s\n  namespace: %s\n  endpoint: https://%s\n  image: %s\n  requestPercent: 1\n%s",
		s.api.kubeconfig, s.namespace, s.address, musterImage, more)
	s.Check(os.WriteFile(filepath.Join(s.Home, "muster.yaml"), []byte(text), 0o600))
}

func (s *site) freeAddress() string {
	free, err := net.Listen("tcp", testkube.HostIP+":0")
	s.Check(err)
	s.Check(free.Close())
	return free.Addr().String()
}

func (s *site) editSettings(old, replacement string) {
	path := filepath.Join(s.Home, "muster.yaml")
	text, err := os.ReadFile(path)
	s.Check(errors.Join(err, os.WriteFile(path, []byte(strings.Replace(string(text), old, replacement, 1)), 0o600)))
}

func (s *site) start() *site {
	s.Up("--egress", "none", "--listen", "127.0.0.1:0")
	return s
}

// kubectl runs in the site's namespace, and must succeed.
func (s *site) kubectl(args ...string) string {
	s.t.Helper()
	result := s.tryKubectl(args...)
	if result.Code != 0 {
		s.t.Fatalf("kubectl %q: %s", args, result.Stderr)
	}
	return result.Stdout
}

func (s *site) tryKubectl(args ...string) rig.Result {
	return s.TryProgram("", "kubectl", s.kubectlArgs(args...)...)
}

func (s *site) kubectlArgs(args ...string) []string {
	return append([]string{"--kubeconfig", kube.Kubeconfig, "--cache-dir", filepath.Join(s.Home, "kubectl"), "--namespace", s.namespace}, args...)
}

// pod waits for a node's Pod to run.
func (s *site) pod(node string) (found corev1.Pod) {
	s.t.Helper()
	rig.Until(s.t, "the Pod of "+node, func() string {
		list, err := kube.Client.CoreV1().Pods(s.namespace).List(s.t.Context(), metav1.ListOptions{LabelSelector: "muster/node=" + node})
		s.Check(err)
		for _, found = range list.Items {
			if found.Status.Phase == corev1.PodRunning && found.DeletionTimestamp == nil {
				return ""
			}
		}
		return fmt.Sprint(len(list.Items), " Pods, none running")
	})
	return found
}

func (s *site) untilLogged(text string) {
	s.t.Helper()
	rig.Until(s.t, "the server to log "+text, func() string {
		if log, _ := os.ReadFile(statedir.Dir(s.Home).LogPath()); !strings.Contains(string(log), text) {
			return "no word of it"
		}
		return ""
	})
}

// made lists all that is in the namespace but what Kubernetes puts in each.
func (s *site) made() string {
	all := s.kubectl("get", "pods,secrets,configmaps,services,persistentvolumeclaims,networkpolicies,poddisruptionbudgets", "--output", "name")
	return strings.Join(strings.Fields(strings.ReplaceAll(all, "configmap/kube-root-ca.crt", "")), " ")
}

// in returns the same site for a subtest, with its cluster.
func (s *site) in(t *testing.T, cluster string) (*site, *rig.Cluster) {
	c := (&rig.Cluster{Muster: s.Muster, Name: cluster}).In(t)
	return &site{c.Muster, t, s.namespace, s.address, s.api}, c
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantWithin(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// apiRelay stands between one server and the API server, so that a test can take that away from it alone.
type apiRelay struct {
	kubeconfig, url string

	mu    sync.Mutex
	away  bool
	conns []net.Conn
}

func relayAPI(t *testing.T) *apiRelay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &apiRelay{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), url: "https://" + listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close()
		r.setAway(true)
	})
	target, _ := url.Parse(kube.Config.Host) // the cluster's own client uses it
	kubeconfig, err := clientcmd.LoadFromFile(kube.Kubeconfig)
	if err == nil {
		err = clientcmd.ResolveLocalPaths(kubeconfig)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, cluster := range kubeconfig.Clusters {
		cluster.Server, cluster.TLSServerName = r.url, target.Hostname()
	}
	if err := clientcmd.WriteToFile(*kubeconfig, r.kubeconfig); err != nil {
		t.Fatal(err)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go r.relay(conn, target.Host)
		}
	}()
	return r
}

func (r *apiRelay) relay(conn net.Conn, target string) {
	defer func() { _ = conn.Close() }()
	r.mu.Lock()
	away := r.away
	r.conns = append(r.conns, conn)
	r.mu.Unlock()
	if !away {
		rig.Relay(conn, target)
	}
}

func (r *apiRelay) setAway(away bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.away = away; away {
		for _, conn := range r.conns {
			_ = conn.Close()
		}
	}
}

// actAs makes the kubeconfig that of a user who has only what the test binds to it.
func (r *apiRelay) actAs(t *testing.T, user string) {
	kubeconfig, err := clientcmd.LoadFromFile(r.kubeconfig)
	if err == nil {
		for _, credentials := range kubeconfig.AuthInfos {
			credentials.Impersonate = user
		}
		err = clientcmd.WriteToFile(*kubeconfig, r.kubeconfig)
	}
	if err != nil {
		t.Fatal(err)
	}
}
