{{/* It leaves room for the suffix of the Service NAME-metrics, and has no dot, which a Service's name may not. */}}
{{- define "template-reconciler.name" -}}
{{- $name := ternary .Release.Name (printf "%s-template-reconciler" .Release.Name) (contains "reconciler" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{- define "template-reconciler.webhookConfiguration" -}}
{{ include "template-reconciler.name" . }}.{{ .Release.Namespace }}.template-reconciler.dev
{{- end }}

{{- define "template-reconciler.selector" -}}
app.kubernetes.io/name: template-reconciler
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "template-reconciler.labels" -}}
{{ include "template-reconciler.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root, and optionally a suffix for the name, and further labels and annotations. */}}
{{- define "template-reconciler.metadata" -}}
name: {{ include "template-reconciler.name" .root }}{{ .suffix }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- merge (include "template-reconciler.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- with .annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* A role and its binding, or nothing if there are no rules. Takes the root, `suffix`, `clusterWide` and `rules`. */}}
{{- define "template-reconciler.role" -}}
{{- if .rules }}
{{- $kind := ternary "ClusterRole" "Role" .clusterWide }}
{{- $metadata := include "template-reconciler.metadata" . | fromYaml }}
{{- if .clusterWide }}
  {{- /* Releases in two namespaces may have the same name. */}}
  {{- $metadata = set (omit $metadata "namespace") "name" (printf "%s.%s" $metadata.name $metadata.namespace) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- uniq .rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $metadata.name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "template-reconciler.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
{{- end }}
