package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	kubejson "sigs.k8s.io/json"

	"github.com/muster-hpc/muster/internal/aws/filesystem"
)

// check returns the first bad setting's path, and what is wrong with it.
func (k Kubernetes) check(used bool) (string, error) {
	var first string
	var problem error
	note := func(setting string, err error) {
		if problem == nil && err != nil {
			first, problem = "kubernetes."+setting, err
		}
	}
	if used || k.Endpoint != "" || k.Image != "" {
		note("endpoint", checkPodEndpoint(k.Endpoint))
		note("image", checkReference(k.Image))
	}
	if _, _, err := net.SplitHostPort(k.Listen); k.Listen != "" && err != nil {
		note("listen", fmt.Errorf("must be an address and a port such as 0.0.0.0:8470, not %q", k.Listen))
	}
	if k.Kubeconfig != "" && !path.IsAbs(k.Kubeconfig) {
		note("kubeconfig", fmt.Errorf("must be an absolute path such as /etc/rancher/k3s/k3s.yaml, not %q", k.Kubeconfig))
	}
	note("namespace", checkName(k.Namespace, content.IsDNS1123Label))
	note("serverSelector", checkLabels(k.ServerSelector))
	for i, block := range k.EgressExcept {
		note(fmt.Sprintf("egressExcept[%d]", i), checkExcepted(block))
	}
	for _, id := range slices.Sorted(maps.Keys(k.Images)) {
		note("images", mustMatch(id, `ami-[0-9a-f]{8,17}`, "an id such as ami-0123456789abcdef0"))
		note("images."+id, checkReference(k.Images[id]))
	}
	note("slurmVersion", mustMatch(k.SlurmVersion, `\d\d\.\d\d(\.\d+)?`, `a version such as "24.11"`))
	note("architecture", mustMatch(k.Architecture, `x86_64|arm64`, "x86_64 or arm64"))
	note("storageClass", checkName(k.StorageClass, content.IsDNS1123Subdomain))
	note("sharedStorageClass", checkName(k.SharedStorageClass, content.IsDNS1123Subdomain))
	note("stateGiB", mustBeWithin(k.StateGiB, 1, 1<<30))
	note("sharedGiB", mustBeWithin(k.SharedGiB, 1, 1<<30))
	for _, id := range slices.Sorted(maps.Keys(k.FileSystems)) {
		if !filesystem.IsFileSystemID(id) || k.FileSystems[id] == "" {
			note("fileSystems", fmt.Errorf(`must have lines such as "fs-0123456789abcdef0: my-claim", not %q`, id+": "+k.FileSystems[id]))
		}
		note("fileSystems."+id, checkName(k.FileSystems[id], content.IsDNS1123Subdomain))
	}
	if len(k.FileSystems) > 0 && !k.AllowMounts {
		note("fileSystems", errors.New("no node could mount these; set kubernetes.allowMounts to true, or remove them"))
	}
	note("requestPercent", mustBeWithin(k.RequestPercent, 1, 100))
	note("zoneLabel", checkLabels(map[string]string{k.ZoneLabel: ""}))
	for _, zone := range slices.Sorted(maps.Keys(k.Zones)) {
		note("zones", mustMatch(zone, `[a-z]+(-[a-z]+)+-\d+[a-z]`, "a zone such as us-east-1a"))
		note("zones."+zone, checkLabels(map[string]string{k.ZoneLabel: k.Zones[zone]}))
	}
	note("spot.nodeSelector", checkLabels(k.Spot.NodeSelector))
	note("spot.tolerations", checkTolerations(k.Spot.Tolerations))
	for i, rule := range k.InstanceTypes {
		entry := fmt.Sprintf("instanceTypes[%d]", i)
		if _, err := path.Match(rule.Match, ""); err != nil || rule.Match == "" {
			note(entry+".match", fmt.Errorf("must be an instance type or a pattern such as g5.*, not %q", rule.Match))
		}
		note(entry+".nodeSelector", checkLabels(rule.NodeSelector))
		note(entry+".tolerations", checkTolerations(rule.Tolerations))
		note(entry+".gpuResource", mustMatch(rule.GPUResource, `|none|[a-z0-9.-]+/[\w.-]+`, "none, or a resource such as amd.com/gpu"))
	}
	note("podTemplate", k.PodTemplate.check())
	note("capacityWait", checkWait(k.CapacityWait))
	note("evictionNotice", checkWait(k.EvictionNotice))
	return first, problem
}

