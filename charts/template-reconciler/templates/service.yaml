apiVersion: v1
kind: Service
metadata:
  {{- include "template-reconciler.metadata" (dict "root" . "suffix" "-metrics") | nindent 2 }}
spec:
  selector:
    {{- include "template-reconciler.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: http}
