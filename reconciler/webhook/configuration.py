"""The entry of the ValidatingWebhookConfiguration that tells the API server what to ask about. Pure."""

from collections.abc import Sequence

from reconciler.manifests import names
from reconciler.manifests.objects import Manifest
from reconciler.migration.managed_fields import MIGRATION_MANAGER
from reconciler.packs.install.webhook import WebhookService
from reconciler.packs.pack import Pack

PATH = "/validate"
TIMEOUT_SECONDS = 3
# The loop reports its own mistakes in status, and better. `migrate` changes no spec's meaning.
OWN_MANAGERS = (names.FIELD_MANAGER, names.SOURCE_MANAGER, MIGRATION_MANAGER)
# With these the API server does not even call, so such writes are not delayed while no replica answers.
_CONDITIONS = {
    "spec-changes": "oldObject == null || !has(object.spec) || !has(oldObject.spec) "
    "|| object.spec != oldObject.spec",
    "not-being-deleted": "!has(object.metadata.deletionTimestamp)",
    "not-the-reconciler": "!has(request.options.fieldManager) "
    f"|| !(request.options.fieldManager in {list(OWN_MANAGERS)})",
}


def webhook(service: WebhookService, packs: Sequence[Pack], namespaces: Sequence[str]) -> Manifest:
    """Without its caBundle. It states the server's defaults too, so that it equals what is stored."""
    served = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": sorted(set(namespaces))}
    return {
        "name": f"validate.{names.PREFIX.rstrip('/')}",
        "clientConfig": {
            "service": {"namespace": service.namespace, "name": service.name, "path": PATH, "port": 443}
        },
        "rules": [_rule(pack) for pack in sorted(packs, key=lambda pack: pack.kind)],
        # A request to any other served version arrives as one to the rule's.
        "matchPolicy": "Equivalent",
        "matchConditions": [{"name": name, "expression": text} for name, text in _CONDITIONS.items()],
        "namespaceSelector": {"matchExpressions": [served]} if namespaces else {},
        "objectSelector": {},
        "failurePolicy": "Ignore",
        "timeoutSeconds": TIMEOUT_SECONDS,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }


def _rule(pack: Pack) -> Manifest:
    return {
        "apiGroups": [pack.kind.group],
        "apiVersions": [pack.definition.resource.version],
        "resources": [pack.plural, *[f"{pack.plural}/scale"] * bool(pack.definition.scale)],
        "operations": ["CREATE", "UPDATE"],
        "scope": pack.definition.resource.scope,
    }
