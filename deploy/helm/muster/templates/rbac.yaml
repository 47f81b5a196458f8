{{- $name := include "muster.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "muster.metadata" . | nindent 2 }}
---
# A test holds these rules to the provider's own list of what it needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "muster.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, get, list, patch, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete, list]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, delete, get, list, patch]}
  - {apiGroups: [""], resources: [services], verbs: [create, delete, get, list]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, delete, get, list, patch]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, delete, list, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create, delete, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "muster.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- $wideName := printf "%s:%s" $name .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $wideName }}
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $wideName }}
  labels: {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $wideName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
# Events about machines, such as Karpenter's Spot notices, are in the namespace "default".
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $wideName }}
  namespace: default
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $wideName }}
  namespace: default
  labels: {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $wideName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
