package config

import (
	"strings"
	"testing"
)

func TestKubernetesSettings(t *testing.T) {
	const setUp = "kubernetes:\n  endpoint: https://192.0.2.10:8470\n  image: registry.example/node:1\n"
	c, err := parse(setUp + "  podTemplate:\n    spec:\n      priorityClassName: low\n  zones: {us-east-1a: rack-1}\n")
	if k := c.Kubernetes; err != nil || k.RequestPercent != 100 || k.AllowMounts || !strings.Contains(string(k.PodTemplate), `"low"`) {
		t.Errorf("got %+v, %v, want the template and the other settings' defaults", k, err)
	}
	for text, want := range map[string]string{
		"provider: kubernetes\n":                                        "kubernetes.endpoint: must be the URL",
		"kubernetes:\n  endpoint: http://127.0.0.1:8470\n":              ":2: kubernetes.endpoint: a Pod cannot reach",
		"kubernetes:\n  endpoint: https://muster\n":                     ":2: kubernetes.endpoint: must be the URL",
		"kubernetes:\n  endpoint: http://muster:8470\n":                 "kubernetes.image: must be the reference",
		setUp + "  kubeconfig: ~/.kube/config\n":                        ":4: kubernetes.kubeconfig: must be an absolute path",
		setUp + "  namespace: My_Lab\n":                                 ":4: kubernetes.namespace:",
		setUp + "  requestPercent: 0\n":                                 ":4: kubernetes.requestPercent: must be from 1 to 100",
		setUp + "  capacityWait: soon\n":                                ":4: kubernetes.capacityWait: must be a time",
		setUp + "  zones: {rack-1: us-east-1a}\n":                       ":4: kubernetes.zones: must be a zone",
		setUp + "  images: {mine: registry.example/mine}\n":             ":4: kubernetes.images: must be an id",
		setUp + "  instanceTypes:\n  - match: '[g5'\n":                  ":5: kubernetes.instanceTypes[0].match:",
		setUp + "  spot:\n    tolerations: [{key: a, effect: Never}]\n": ":5: kubernetes.spot.tolerations: effect",
		setUp + "  spot:\n    nodeSelector: {a: b c}\n":                 ":5: kubernetes.spot.nodeSelector:",
		setUp + "  podTemplate:\n    spec: {nodeSelecter: {}}\n":        `unknown field "spec.nodeSelecter"`,
		setUp + "  podTemplate:\n    spec: {hostNetwork: true}\n":       "remove hostNetwork",
		setUp + "  podTemplate:\n    spec: {containers: [{name: x}]}\n": `is named "node"`,
		setUp + "  podTemplate:\n    metadata: {labels: {a: 1}}\n":      "kubernetes.podTemplate: must be a Pod's metadata and spec",
		setUp + "  fileSystems: {fs-0123abcd: mine}\n":                  "set kubernetes.allowMounts to true",
		setUp + "  egressExcept: [10.0.0.0/8, nfs]\n":                   ":4: kubernetes.egressExcept[1]: must be an IPv4 range",
		setUp + "  egressExcept: ['fd00::/8']\n":                        "must be an IPv4 range",
		setUp + "  egressExcept: [0.0.0.0/0]\n":                         "use --egress none",
		setUp + "  egressExcept: [192.0.2.7/24]\n":                      "write 192.0.2.0/24, or 192.0.2.7/32",
		setUp + "  podTemplate: [a]\n":                                  "kubernetes.podTemplate: must be a Pod's metadata and spec",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAPodTemplateKeepsItsTextAsItWasWritten(t *testing.T) {
	c, err := parse("kubernetes:\n  podTemplate:\n    metadata: {annotations: {since: 2026-01-31, 7: seven, spare: no}}\n")
	const want = `{"metadata":{"annotations":{"7":"seven","since":"2026-01-31","spare":"no"}}}`
	if got := c.Kubernetes.PodTemplate; got != want || err != nil {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
