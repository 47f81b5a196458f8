apiVersion: v1
kind: Service
metadata: {{- include "muster.metadata" . | nindent 2 }}
  {{- with .Values.api.serviceAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.api.serviceType }}
  selector: {{- include "muster.selector" . | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.api.port }}, targetPort: api}
---
# The nodes' port is for Muster's own Pods, so it has a Service of its own, which is never published.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "muster.name" . }}-nodes
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
  annotations:
    # Pods without DNS have its address in /etc/hosts, and outlive the release.
    helm.sh/resource-policy: keep
spec:
  # Agents dial until they are answered, so they need not wait for a probe.
  publishNotReadyAddresses: true
  selector: {{- include "muster.selector" . | nindent 4 }}
  ports:
    - {name: nodes, port: {{ include "muster.nodesPort" . }}, targetPort: nodes}
