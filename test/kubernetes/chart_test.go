//go:build kubernetes

package kubernetes

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/muster-hpc/muster/internal/provider/kubernetes"
	"github.com/muster-hpc/muster/test/rig"
	"github.com/muster-hpc/muster/test/testkube"
)

const chartDir = "../../deploy/helm/muster"

// chartAdmin is someone with a kubeconfig, and no Muster on their own machine.
type chartAdmin struct {
	*rig.Muster
	t         *testing.T
	namespace string
}

func newChartAdmin(t *testing.T) chartAdmin {
	a := chartAdmin{rig.New(t, ""), t, ""}
	a.namespace = a.Namespace()
	a.AWSEnv = map[string]string{
		"KUBECONFIG": kube.Kubeconfig, "KUBECACHEDIR": t.TempDir(), "HELM_NAMESPACE": a.namespace,
		"HELM_CACHE_HOME": t.TempDir(), "HELM_CONFIG_HOME": t.TempDir(), "HELM_DATA_HOME": t.TempDir(),
	}
	// The rig's own clean-up is of the state folder, and not of the server that MUSTER_ENDPOINT names.
	t.Cleanup(func() { a.AWSEnv = nil })
	return a
}

func (a chartAdmin) must(stdin, program string, args ...string) string {
	a.t.Helper()
	result := a.TryProgram(stdin, program, args...)
	if result.Code != 0 {
		a.t.Fatalf("%s %q exited with %d:\n%s\n%s", program, args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func (a chartAdmin) kubectl(args ...string) string {
	a.t.Helper()
	return a.must("", "kubectl", append([]string{"--namespace", a.namespace}, args...)...)
}

// install installs or upgrades the release "muster", and returns Helm's notes.
func (a chartAdmin) install(values string) string {
	a.t.Helper()
	a.t.Cleanup(func() {
		if a.t.Failed() {
			a.t.Log(a.TryProgram("", "sh", "-c", `kubectl -n $0 get pods,pvc,events; kubectl -n $0 logs --tail=40 muster-0`, a.namespace).Stdout)
		}
		a.must("", "helm", "uninstall", "muster", "--ignore-not-found")
	})
	notes := a.must(values, "helm", "upgrade", "--install", "muster", chartDir, "--set", "image="+musterImage, "--values", "-")
	a.kubectl("rollout", "status", "statefulset/muster")
	return notes
}

// followNotes runs the commands that Helm printed, and takes up the variables that they leave.
func (a chartAdmin) followNotes(notes string) {
	a.t.Helper()
	script := "cd " + a.t.TempDir() + "; PATH=" + filepath.Dir(rig.Binary()) + ":$PATH\n"
	for line := range strings.Lines(notes) {
		if strings.HasPrefix(line, "  ") {
			script += line
		}
	}
	for line := range strings.SplitSeq(a.must("", "sh", "-ec", "{\n"+script+"} >&2; env | grep -E '^(AWS_|MUSTER_ENDPOINT)'"), "\n") {
		name, value, _ := strings.Cut(line, "=")
		a.AWSEnv[name] = value
	}
}

func (a chartAdmin) untilAnswering() {
	a.t.Helper()
	rig.Until(a.t, "the server to answer", func() string {
		if result := a.Try("", "status"); result.Code != 0 {
			return result.Stderr
		}
		return ""
	})
}

const chartValues = "{api: {names: [%s]}, settings: {egress: none, kubernetes: {requestPercent: 1}}}"

func TestTheChartRunsTheExampleAndOutlivesItsPod(t *testing.T) {
	t.Parallel()
	a := newChartAdmin(t)
	a.install(fmt.Sprintf(chartValues, ""))
	first := a.kubectl("exec", "muster-0", "--", "muster", "env")
	// As with a load balancer, the address is known only now. Adding it keeps the state.
	a.followNotes(a.install(fmt.Sprintf(chartValues, a.kubectl("get", "service/muster", "-o", "jsonpath={.spec.clusterIP}"))))
	wantEqual(t, "the operator's key after an upgrade", a.kubectl("exec", "muster-0", "--", "muster", "env"), first)
	wantEqual(t, "the server's account", a.kubectl("get", "pod/muster-0", "-o", "jsonpath={.spec.serviceAccountName}"), "muster")
	wantEqual(t, "the server's user and capabilities", a.kubectl("exec", "muster-0", "--", "sh", "-c", "grep -E '^(Uid|CapBnd)' /proc/1/status | xargs"),
		"Uid: 65532 65532 65532 65532 CapBnd: 0000000000000000")

	a.Run("deploy", "../../examples/cloudformation/cluster.yaml", "--stack", "example", "-p", "MaxNodes=2")
	wantEqual(t, "the AWS CLI's list", a.AWS("pcs", "list-clusters", "--query", "clusters[].name"), "demo")
	c := &rig.Cluster{Muster: a.Muster, Name: "demo"}
	c.UntilRunning()
	running := c.Hold("-N2")
	waiting := c.Sh("sbatch --parsable -N2 --exclusive --wrap 'srun true'")
	c.UntilRunning("compute-1", "compute-2")
	nodes := fmt.Sprint(c.Nodes())
	a.kubectl("delete", "pod/muster-0")
	a.untilAnswering()
	c.UntilSh(rig.JobOutcome(running), "RUNNING 0")
	wantEqual(t, "the nodes under a new server", fmt.Sprint(c.Nodes()), nodes)
	c.Release(running)
	c.UntilSh(rig.JobOutcome(waiting), "COMPLETED 0")

	a.Run("destroy", "example")
	wantEqual(t, "the Pods that are left", a.kubectl("get", "pods", "-o", "name"), "pod/muster-0")
	kept := []string{"get", "pvc/muster", "service/muster-nodes", "-o", "jsonpath={..metadata.uid}{..metadata.deletionTimestamp}"}
	before := a.kubectl(kept...)
	a.must("", "helm", "uninstall", "muster")
	wantEqual(t, "what clusters need to outlive the release", a.kubectl(kept...), before)
}

func TestTheChartServesTheOperatorsCertificate(t *testing.T) {
	t.Parallel()
	a := newChartAdmin(t)
	// The server needs no more than the strictest standard allows.
	a.kubectl("label", "--overwrite", "namespace", a.namespace, "pod-security.kubernetes.io/enforce=restricted")
	certificate := filepath.Join(kube.Dir, "tls.crt")
	a.kubectl("create", "secret", "tls", "mine", "--cert", certificate, "--key", filepath.Join(kube.Dir, "tls.key"))
	a.install("api: {tlsSecret: mine, port: 8443, names: [" + testkube.HostIP + "]}")

	// The name that the certificate is for leads to the Pod, as a load balancer's would.
	pod, err := kube.Client.CoreV1().Pods(a.namespace).Get(t.Context(), "muster-0", metav1.GetOptions{})
	a.Check(err)
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM(kube.Config.CAData)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: authority, ServerName: testkube.HostIP}}}
	reply, err := client.Get("https://" + pod.Status.PodIP + ":8443/readyz")
	a.Check(err)
	defer reply.Body.Close()
	wantEqual(t, "the probe's answer", reply.Status, "200 OK")
}

