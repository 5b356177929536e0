# `cluster` serves all namespaces, and `namespace` only the release's.
scope: cluster

# The reconciler creates and updates the packs' CRDs. Helm does not own them, so it never deletes one.
# Turn this off to install with Roles only; an administrator then applies the output of `reconciler crd`.
installCRDs: true

# Each has a `source`, as `--packs` takes it, or the name of a `configMap` that holds a pack's files.
# A pack that is not bundled needs its rules under `rbac`.
packs:
  - source: bundled:etcd
  - source: bundled:webapp
  # - source: oci://registry.example.com/packs/site:1.4.0
  # - configMap: greeting-pack
  #   items: [{key: pack.yaml, path: pack.yaml}, {key: run.sh, path: files/run.sh}]  # for subfolders

# A Secret of the type kubernetes.io/dockerconfigjson, for oci:// packs.
registrySecretName: ""

# What templates see as `cluster`, such as `domain`, `imageMirror` and `images`.
# On OpenShift, set `assignsUsers: true`.
settings: {}

# Takes resources, and further packs, from a repository.
git:
  url: ""
  ref: HEAD
  path: .
  # A Secret with `password`, or with `identity` and `known_hosts`. It also serves the git+ packs on
  # the server of `url`. Without `url`, it serves all git+ packs, which must then be on one server.
  secretName: ""
  # Deletes the resources that have left the repository.
  prune: false

# Refuses at `kubectl apply` what would stall. While no replica answers, everything passes.
webhook:
  enabled: false

# A ServiceMonitor and alert rules, for Prometheus Operator.
monitoring:
  enabled: false
  # Those by which your Prometheus selects them.
  labels: {}

rbac:
  create: true
  # `reconciler rbac --packs PACK --with install-crds` prints the rules that a pack needs.
  # These hold where the reconciler serves: in all namespaces, or in its own.
  extraRules: []
  # These hold in the whole cluster whatever the scope, as a rule for a CRD must.
  extraClusterRules: []

serviceAccount:
  annotations: {}

image:
  repository: template-reconciler
  # By default, the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# How many resources take a changed pack at a time.
maxUpdating: 1
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# By default, the replicas prefer different nodes.
topologySpreadConstraints: []

# Further flags of `reconciler run`, such as --selector=team=shop.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
