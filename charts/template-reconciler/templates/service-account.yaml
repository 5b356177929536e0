apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "template-reconciler.metadata" (dict "root" . "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
