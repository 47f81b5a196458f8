package kubernetes

import (
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The labels and annotations of what the provider makes. They never change,
// as operators select by them and Pods outlive their server.
const (
	labelManager      = "app.kubernetes.io/managed-by"
	labelInstallation = "muster/installation"
	labelCluster      = "muster/cluster"
	labelInstance     = "muster/instance"
	labelNode         = "muster/node"
	labelBusy         = "muster/busy"
	labelTask         = "muster/task"
	labelPool         = "muster/region"
	labelShare        = "muster/file-system"

	// annotationRole has an instance's link.Role.
	annotationRole = "muster/role"
	// annotationAddress has the address of the Service in front of a Pod.
	annotationAddress = "muster/address"
	// annotationServer has the address at which a Pod seeks the server.
	annotationServer = "muster/server"
	// annotationAuthority has the SHA-256 of the authority that a Pod trusts.
	annotationAuthority = "muster/authority"
)

// ownLabels returns some labels together with those of everything that the provider makes.
func (p *Provider) ownLabels(more labels.Set) labels.Set {
	all := labels.Set{labelManager: "muster", labelInstallation: p.options.Installation}
	maps.Copy(all, more)
	return all
}

// meta returns the metadata of a new object of the provider's.
func (p *Provider) meta(name string, more labels.Set) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: p.ownLabels(more)}
}

// podName has no hyphen within the instance's id. EKS's network policy agent takes
// Pods whose names agree up to the last hyphen for replicas, and gives them the
// sum of their policies, which would join all clusters' networks.
func podName(clusterID, instanceID string) string {
	return objectName(clusterID, strings.ReplaceAll(instanceID, "-", ""))
}

// objectName spells one of Muster's ids or host names as Kubernetes requires.
func objectName(parts ...string) string {
	return strings.ToLower(strings.ReplaceAll(strings.Join(parts, "-"), "_", "-"))
}
