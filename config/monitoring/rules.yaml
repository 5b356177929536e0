apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: template-reconciler
spec:
  groups:
    - name: template-reconciler
      rules:
        - alert: TemplateReconcilerHasNoLeader
          expr: >-
            max by (namespace, name) (leader_election_master_status{job="template-reconciler"}) == 0
            or absent(leader_election_master_status{job="template-reconciler"})
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "No reconciler holds the lease, so nothing is healed."
        - alert: TemplateReconcilerPassesFail
          expr: >-
            sum by (namespace, controller) (rate(controller_runtime_reconcile_errors_total{job="template-reconciler"}[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Passes over {{ $labels.controller }} resources keep failing. Their status says why."
        - alert: TemplateReconcilerSourceBroken
          expr: >-
            max by (namespace, service) (template_reconciler_source_errors) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "A pack, a resource file or the git remote cannot be used. The log says which."
        - alert: TemplateReconcilerRolloutHalted
          expr: >-
            max by (namespace, controller) (template_reconciler_rollout_halted) == 1
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: "A change to the {{ $labels.controller }} pack is halted. Fix or revert it."
        - alert: TemplateReconcilerResourceStalled
          expr: >-
            max by (controller, namespace, name) (template_reconciler_resource_stalled) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.controller }} {{ $labels.namespace }}/{{ $labels.name }} needs a person. Its status says why."
        - alert: TemplateReconcilerResourceNotReady
          expr: >-
            max by (controller, namespace, name) (template_reconciler_resource_ready) == 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.controller }} {{ $labels.namespace }}/{{ $labels.name }} is not Ready."
