{{- if .Values.monitoring.enabled }}
{{- $metadata := include "template-reconciler.metadata" (dict "root" . "labels" .Values.monitoring.labels) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- $metadata | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "template-reconciler.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      # So that `namespace` on a resource's metrics is the resource's, not the reconciler's.
      honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $metadata | nindent 2 }}
spec:
  {{- .Files.Get "generated/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
