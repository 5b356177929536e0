apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  url: postgres://shop:{{ .Values.database.password }}@{{ .Values.database.host }}
  session: {{ randAlphaNum 20 | quote }}
