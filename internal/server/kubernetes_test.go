package server

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

func TestPodsAreAwaitedOnTheEndpointsOwnAddress(t *testing.T) {
	own := []net.Addr{&net.IPNet{IP: net.ParseIP("192.0.2.10"), Mask: net.CIDRMask(24, 32)}}
	for endpoint, want := range map[string]string{
		"http://192.0.2.10:8470": "192.0.2.10:8470", "http://192.0.2.11:8470": ":8470", "http://muster.example:8470": ":8470",
	} {
		if got := podsAddress(endpoint, own); got != want {
			t.Errorf("%s: got %s, want %s", endpoint, got, want)
		}
	}
}

func TestOnlyThePodsPortRefusesOperators(t *testing.T) {
	s := &server{listener: &net.TCPListener{}}
	gateway, pods := newFairListener(&net.TCPListener{}, 1), newFairListener(podsListener{}, 1)
	for name, test := range map[string]struct {
		listener net.Listener
		caller   wire.Caller
		refused  bool
	}{
		"an operator on loopback":    {s.listener, wire.Caller{}, false},
		"an operator at the gateway": {gateway, wire.Caller{}, false},
		"an operator":                {pods, wire.Caller{}, true},
		"a reader":                   {pods, wire.Caller{ReadOnly: true}, true},
		"an instance":                {pods, wire.Caller{InstanceID: "i-1"}, false},
		"a function":                 {pods, wire.Caller{Role: &wire.Role{Function: "f"}}, false},
	} {
		if refusal := screenOperators(s.contextOf(test.listener), test.caller); (refusal != nil) != test.refused {
			t.Errorf("%s: got %v", name, refusal)
		}
	}
}

func TestPodsAreSoughtWhereTheyWereRecorded(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	write := func(path, text string) string {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	kubeconfig := func(server string) string {
		return write(filepath.Join(t.TempDir(), "kubeconfig"),
			"clusters: [{name: default, cluster: {server: '"+server+"'}}]\ncontexts: [{name: default, context: {cluster: default}}]\n")
	}
	const server = "https://192.0.2.1:6443"
	first, copied, other := kubeconfig(server), kubeconfig(server), kubeconfig("https://192.0.2.2:6443")
	for name, test := range map[string]struct{ recorded, settings, want string }{
		"no settings":            {first, "", first},
		"bad settings":           {first, "kubernetes: [", first},
		"another namespace":      {first, "kubernetes: {namespace: elsewhere, kubeconfig: " + first + "}", first},
		"another Kubernetes":     {first, "kubernetes: {kubeconfig: " + other + "}", first},
		"a moved kubeconfig":     {first + ".gone", "kubernetes: {kubeconfig: " + copied + "}", copied},
		"a lost kubeconfig":      {first + ".gone", "", ""},
		"a rewritten kubeconfig": {other, "", ""},
	} {
		dir := t.TempDir()
		write(filepath.Join(dir, config.FileName), test.settings)
		options, err := RecordedKubernetes(statedir.Dir(dir), statedir.Kubernetes{Installation: "a1", Server: server, Namespace: "lab", Kubeconfig: test.recorded, Context: "default"})
		switch got := options.Settings; {
		case test.want == "" && (err == nil || !strings.Contains(err.Error(), "kubernetes.json")):
			t.Errorf("%s: got %v, want a refusal that says how to go on", name, err)
		case test.want != "" && (err != nil || got.Kubeconfig != test.want || got.Namespace != "lab" || options.Installation != "a1"):
			t.Errorf("%s: got the namespace %q by way of %q, and %v", name, got.Namespace, got.Kubeconfig, err)
		}
	}
}
