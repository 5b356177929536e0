{{- if .Values.hooks }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-hooks
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-1"}
{{- range $name, $events := dict "migrate" "pre-install,pre-upgrade" "seed" "post-install" "farewell" "pre-delete" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  annotations:
    helm.sh/hook: {{ quote $events }}
    {{- if eq $name "migrate" }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    {{- end }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: job, image: "busybox:1.35", command: ["true"]}]
{{- end }}
{{- end }}
