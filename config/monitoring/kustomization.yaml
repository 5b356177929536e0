apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: template-reconciler
resources: [service-monitor.yaml, rules.yaml]
