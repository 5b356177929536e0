apiVersion: v1
kind: Secret
metadata:
  name: slack
stringData:
  url: https://hooks.example.com/1
---
apiVersion: charts.example.com/v1alpha1
kind: Alertmanager
metadata:
  name: full
spec:
  replicas: 2
  baseURL: https://alerts.example.com
  additionalPeers: ["other.example.com:9094"]
  commonLabels: {team: sre}
  podAnnotations: {example.com/scrape: "true"}
  config:
    route: {receiver: slack, group_by: ["..."], routes: [{receiver: "null", matchers: ['severity="none"']}]}
    receivers:
      - name: "null"
      - name: slack
        slack_configs:
          - {api_url_file: /etc/slack/url, channel: "#alerts", title: '{{ template "team.title" . }}'}
  templates:
    team.tmpl: |
      {{ define "team.title" }}{{ .GroupLabels.alertname }}{{ end }}
  configReloader: {enabled: true, resources: {limits: {memory: 32Mi}}}
  extraArgs: {log.level: debug, web.get-concurrency: 4, web.systemd-socket: false}
  extraEnv:
    - {name: GOGC, value: "50"}
    - {name: EMPTY, value: ""}
  extraSecretMounts:
    - {name: slack, secretName: slack, mountPath: /etc/slack}
  resources: {requests: {cpu: "0.05", memory: 1024Ki}, limits: {cpu: 1}}
  podAntiAffinity: soft
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: example.com/monitoring, operator: Exists}]
  tolerations: [{key: monitoring, operator: Exists}]
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}
  podSecurityContext: {seccompProfile: {type: RuntimeDefault}}
  securityContext: {runAsUser: 1000}
  persistence: {size: 1024Mi}
  servicePerReplica: {}
  ingress:
    className: nginx
    hosts:
      - {host: alerts.example.com}
      - {host: ops.example.com, paths: [/alerts, /silences]}
    tls: [{secretName: alerts-tls, hosts: [alerts.example.com, ops.example.com]}]
  podDisruptionBudget: {maxUnavailable: 50%}
