{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "template-reconciler.metadata" (dict "root" .) | nindent 2 }}
spec:
  selector:
    {{- include "template-reconciler.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# The reconciler fills in `webhooks`. The object is created here so that an uninstall removes it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "template-reconciler.webhookConfiguration" . }}
  labels:
    {{- include "template-reconciler.labels" . | nindent 4 }}
{{- end }}
