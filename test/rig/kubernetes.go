//go:build kubernetes

package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"go.yaml.in/yaml/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/test/testkube"
)

// Prepare sets these. Each installation has a namespace of its own in the one cluster.
var (
	Kubernetes *testkube.Cluster
	// Image is the stock image with the binary under test. Both nodes have it.
	Image string
)

func init() {
	prepareSites = func() {
		Kubernetes, _ = testkube.Prepare() // it ends with this process
		var err error
		if Image, err = Kubernetes.LoadMuster(context.Background(), Binary()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	newSite = func(t T) site { return &namespace{name: Kubernetes.Namespace(t), endpoint: "https://" + freeAddress()} }
}

type namespace struct{ name, endpoint string }

// Namespace is where the installation has its Pods.
func (m *Muster) Namespace() string { return m.site.(*namespace).name }

// configure adds what the test's own muster.yaml leaves out.
func (n *namespace) configure(m *Muster) {
	m.t.Helper()
	path := filepath.Join(m.Home, config.FileName)
	text, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		m.Check(err)
	}
	var settings map[string]any
	m.Check(yaml.Unmarshal(text, &settings))
	own, _ := settings["kubernetes"].(map[string]any)
	if own["endpoint"] != nil {
		return // the test has set it all up, or an earlier start has
	}
	settings = withDefaults(settings, map[string]any{"provider": provider.Kubernetes})
	if test, named := m.t.(interface{ Name() string }); named && slices.Contains(mountingTests, test.Name()) {
		own = withDefaults(own, n.allowMounts(m))
	}
	settings["kubernetes"] = withDefaults(own, map[string]any{
		"kubeconfig": Kubernetes.Kubeconfig, "namespace": n.name, "endpoint": n.endpoint, "image": Image,
		"requestPercent": 1, // as on the local provider, the machine is overcommitted
	})
	text, err = yaml.Marshal(settings)
	m.Check(errors.Join(err, os.WriteFile(path, text, 0o600)))
}

// mountingTests have scripts that mount something other than a shared file
// system. On Kubernetes, that takes a capability which only the operator can give.
var mountingTests = []string{"TestUserDataOnANode"}

// allowMounts lifts the namespace's standard, and returns the settings that give the capability.
func (n *namespace) allowMounts(m *Muster) (settings map[string]any) {
	_, err := Kubernetes.Client.CoreV1().Namespaces().Patch(m.t.Context(), n.name, types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}}`), metav1.PatchOptions{})
	m.Check(err)
	m.Check(yaml.Unmarshal([]byte("podTemplate: {spec: {containers: [{name: node, securityContext: {capabilities: {add: [SYS_ADMIN]}}}]}}"), &settings))
	return settings
}

func withDefaults(settings, defaults map[string]any) map[string]any {
	maps.Copy(defaults, settings)
	return defaults
}

// agents has an entry for each Pod, even one with no process. The nodes' PID
// namespaces are below this one, so their processes can be seen and signalled.
func (n *namespace) agents(m *Muster) map[string][]int {
	m.t.Helper()
	pods, err := Kubernetes.Client.CoreV1().Pods(n.name).List(context.Background(), metav1.ListOptions{LabelSelector: "muster/node"})
	m.Check(err)
	agents, hostnames := map[string][]int{}, map[string]string{}
	for _, pod := range pods.Items {
		agents[pod.Spec.Hostname], hostnames[string(pod.UID)] = []int{}, pod.Spec.Hostname
	}
	for _, p := range processes() {
		if len(p.Args) < 2 || p.Args[1] != "agent" {
			continue
		}
		cgroups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", p.PID))
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID))
		for uid, hostname := range hostnames {
			// The line before NSpgid ends with the process's id in its own namespace.
			if strings.Contains(string(cgroups), uid) && strings.Contains(string(status), "\t1\nNSpgid:") {
				agents[hostname] = append(agents[hostname], p.PID)
			}
		}
	}
	return agents
}

// Ports are counted from a random one below those that the kernel hands out, so
// that nothing takes one while its server is down.
var (
	firstPort  = 11000 + rand.IntN(20000)
	portsTaken atomic.Int32
)

func freeAddress() string {
	for {
		port := strconv.Itoa(firstPort + int(portsTaken.Add(1)))
		if listener, err := net.Listen("tcp", ":"+port); err == nil {
			_ = listener.Close()
		} else if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		return net.JoinHostPort(testkube.HostIP, port)
	}
}
