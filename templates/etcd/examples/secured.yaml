apiVersion: etcd.template-reconciler.dev/v1alpha1
kind: EtcdCluster
metadata:
  name: demo
spec:
  size: 3
  version: v3.5.16
  tls:
    provider: cert-manager
    providerCfg:
      certManagerCfg: {issuerKind: ClusterIssuer, issuerName: internal, validityDuration: 30d}
  auth: {rootSecret: demo-root}
  backup:
    s3: {endpoint: https://s3.example.com, bucket: backups, credentialsSecret: s3}
  monitoring:
    labels: {release: prometheus}
  networkPolicy:
    clients:
      - podSelector: {matchLabels: {app: shop}}
