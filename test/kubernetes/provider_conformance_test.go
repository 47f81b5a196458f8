//go:build kubernetes

package kubernetes

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/kubernetes"
	"github.com/muster-hpc/muster/internal/provider/providertest"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/test/rig"
	"github.com/muster-hpc/muster/test/testkube"
)

// obedient runs the first script that is sent to its port.
var obedient = []string{"sh", "-c", `trap exit TERM; busybox nc -l -p 7000 >/dev/shm/script & wait; . /dev/shm/script`}

// providerOpener returns a function that closes the last provider that it opened, and opens another.
func providerOpener(t *testing.T, namespace string, edits ...func(*config.Kubernetes)) func() provider.ClusterProvider {
	settings := config.DefaultKubernetes()
	settings.Kubeconfig, settings.Namespace, settings.RequestPercent = kube.Kubeconfig, namespace, 1
	settings.Endpoint, settings.Image, settings.EvictionNotice = "https://"+testkube.HostIP+":8470", testkube.BusyboxImage, "1s"
	for _, edit := range edits {
		edit(&settings)
	}
	var current *kubernetes.Provider
	t.Cleanup(func() { _ = current.Close() })
	return func() provider.ClusterProvider {
		if current != nil {
			_ = current.Close() // it never fails
		}
		var err error
		options := kubernetes.Options{Settings: settings.ProviderSettings(), Installation: "test", StockImage: "busybox"}
		current, err = kubernetes.Open(t.Context(), options)
		if err != nil {
			t.Fatal(err)
		}
		return current
	}
}

func TestProviderConformance(t *testing.T) {
	t.Parallel()
	providertest.Run(t, func(t *testing.T) providertest.Fixture {
		t.Parallel()
		namespace := kube.Namespace(t)
		open := providerOpener(t, namespace)
		return providertest.Fixture{
			Provider: open(), Reopen: open, Image: "busybox", Command: obedient,
			Break: func(spec *provider.Spec) { spec.Command = []string{"/missing"} },
			End: func(instance provider.Instance, exit provider.Exit) {
				sendScript(t, instance.Address, fmt.Sprintf("printf %%s '%s'; exit %d\n", exit.Output, exit.Code))
			},
			TaskCommand: func(exit provider.Exit) []string {
				return []string{"sh", "-c", `printf %s "$1"; exit $2`, "task", exit.Output, fmt.Sprint(exit.Code)}
			},
			EndlessTask: func(output string) ([]string, <-chan struct{}) {
				return []string{"sh", "-c", `printf %s "$1"; exec sleep 3600`, "task", output}, whenLogged(t, namespace, output)
			},
		}
	})
}

func sendScript(t *testing.T, address netip.Addr, script string) {
	rig.Until(t, "the instance to listen", func() string {
		conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(address, 7000).String(), time.Second)
		if err != nil {
			return err.Error()
		}
		defer func() { _ = conn.Close() }()
		if _, err := conn.Write([]byte(script)); err != nil {
			t.Fatal(err)
		}
		return ""
	})
}

// whenLogged closes its channel once a Pod of the namespace has written the output.
func whenLogged(t *testing.T, namespace, output string) <-chan struct{} {
	written, pods := make(chan struct{}), kube.Client.CoreV1().Pods(namespace)
	go func() {
		for ticks := time.Tick(250 * time.Millisecond); t.Context().Err() == nil; <-ticks {
			if list, err := pods.List(t.Context(), metav1.ListOptions{}); err == nil && len(list.Items) > 0 {
				if log, _ := pods.GetLogs(list.Items[0].Name, &corev1.PodLogOptions{}).DoRaw(t.Context()); string(log) == output {
					close(written)
					return
				}
			}
		}
	}()
	return written
}
