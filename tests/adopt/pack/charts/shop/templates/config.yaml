apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.labels }}
data:
  greeting: {{ .Values.greeting | quote }}
  {{- with .Values.motto }}
  motto: {{ quote . }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-orders
  annotations: {helm.sh/resource-policy: keep}
data: {count: "0"}
