"""The built-in kinds that the reconciler itself handles."""

from reconciler.manifests.objects import Kind

CLAIM = Kind("v1", "PersistentVolumeClaim")
CONFIG_MAP = Kind("v1", "ConfigMap")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
DEPLOYMENT = Kind("apps/v1", "Deployment")
EVENT = Kind("v1", "Event")
JOB = Kind("batch/v1", "Job")
LEASE = Kind("coordination.k8s.io/v1", "Lease")
POD = Kind("v1", "Pod")
REPLICA_SET = Kind("apps/v1", "ReplicaSet")
REVISION = Kind("apps/v1", "ControllerRevision")
SECRET = Kind("v1", "Secret")
SERVICE = Kind("v1", "Service")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")
VALIDATING_WEBHOOKS = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")

# The kinds that make pods and find them by `spec.selector`.
WORKLOADS = frozenset(
    [
        ("apps", "DaemonSet"),
        DEPLOYMENT.group_kind,
        REPLICA_SET.group_kind,
        STATEFUL_SET.group_kind,
        JOB.group_kind,
    ]
)
RBAC_GROUP = "rbac.authorization.k8s.io"
