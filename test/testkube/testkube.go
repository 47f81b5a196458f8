// Package testkube runs a real Kubernetes for tests: a control plane, and two
// nodes that each have a kubelet, containerd and kube-proxy in namespaces of
// their own. It needs root, and the programs of scripts/install-kubernetes.
//
// The control plane, the cluster's DNS and a registry share the caller's network
// namespace, which testnet has cut off from the machine's. From there, Pods and
// Services are reached by their addresses. Nothing enforces a NetworkPolicy.
package testkube

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-hpc/muster/internal/lib/testnet"
)

const (
	// HostIP is where Pods reach the caller's network namespace. Every address
	// of the cluster is from the range that RFC 2544 sets aside for tests.
	HostIP = "198.18.0.1"
	// Registry speaks plain HTTP, and both nodes pull from it.
	Registry = HostIP + ":5000"

	// NodeImage is Muster's stock image. Both nodes have it, and Registry does not.
	NodeImage = Registry + "/muster/default:stock"
	// BusyboxImage is a small image that both nodes have.
	BusyboxImage = Registry + "/busybox:stock"

	// StandardClass is the default storage class, which makes a volume when a Pod
	// first needs it. In both classes a volume has any access mode, on either node.
	StandardClass = "standard"
	// SharedClass makes a volume at once.
	SharedClass = "shared"

	// Variable names the folder of a cluster that is up already, for Prepare to use.
	Variable = "MUSTER_TEST_KUBERNETES"

	startTimeout = 5 * time.Minute
)

// Nodes are the nodes' names. Their zones are zone-1 and zone-2.
var Nodes = []string{"node-1", "node-2"}

// Cluster is a Kubernetes that is up.
type Cluster struct {
	// Dir holds its state, and its programs' logs in log/.
	Dir string
	// Kubeconfig is the path of a file with an administrator's token.
	Kubeconfig string
	Config     *rest.Config
	Client     kubernetes.Interface

	// launch keeps the shells' pipes from the garbage collector, which would close them.
	launch *launch
}

// Prepare returns the cluster that Variable names. Without one, it moves the
// process into a network namespace of its own and starts a cluster, which ends
// at stop or with the process. Call it first in TestMain; it exits on failure.
func Prepare() (c *Cluster, stop func()) {
	testnet.Isolate()
	stop = func() {}
	var err error
	if dir := os.Getenv(Variable); dir != "" {
		c, err = connect(dir)
	} else {
		c, stop, err = Start(Nodes)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "start Kubernetes:", err)
		os.Exit(1)
	}
	return c, stop
}

func connect(dir string) (c *Cluster, err error) {
	c = &Cluster{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return nil, err
	}
	c.Config.QPS = -1
	c.Client, err = kubernetes.NewForConfig(c.Config)
	return c, err
}

// Start starts a cluster with the given nodes, and returns when Pods can run.
// The caller has called testnet.Isolate, and has no other cluster.
func Start(nodes []string) (*Cluster, func(), error) {
	dir, err := os.MkdirTemp("", "muster-kubernetes-")
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &launch{dir: dir}
	stop := func() {
		cancel()
		l.stop()
	}
	c, err := l.start(ctx, nodes)
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, l.logTails())
		stop()
		return nil, nil, err
	}
	c.launch = l
	return c, stop, nil
}

// launch is a cluster as the process that started it sees it.
type launch struct {
	dir     string
	plugins string
	cgroups []hierarchy
	shells  []*shell // the first is the janitor
}

func (l *launch) start(ctx context.Context, nodes []string) (c *Cluster, err error) {
	if l.plugins, err = pluginDir(); err != nil {
		return nil, err
	}
	if l.cgroups, err = hierarchies(filepath.Base(l.dir)); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Mkdir(l.path("log"), 0o700), l.startJanitor(), writeCredentials(l.dir), makeBridge()); err != nil {
		return nil, err
	}
	if c, err = connect(l.dir); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Mkdir(l.path("registry"), 0o700), serveRegistry(ctx, l.path("registry")), l.startControlPlane(ctx, c)); err != nil {
		return nil, err
	}
	for i, name := range nodes {
		if err := l.startNode(ctx, name, i+1); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if err := c.provideStorage(ctx); err != nil {
		return nil, err
	}
	return c, until(ctx, "the nodes", func(ctx context.Context) error { return c.nodesReady(ctx, nodes) })
}

func (l *launch) path(elem ...string) string { return filepath.Join(l.dir, filepath.Join(elem...)) }

func (l *launch) logTails() string {
	var tails strings.Builder
	files, _ := filepath.Glob(l.path("log", "*")) // the pattern is sound
	for _, file := range files {
		if text, _ := os.ReadFile(file); len(text) > 0 {
			fmt.Fprintf(&tails, "--- the end of %s\n%s\n", filepath.Base(file), text[max(0, len(text)-1500):])
		}
	}
	return tails.String()
}

// until waits for check to pass.
func until(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waited %s for %s: %w", startTimeout, what, err)
		}
	}
}

// pluginDir finds the network plugins, which are installed beside the programs.
func pluginDir() (string, error) {
	kubelet, err := exec.LookPath("kubelet")
	if err != nil {
		return "", fmt.Errorf("%w; run scripts/install-kubernetes, and put .tools/bin first in PATH", err)
	}
	return filepath.Join(filepath.Dir(kubelet), "..", "cni"), nil
}