func checkPodEndpoint(endpoint string) error {
	parsed, err := url.Parse(endpoint)
	if err == nil {
		_, err = strconv.ParseUint(parsed.Port(), 10, 16)
	}
	if err != nil || endpoint != "https://"+parsed.Host && endpoint != "http://"+parsed.Host || parsed.Hostname() == "" || parsed.Port() == "0" {
		return fmt.Errorf("must be the URL at which Pods reach this server, such as https://192.0.2.10:8470, not %q", endpoint)
	}
	if address := net.ParseIP(parsed.Hostname()); address.IsLoopback() || address.IsUnspecified() || parsed.Hostname() == "localhost" {
		return fmt.Errorf("a Pod cannot reach this server at %s; give its address on the machines' network", parsed.Hostname())
	}
	return nil
}

// checkExcepted accepts what a NetworkPolicy can except from 0.0.0.0/0.
func checkExcepted(text string) error {
	block, err := netip.ParsePrefix(text)
	switch {
	case err != nil || !block.Addr().Is4():
		return fmt.Errorf("must be an IPv4 range such as 192.0.2.0/24, or 192.0.2.7/32 for one address, not %.80q", text)
	case block.Bits() == 0:
		return errors.New("this is every address; use --egress none for that")
	case block != block.Masked():
		return fmt.Errorf("%s is not where its range starts; write %s, or %s/32 for one address", block.Addr(), block.Masked(), block.Addr())
	}
	return nil
}

func checkReference(reference string) error {
	return mustMatch(reference, `[\w][\w.:/@-]*`, "the reference that `muster image push` printed")
}

func mustMatch(text, pattern, want string) error {
	if !regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString(text) {
		return fmt.Errorf("must be %s, not %.80q", want, text)
	}
	return nil
}

func mustBeWithin(n, least, most int) error {
	if n < least || n > most {
		return fmt.Errorf("must be from %d to %d, not %d", least, most, n)
	}
	return nil
}

func checkWait(text string) error {
	if wait, err := time.ParseDuration(text); err != nil || wait < time.Second || wait > time.Hour {
		return fmt.Errorf("must be a time from 1s to 1h, such as 2m, not %q", text)
	}
	return nil
}

func checkName(name string, complaints func(string) []string) error {
	if name != "" && len(complaints(name)) > 0 {
		return fmt.Errorf("%.80q is not a name in Kubernetes; use lower-case letters, digits and hyphens", name)
	}
	return nil
}

func checkLabels(labels map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if complaints := append(content.IsLabelKey(key), content.IsLabelValue(labels[key])...); len(complaints) > 0 {
			return fmt.Errorf("%.140q is not a label: %s", key+": "+labels[key], complaints[0])
		}
	}
	return nil
}

func checkTolerations(tolerations []Toleration) error {
	for _, t := range tolerations {
		switch {
		case !slices.Contains([]string{"", "Equal", "Exists"}, t.Operator):
			return fmt.Errorf("operator must be Equal or Exists, not %q", t.Operator)
		case !slices.Contains([]string{"", "NoSchedule", "PreferNoSchedule", "NoExecute"}, t.Effect):
			return fmt.Errorf("effect must be NoSchedule, PreferNoSchedule or NoExecute, not %q", t.Effect)
		case t.Operator == "Exists" && t.Value != "", t.Operator != "Exists" && t.Key == "":
			return errors.New("each needs a key and a value, or the operator Exists and no value")
		}
	}
	return nil
}

func (t PodTemplate) check() error {
	var template corev1.PodTemplateSpec
	unknown, err := kubejson.UnmarshalStrict([]byte(cmp.Or(t, "{}")), &template)
	if err := cmp.Or(append(unknown, err)...); err != nil {
		return fmt.Errorf("must be a Pod's metadata and spec: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	switch spec := template.Spec; {
	case template.Name != "" || template.Namespace != "" || spec.Hostname != "" || spec.RestartPolicy != "":
		return errors.New("a Pod's name, namespace, hostname and restartPolicy are Muster's to set; remove them")
	case spec.HostNetwork || spec.HostPID || spec.ShareProcessNamespace != nil && *spec.ShareProcessNamespace:
		return errors.New("a node needs its own address and processes; remove hostNetwork, hostPID and shareProcessNamespace")
	case slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return c.Name != "node" }):
		return errors.New(`the one container is named "node"; put a sidecar under initContainers, with restartPolicy: Always`)
	}
	return nil
}
