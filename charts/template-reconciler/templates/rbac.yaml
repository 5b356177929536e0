{{- $permissions := .Files.Get "generated/permissions.yaml" | fromYaml }}
{{- $served := list }}
{{- $cluster := list }}
{{- $own := $permissions.state }}

{{- range .Values.packs }}
  {{- if hasPrefix "bundled:" (.source | default "") }}
    {{- $known := keys $permissions.packs | sortAlpha | join ", " }}
    {{- $pack := get $permissions.packs .source | required (printf "packs: %s is not one of %s" .source $known) }}
    {{- $served = concat $served $pack.serve }}
    {{- if $.Values.git.url }}
      {{- $served = concat $served (ternary $pack.prune $pack.resources ($.Values.git.prune | default false)) }}
    {{- end }}
    {{- if $.Values.installCRDs }}
      {{- $cluster = concat $cluster (get $pack "install-crds") }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if .Values.webhook.enabled }}
  {{- $secret := print (include "template-reconciler.name" .) "-webhook" }}
  {{- $configuration := include "template-reconciler.webhookConfiguration" . }}
  {{- $own = append $own (set $permissions.webhook.secrets "resourceNames" (list $secret)) }}
  {{- $cluster = append $cluster (set $permissions.webhook.validatingwebhookconfigurations "resourceNames" (list $configuration)) }}
{{- end }}

{{- $served = concat $served (.Values.rbac.extraRules | default list) }}
{{- $cluster = concat $cluster (.Values.rbac.extraClusterRules | default list) }}

{{- if .Values.rbac.create }}
{{- include "template-reconciler.role" (dict "root" . "rules" $served "clusterWide" (eq .Values.scope "cluster")) }}
{{- include "template-reconciler.role" (dict "root" . "rules" $own "clusterWide" false "suffix" "-state") }}
{{- include "template-reconciler.role" (dict "root" . "rules" $cluster "clusterWide" true "suffix" "-cluster") }}
{{- end }}