func TestTheChartGrantsWhatTheProviderNeedsAndNoMore(t *testing.T) {
	t.Parallel()
	a := newChartAdmin(t)
	var want, got []string
	for _, p := range kubernetes.Permissions() {
		for _, verb := range p.Verbs {
			want = append(want, fmt.Sprintln(verb, p.Group, p.Resource, p.ClusterWide, cmp.Or(p.Namespace, a.namespace)))
		}
	}
	grant := func(rules []rbacv1.PolicyRule, clusterWide bool, namespace string) {
		for _, rule := range rules {
			for _, verb := range rule.Verbs {
				got = append(got, fmt.Sprintln(verb, strings.Join(rule.APIGroups, ","), strings.Join(rule.Resources, ","), clusterWide, namespace))
			}
		}
	}
	rendered := a.must("", "helm", "template", "muster", chartDir, "--set", "image="+musterImage)
	for document := range strings.SplitSeq(strings.TrimPrefix(rendered, "---\n"), "\n---\n") {
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(document), nil, nil)
		if err != nil {
			t.Fatalf("%v in:\n%s", err, document)
		}
		switch role := object.(type) {
		case *rbacv1.Role:
			grant(role.Rules, false, role.Namespace)
		case *rbacv1.ClusterRole:
			grant(role.Rules, true, a.namespace)
		}
	}
	slices.Sort(want)
	slices.Sort(got)
	wantEqual(t, "the chart's rules", strings.Join(got, ""), strings.Join(want, ""))
}

func TestTheChartNamesABadValue(t *testing.T) {
	t.Parallel()
	a := newChartAdmin(t)
	for values, want := range map[string]string{
		"image: ''":                            "muster image push",
		"imgae: x":                             "imgae",
		"api: {port: https}":                   "/api/port",
		"api: {port: 8470}":                    "api.port",
		"api: {tlsSecret: mine}":               "needs api.names",
		"state: {size: lots}":                  "/state/size",
		"settings: {provider: local}":          "settings.provider is the chart's",
		"settings: {kubernetes: {image: old}}": "settings.kubernetes.image is the chart's",
	} {
		if !strings.HasPrefix(values, "image:") {
			values += "\nimage: " + musterImage
		}
		if result := a.TryProgram(values, "helm", "template", "muster", chartDir, "--values", "-"); result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("with %q, want a failure that says %q; got status %d and %s", values, want, result.Code, result.Stderr)
		}
	}
}
