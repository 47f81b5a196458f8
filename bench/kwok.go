//go:build kubernetes

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	clientset "k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/kubernetes"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/test/rig"
	"github.com/muster-hpc/muster/test/testkube"
)

const (
	simulatedNodes = 32
	// Either side has as many creations and removals under way as the instances loop does.
	creationsAtOnce, removalsAtOnce = 16, 256
	// simulatedLabel, with the value "true", marks the nodes that KWOK plays. As a taint, it keeps other Pods off them.
	simulatedLabel = "simulated"
	churnTimeout   = 3 * time.Minute
)

var simulatedPods = flag.Int("pods", 2048, "how many Pods the simulated measure makes")

// churner makes and removes numbered Pods.
type churner struct {
	create, remove func(ctx context.Context, i int) error
	// made is the next number. KWOK may pass over a Pod that has the name of an earlier one.
	made int
}

// churnTimes has the seconds of each round.
type churnTimes struct{ up, down times }

func (t churnTimes) seconds() float64 { return t.up.median() + t.down.median() }

func (t churnTimes) String() string {
	return fmt.Sprintf("%.1f s up and %.1f s down, %.0f Pods/s (n=%d)", t.up.median(), t.down.median(), float64(*simulatedPods)/t.seconds(), len(t.up))
}

// measureSimulatedPods has a real API server, etcd and scheduler, and no containers.
func (b *bench) measureSimulatedPods() {
	b.startKWOK()
	namespace := rig.Kubernetes.Namespace(b)
	muster := b.providerChurner(namespace)
	same, bare := b.loopChurner(namespace, "same-", b.podOf(namespace, muster)), b.loopChurner(namespace, "bare-", bareSimulatedPod())
	b.churn(namespace, bare, *simulatedPods/4) // the control plane is slower until its heaps have grown

	debug.FreeOSMemory()                                           // what loading the image left behind is not the provider's
	b.check(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // resets the peak
	took := map[*churner]churnTimes{}
	for _, c := range []*churner{bare, same, muster, muster, same, bare} { // so that a drift touches all alike
		up, down := b.churn(namespace, c, *simulatedPods)
		took[c] = churnTimes{append(took[c].up, up), append(took[c].down, down)}
	}
	status, err := os.ReadFile("/proc/self/status")
	b.check(err)
	var peakKiB float64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &peakKiB)
	b.check(err)

	share := func(c *churner) float64 { return 100 * took[c].seconds() / took[muster].seconds() }
	b.compare(fmt.Sprintf("Simulated: the provider makes and removes %d Pods, and their Secrets", *simulatedPods), took[muster].String(),
		"A client-go loop, with the same Pods and no Secrets: "+took[same].String(), fmt.Sprintf("%.0f%%; at least 80%%", share(same)), share(same) >= 80)
	b.report("Simulated: the loop with the smallest Pods that run", fmt.Sprintf("%s, of which the provider has %.0f%%", took[bare], share(bare)))
	b.judge("Simulated: the peak RSS of the process with the provider", fmt.Sprintf("%.0f MiB", peakKiB/1024), "at most 300 MiB", peakKiB <= 300<<10)
}

// churn returns the seconds until all the Pods run, and then until all are gone, as a watch sees it.
func (b *bench) churn(namespace string, c *churner, count int) (up, down float64) {
	ctx, cancel := context.WithTimeout(b.Context(), churnTimeout)
	defer cancel()
	core := b.plainClient().CoreV1()
	now, err := core.Pods(namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	b.check(err)
	// The API server drops a watch that falls behind, and this one resumes.
	running := cache.NewListWatchFromClient(core.RESTClient(), "pods", namespace, fields.OneTermEqualSelector("status.phase", "Running"))
	changes, err := watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, running)
	b.check(err)
	defer changes.Stop()

	phase := func(act func(context.Context, int) error, atOnce int, awaited watch.EventType) float64 {
		began := time.Now()
		all, ctx := errgroup.WithContext(ctx)
		all.SetLimit(atOnce + 1)
		all.Go(func() error { return awaitEvents(ctx, changes, awaited, count) })
		for i := range count {
			all.Go(func() error { return act(ctx, c.made+i) })
		}
		if err := all.Wait(); err != nil {
			log, _ := os.ReadFile(filepath.Join(rig.Kubernetes.Dir, "log", "kwok")) // the error is told whatever was read
			b.Fatalf("waiting for Pods to be %s: %v; the end of KWOK's log:\n%s", awaited, err, log[max(0, len(log)-2000):])
		}
		return time.Since(began).Seconds()
	}
	up, down = phase(c.create, creationsAtOnce, watch.Added), phase(c.remove, removalsAtOnce, watch.Deleted)
	c.made += count
	return up, down
}

func awaitEvents(ctx context.Context, changes watch.Interface, kind watch.EventType, count int) error {
	for count > 0 {
		select {
		case change, open := <-changes.ResultChan():
			if !open || change.Type == watch.Error {
				return fmt.Errorf("the watch ended with %d Pods to go: %v", count, change.Object)
			}
			if change.Type == kind {
				count--
			}
		case <-ctx.Done():
			return fmt.Errorf("%d Pods to go: %w", count, ctx.Err())
		}
	}
	return nil
}

// plainClient is client-go at its quickest: with protobuf, and no rate limit.
func (b *bench) plainClient() *clientset.Clientset {
	settings := rest.CopyConfig(rig.Kubernetes.Config)
	settings.ContentType = runtime.ContentTypeProtobuf
	client, err := clientset.NewForConfig(settings)
	b.check(err)
	return client
}

