{{/* Short enough for a StatefulSet, whose Pods carry it in a label with a hash. */}}
{{- define "muster.name" -}}
{{- if contains "muster" .Release.Name }}{{ .Release.Name | trunc 52 | trimSuffix "-" }}
{{- else }}{{ .Release.Name | trunc 45 | trimSuffix "-" }}-muster
{{- end }}
{{- end }}

{{- define "muster.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: server
{{- end }}

{{- define "muster.labels" -}}
{{ include "muster.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "muster.metadata" -}}
name: {{ include "muster.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "muster.labels" . | nindent 2 }}
{{- end }}

{{- define "muster.nodesPort" -}}8470{{- end }}

{{/* muster.yaml: the operator's settings, and those that the chart decides. */}}
{{- define "muster.settings" -}}
{{- $image := required "image: give the reference that `muster image push default HOST/REPOSITORY` printed" .Values.image }}
{{- $name := include "muster.name" . }}
{{- $settings := deepCopy (.Values.settings | default dict) }}
{{- $kubernetes := $settings.kubernetes | default dict }}
{{- range list "listen" "tls" "provider" "providers" }}
  {{- if hasKey $settings . }}{{ fail (printf "settings.%s is the chart's to set; remove it, and see the values under api" .) }}{{ end }}
{{- end }}
{{- range list "kubeconfig" "context" "namespace" "endpoint" "listen" "serverSelector" "image" }}
  {{- if hasKey $kubernetes . }}{{ fail (printf "settings.kubernetes.%s is the chart's to set; remove it" .) }}{{ end }}
{{- end }}
{{- if has (int .Values.api.port) (list 7275 (include "muster.nodesPort" . | int)) }}
  {{- fail (printf "api.port: the server uses %d itself; choose another" (int .Values.api.port)) }}
{{- end }}

{{- $tls := dict "listen" (printf ":%d" (int .Values.api.port)) "names" (.Values.api.names | default list) }}
{{- if not .Values.api.tlsSecret }}
  {{- $_ := set $tls "names" (concat $tls.names (list "localhost" "127.0.0.1" $name (printf "%s.%s.svc" $name .Release.Namespace)) | uniq) }}
{{- else if .Values.api.names }}
  {{- $_ := merge $tls (dict "certFile" "/etc/muster-tls/tls.crt" "keyFile" "/etc/muster-tls/tls.key") }}
{{- else }}
  {{- fail "api.tlsSecret needs api.names: the host names that its certificate is for" }}
{{- end }}

{{- $_ := merge $kubernetes (dict
  "image" $image
  "namespace" .Release.Namespace
  "endpoint" (printf "https://%s-nodes.%s.svc:%s" $name .Release.Namespace (include "muster.nodesPort" .))
  "serverSelector" (include "muster.selector" . | fromYaml)) }}
{{- with .Values.imagePullSecrets }}
  {{- $_ := merge $kubernetes (dict "podTemplate" (dict "spec" (dict "imagePullSecrets" .))) }}
{{- end }}
{{- $_ := set $settings "kubernetes" $kubernetes }}
{{- merge $settings (dict "provider" "kubernetes" "tls" $tls) | toYaml }}
{{- end }}
