{{- if not (or .Values.packs .Values.git.url) }}
  {{- fail "there is nothing to serve: list a pack under packs, or set git.url" }}
{{- end }}
{{- if and .Values.git.prune (not .Values.git.url) }}
  {{- fail "git.prune needs git.url" }}
{{- end }}
{{- if and .Values.git.secretName (not .Values.git.url) }}
  {{- $servers := list }}
  {{- range .Values.packs }}
    {{- $servers = append $servers (.source | default "" | regexFind `^git\+[^:]*:(//[^/]*)?`) | compact | uniq }}
  {{- end }}
  {{- if not $servers }}
    {{- fail "git.secretName needs git.url, or a git+ source under packs" }}
  {{- else if gt (len (without $servers "git+file://")) 1 }}
    {{- fail "git.secretName would go to several servers: in its place, give --git-secret under extraArgs once for each git+ source" }}
  {{- end }}
{{- end }}
{{- $name := include "template-reconciler.name" . }}
{{- $selector := include "template-reconciler.selector" . | fromYaml }}
{{- $settings := .Values.settings | default dict }}
{{- $annotations := .Values.podAnnotations | default dict | deepCopy }}
{{- if $settings }}
  {{- /* Settings are read only at start. In the pod template, a change of them restarts the pods. */}}
  {{- $_ := set $annotations "template-reconciler.dev/values" (toYaml $settings) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "template-reconciler.metadata" (dict "root" .) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge dict $selector (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- if not $settings.assignsUsers }}
        fsGroup: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- toYaml $selector | nindent 14 }}
      {{- end }}
      containers:
        - name: reconciler
          {{- with .Values.image }}
          image: {{ printf "%s:%s@%s" .repository (.tag | default $.Chart.AppVersion) (.digest | default "") | trimSuffix "@" | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - run
            - --leader-elect
            - --installation=$(SERVICE_ACCOUNT)
            - --max-updating={{ int .Values.maxUpdating }}
            - --listen=:8080
            {{- if eq .Values.scope "namespace" }}
            - --namespace=$(POD_NAMESPACE)
            {{- end }}
            {{- if .Values.installCRDs }}
            - --install-crds
            {{- end }}
            {{- if $settings }}
            - --values=/values/values.yaml
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-port=9443
            - --webhook-service=$(SERVICE_ACCOUNT)
            {{- end }}
            {{- if .Values.git.url }}
            - {{ print "--git=" .Values.git.url | quote }}
            - {{ print "--ref=" .Values.git.ref | quote }}
            - {{ print "--path=" .Values.git.path | quote }}
            {{- end }}
            {{- if .Values.git.secretName }}
            - --git-secret=/git-secret
            {{- end }}
            {{- if .Values.git.prune }}
            - --prune
            {{- end }}
            {{- range .Values.packs }}
            - {{ print "--packs=" (.source | default (print "/packs/" .configMap)) | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: SERVICE_ACCOUNT, valueFrom: {fieldRef: {fieldPath: spec.serviceAccountName}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            {{- if .Values.registrySecretName }}
            - {name: DOCKER_CONFIG, value: /registry-secret}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- if $settings }}
            - {name: values, mountPath: /values, readOnly: true}
            {{- end }}
            {{- if .Values.git.secretName }}
            - {name: git-secret, mountPath: /git-secret, readOnly: true}
            {{- end }}
            {{- if .Values.registrySecretName }}
            - {name: registry-secret, mountPath: /registry-secret, readOnly: true}
            {{- end }}
            {{- range $index, $pack := .Values.packs }}
            {{- with $pack.configMap }}
            - {name: pack-{{ $index }}, mountPath: {{ print "/packs/" . | quote }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: scratch
          emptyDir: {sizeLimit: 1Gi}
        {{- if $settings }}
        - name: values
          downwardAPI:
            items:
              - path: values.yaml
                fieldRef: {fieldPath: "metadata.annotations['template-reconciler.dev/values']"}
        {{- end }}
        {{- with .Values.git.secretName }}
        - name: git-secret
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
        {{- with .Values.registrySecretName }}
        - name: registry-secret
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
            items: [{key: .dockerconfigjson, path: config.json}]
        {{- end }}
        {{- range $index, $pack := .Values.packs }}
        {{- with $pack.configMap }}
        - name: pack-{{ $index }}
          configMap:
            {{- pick $pack "items" | merge (dict "name" .) | toYaml | nindent 12 }}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
