package kubernetes

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// relayMiB is what a task gets for its relay, on top of the memory that it asked for.
const relayMiB = 16

// Endpoint implements provider.Provider. It is each Pod's own relay, which speaks TLS to Settings.Endpoint.
func (p *Provider) Endpoint() string { return "http://" + link.RelayAddress }

// serverURL is where the relays lead.
func (p *Provider) serverURL() *url.URL {
	parsed, _ := url.Parse(p.options.Settings.Endpoint) // the caller has checked it
	return parsed
}

func (p *Provider) authorityDigest() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(p.options.Authority)))
}

// addRelay runs a Pod's command behind a relay, and notes on the Pod where that leads.
func (p *Provider) addRelay(object *corev1.Pod) {
	server, container := p.serverURL().Host, &object.Spec.Containers[0]
	container.Command = slices.Concat(p.options.RelayCommand, container.Command)
	container.Env = append(container.Env,
		corev1.EnvVar{Name: link.ServerVariable, Value: server}, corev1.EnvVar{Name: link.AuthorityVariable, Value: p.options.Authority})
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, annotationServer, server)
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, annotationAuthority, p.authorityDigest())
}

// whyCutOff says why a Pod's relay does not lead to this server, or is "".
func (p *Provider) whyCutOff(object *corev1.Pod) string {
	switch server := object.Annotations[annotationServer]; {
	case object.Annotations[annotationAuthority] != p.authorityDigest():
		return "its Pod was launched without the server's present TLS authority"
	case server != p.serverURL().Host:
		return "its Pod was launched when the server was at " + server
	}
	return ""
}

// explainExit rewords the output of the release 06faee1, which has no relay, when its image is given a relay's command.
func explainExit(output string) string {
	if strings.Contains(output, "the agent is the first process of an instance") {
		return "the muster in its image is older than the server; run `muster image push` again, and put what it prints in muster.yaml"
	}
	return output
}