// loopChurner makes copies of a Pod with nothing of Muster's, and waits for nothing.
func (b *bench) loopChurner(namespace, prefix string, sample *corev1.Pod) *churner {
	pods := b.plainClient().CoreV1().Pods(namespace)
	return &churner{
		create: func(ctx context.Context, i int) error {
			pod := *sample
			pod.Name = fmt.Sprint(prefix, i)
			_, err := pods.Create(ctx, &pod, metav1.CreateOptions{})
			return err
		},
		remove: func(ctx context.Context, i int) error {
			return pods.Delete(ctx, fmt.Sprint(prefix, i), metav1.DeleteOptions{})
		},
	}
}

func bareSimulatedPod() *corev1.Pod {
	pod := barePod("", "true")
	pod.Spec.NodeSelector = map[string]string{simulatedLabel: "true"}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: simulatedLabel, Operator: corev1.TolerationOpExists}}
	return pod
}

// podOf returns a Pod like the provider's. KWOK runs it without its Secret.
func (b *bench) podOf(namespace string, muster *churner) *corev1.Pod {
	b.check(muster.create(b.Context(), 0))
	found, err := rig.Kubernetes.Client.CoreV1().Pods(namespace).List(b.Context(), metav1.ListOptions{LabelSelector: "muster/instance=i-0"})
	b.check(errors.Join(err, muster.remove(b.Context(), 0)))
	if len(found.Items) != 1 {
		b.Fatalf("the provider made %d Pods for one instance", len(found.Items))
	}
	made := found.Items[0]
	muster.made++
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}, Spec: made.Spec}
	for key, value := range made.Labels {
		pod.Labels[key] = "copy-" + value // or the provider would watch these too
	}
	pod.Spec.NodeName = "" // it may have been scheduled
	return pod
}

func (b *bench) providerChurner(namespace string) *churner {
	const image = "stock"
	settings := config.DefaultKubernetes()
	settings.Kubeconfig, settings.Namespace, settings.Image = rig.Kubernetes.Kubeconfig, namespace, rig.Image
	settings.Endpoint = "https://" + testkube.HostIP + ":8470"
	settings.PodTemplate = `{"spec": {"nodeSelector": {"` + simulatedLabel + `": "true"}, "tolerations": [{"key": "` + simulatedLabel + `", "operator": "Exists"}]}}`
	p, err := kubernetes.Open(b.Context(), kubernetes.Options{Settings: settings.ProviderSettings(), Installation: "bench", StockImage: image})
	b.check(err)
	b.Cleanup(func() { _ = p.Close() })

	network := provider.Network{ClusterID: "bench", Size: max(*simulatedPods, simulatedNodes)}
	for i := range network.Size {
		network.Hosts = append(network.Hosts, fmt.Sprint("node-", i))
	}
	b.check(p.EnsureNetwork(b.Context(), network))
	return &churner{
		create: func(ctx context.Context, i int) error {
			_, err := p.Launch(ctx, provider.Spec{
				ID: fmt.Sprint("i-", i), ClusterID: network.ClusterID, Hostname: network.Hosts[i%network.Size], Image: image,
				Command: []string{nodepath.Binary, "agent"}, BootFile: make([]byte, 512),
				Role: link.Compute, Limits: provider.Resources{CPUs: 2, MemoryMiB: 4096},
			})
			return err
		},
		remove: func(ctx context.Context, i int) error { return provider.TerminateAndWait(ctx, p, fmt.Sprint("i-", i)) },
	}
}

// startKWOK adds simulated nodes to the cluster, until the benchmark ends.
func (b *bench) startKWOK() {
	program, err := exec.LookPath("kwok")
	if err != nil {
		b.Fatalf("%v; run scripts/install-kwok, and put .tools/bin first in PATH", err)
	}
	output, err := os.Create(filepath.Join(rig.Kubernetes.Dir, "log", "kwok"))
	b.check(err)
	kwok := exec.Command(program, "--kubeconfig", rig.Kubernetes.Kubeconfig, "--config", filepath.Join(filepath.Dir(program), "..", "kwok-stages.yaml"),
		"--manage-nodes-with-label-selector", simulatedLabel+"=true", "--node-lease-duration-seconds", "40", "--cidr", "198.19.128.1/17")
	kwok.Env, kwok.Stderr = []string{"HOME=" + rig.Kubernetes.Dir}, output
	kwok.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	b.check(errors.Join(kwok.Start(), output.Close()))
	nodes, simulated := rig.Kubernetes.Client.CoreV1().Nodes(), metav1.ListOptions{LabelSelector: simulatedLabel}
	b.Cleanup(func() {
		_, _ = kwok.Process.Kill(), kwok.Wait()
		b.check(nodes.DeleteCollection(b.Context(), metav1.DeleteOptions{}, simulated))
	})

	room := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("192"), corev1.ResourceMemory: resource.MustParse("384Gi"), corev1.ResourcePods: resource.MustParse("110")}
	for i := range simulatedNodes {
		_, err := nodes.Create(b.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("simulated-", i), Labels: map[string]string{
				simulatedLabel: "true", corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
			}},
			Spec:   corev1.NodeSpec{Taints: []corev1.Taint{{Key: simulatedLabel, Effect: corev1.TaintEffectNoSchedule}}},
			Status: corev1.NodeStatus{Capacity: room, Allocatable: room},
		}, metav1.CreateOptions{})
		b.check(err)
	}
	rig.Until(b, "the simulated nodes", func() string {
		list, err := nodes.List(b.Context(), simulated)
		b.check(err)
		for _, node := range list.Items {
			if len(node.Spec.Taints) > 1 { // it is not ready yet
				return fmt.Sprint(node.Name, " has the taints ", node.Spec.Taints)
			}
		}
		return ""
	})
}
