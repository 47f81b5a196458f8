package kubernetes

// Permission is a rule of a Role.
type Permission struct {
	// Group is the API group, which is empty for the core.
	Group    string
	Resource string
	Verbs    []string
	// ClusterWide is true for a resource that is in no namespace, and so needs a ClusterRole.
	ClusterWide bool
	// Namespace is empty for the provider's own.
	Namespace string
}

// Permissions returns all that the provider needs. Of Secrets it asks only for the metadata.
func Permissions() []Permission {
	return []Permission{
		{Resource: "pods", Verbs: []string{"create", "delete", "get", "list", "patch", "watch"}},
		{Resource: "pods/log", Verbs: []string{"get"}},
		{Resource: "secrets", Verbs: []string{"create", "delete", "list"}},
		{Resource: "configmaps", Verbs: []string{"create", "delete", "get", "list", "patch"}},
		{Resource: "services", Verbs: []string{"create", "delete", "get", "list"}},
		{Resource: "persistentvolumeclaims", Verbs: []string{"create", "delete", "get", "list", "patch"}},
		{Resource: "events", Verbs: []string{"list"}},
		{Resource: "namespaces", Verbs: []string{"get"}},
		{Group: "networking.k8s.io", Resource: "networkpolicies", Verbs: []string{"create", "delete", "list", "patch"}},
		{Group: "policy", Resource: "poddisruptionbudgets", Verbs: []string{"create", "delete", "list"}},
		{Resource: "events", Verbs: []string{"list"}, Namespace: machineEvents.namespace},
		{Resource: "nodes", Verbs: []string{"list", "watch"}, ClusterWide: true},
		{Group: "storage.k8s.io", Resource: "storageclasses", Verbs: []string{"list"}, ClusterWide: true},
	}
}

func (p Permission) describe(verb string) string {
	if p.Namespace != "" {
		return verb + " " + p.Resource + " of the namespace " + p.Namespace
	}
	return verb + " " + p.Resource
}
