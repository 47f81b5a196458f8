package kubernetes

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// linkLocal has the metadata service of a cloud's machine, and so that machine's credentials.
const linkLocal = "169.254.0.0/16"

// server is where Settings.Endpoint leads.
type server struct {
	// name is empty if the endpoint gives an address and not a name.
	name      string
	addresses []netip.Addr
	port      string
}

func (p *Provider) findServer(ctx context.Context) (server, error) {
	endpoint := p.serverURL()
	if address, err := netip.ParseAddr(endpoint.Hostname()); err == nil {
		return server{addresses: []netip.Addr{address}, port: endpoint.Port()}, nil
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", endpoint.Hostname())
	if err != nil {
		return server{}, fmt.Errorf("the server cannot resolve its own kubernetes.endpoint; give an address there: %w", err)
	}
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
	}
	return server{endpoint.Hostname(), addresses, endpoint.Port()}, nil
}

func (p *Provider) ensurePolicy(ctx context.Context, meta metav1.ObjectMeta, forInstances bool) error {
	policy, err := p.policy(ctx, meta, forInstances)
	if err != nil {
		return err
	}
	err = p.client.patch(ctx, policies, meta.Name, policy)
	if apierrors.IsNotFound(err) {
		return p.client.ensure(ctx, policies, policy)
	}
	return err
}

// policy confines the Pods that have the policy's own labels. All reach
// the server. Instances also reach each other and, with Egress, the world less EgressExcept.
func (p *Provider) policy(ctx context.Context, meta metav1.ObjectMeta, forInstances bool) (*networkingv1.NetworkPolicy, error) {
	server, err := p.findServer(ctx)
	if err != nil {
		return nil, err
	}
	toServer := networkingv1.NetworkPolicyEgressRule{Ports: []networkingv1.NetworkPolicyPort{{Port: new(intstr.Parse(server.port))}}}
	for _, address := range server.addresses {
		block := &networkingv1.IPBlock{CIDR: netip.PrefixFrom(address, address.BitLen()).String()}
		toServer.To = append(toServer.To, networkingv1.NetworkPolicyPeer{IPBlock: block})
	}
	if selector := p.options.Settings.ServerSelector; len(selector) > 0 {
		// A policy sees the Pod behind a Service, whose port may not be the Service's.
		toServer.To = append(toServer.To, networkingv1.NetworkPolicyPeer{PodSelector: &metav1.LabelSelector{MatchLabels: selector}})
		if _, port, err := net.SplitHostPort(p.options.Settings.Listen); err == nil && port != server.port {
			toServer.Ports = append(toServer.Ports, networkingv1.NetworkPolicyPort{Port: new(intstr.Parse(port))})
		}
	}

	spec := networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: meta.Labels},
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
		Egress:      []networkingv1.NetworkPolicyEgressRule{toServer},
	}
	if forInstances {
		peers := []networkingv1.NetworkPolicyPeer{{PodSelector: spec.PodSelector.DeepCopy()}}
		spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{From: peers}}
		spec.Egress = append(spec.Egress, networkingv1.NetworkPolicyEgressRule{To: peers})
	}
	if forInstances && p.options.Egress {
		world := &networkingv1.IPBlock{CIDR: "0.0.0.0/0", Except: append([]string{linkLocal}, p.options.Settings.EgressExcept...)}
		dns := new(intstr.FromInt32(53)) // a machine's own DNS cache has a link-local address
		dnsPorts := []networkingv1.NetworkPolicyPort{{Port: dns, Protocol: new(corev1.ProtocolUDP)}, {Port: dns}}
		spec.Egress = append(spec.Egress,
			networkingv1.NetworkPolicyEgressRule{To: []networkingv1.NetworkPolicyPeer{{IPBlock: world}}},
			networkingv1.NetworkPolicyEgressRule{Ports: dnsPorts})
	}
	return &networkingv1.NetworkPolicy{ObjectMeta: meta, Spec: spec}, nil
}
