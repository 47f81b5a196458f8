//go:build kubernetes

package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/test/rig"
)

func TestNodesShareASecretForAsLongAsOneHasIt(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	namespace, ctx := kube.Namespace(t), t.Context()
	pods, open := kube.Client.CoreV1().Pods(namespace), providerOpener(t, namespace)
	p, hosts := open(), strings.Fields("controller a b c d e f")
	must(p.EnsureNetwork(ctx, provider.Network{ClusterID: "lab", Size: len(hosts), Hosts: hosts}))
	var launches errgroup.Group
	for _, host := range hosts {
		spec := provider.Spec{
			ID: "i-" + host, ClusterID: "lab", Hostname: host, Image: "busybox", BootFile: []byte("key of " + host),
			Command: []string{"sh", "-c", "trap exit TERM; busybox cat " + nodepath.BootFile + "; echo; busybox sleep 3600 & wait"},
		}
		if host == "controller" {
			spec.Role = link.Controller
		} else {
			spec.Role = link.Compute
			spec.Limits = provider.Resources{CPUs: 1, MemoryMiB: 128}
		}
		launches.Go(func() error { _, err := p.Launch(ctx, spec); return err })
	}
	must(launches.Wait())
	for _, host := range hosts {
		rig.UntilEqual(t, "the boot file of "+host, "key of "+host, func() string {
			log, _ := pods.GetLogs("lab-i"+host, &corev1.PodLogOptions{}).DoRaw(ctx)
			return strings.TrimSpace(string(log))
		})
	}

	entries := func() map[string][]string { // by the host that has one, its Secret's
		list, err := kube.Client.CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{})
		must(err)
		found := map[string][]string{}
		for _, secret := range list.Items {
			var all []string
			for _, content := range secret.Data {
				all = append(all, strings.TrimPrefix(string(content), "key of "))
			}
			for _, host := range all {
				found[host] = all
			}
		}
		return found
	}
	atFirst, shared := entries(), false
	for _, all := range atFirst {
		shared = shared || len(all) > 1
	}
	if !shared || fmt.Sprint(atFirst["controller"]) != "[controller]" {
		t.Fatalf("the Secrets have %q, want some nodes together and the controller alone", atFirst)
	}

	p = open() // who has which is learnt from the Pods
	must(provider.TerminateAndWait(ctx, p, "i-controller"))
	must(pods.Delete(ctx, "lab-if", *metav1.NewDeleteOptions(0)))
	for i, host := range hosts[1:] {
		if now := entries(); now[host] == nil {
			t.Fatalf("%s lost its Secret when %q had ended", host, hosts[:i+1])
		}
		must(provider.TerminateAndWait(ctx, p, "i-"+host))
	}
	if left := entries(); len(left) > 0 {
		t.Errorf("the Secrets of %q are left", left)
	}
}
