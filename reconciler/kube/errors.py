"""Turns the API server's failures into ApiError, with no Secret's value in it."""

import re

import orjson

from reconciler.manifests.api_error import ApiError, Cause
from reconciler.manifests.objects import Json, dig

_MAX_RETRY_AFTER = 300
# The only parts of a message about a Secret that are known to hold no value.
_SAFE_PHRASES = re.compile(
    r'User "[^"]*" cannot \w+ resource "secrets" in API group ""( in the namespace "[^"]*")?'
    r'|failed to create typed patch object|admission webhook "[^"]*" denied the request'
    r"|(?<= )\.(data|stringData)\.[\w.-]+(?=: expected)|field is immutable|exceeded "
    r"quota|cannot set (blockOwnerDeletion|an ownerRef)"
    r"|failed to convert new object|illegal base64 data|the object has "
    r"been modified|because it is being terminated"
    r'|^namespaces "[a-z0-9-]+" not found$'
)
DENIED = re.compile(r'cannot (\w+) resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?')


class KindNotInstalled(ApiError):
    pass


def from_response(code: int, body: bytes, retry_after: str, *, about_secret: bool) -> ApiError:
    try:
        status = orjson.loads(body)
    except ValueError:
        status = {"message": body[:200].decode(errors="replace").strip()}
    seconds = int(retry_after) if retry_after.isdigit() else 0
    return from_status(code, status, seconds, about_secret=about_secret)


def from_status(code: int, status: Json, retry_after: int = 0, *, about_secret: bool = False) -> ApiError:
    def clean(text: str) -> str:
        return ": ".join(match[0] for match in _SAFE_PHRASES.finditer(text)) if about_secret else text

    causes = tuple(
        Cause(cause.get("field", ""), cause.get("reason", ""), clean(cause.get("message", "")))
        for cause in dig(status, "details", "causes", default=[])
    )
    message = (
        clean(str(dig(status, "message", default="")))
        or f"{code} {dig(status, 'reason', default='')}".strip()
    )
    if about_secret and (fields := [cause.field for cause in causes if cause.field]):
        message += f" ({', '.join(fields)})"
    wait = max(retry_after, dig(status, "details", "retryAfterSeconds", default=0))
    return ApiError(code, message, causes, min(wait, _MAX_RETRY_AFTER))


def rule_to_add(group: str, resource: str, verb: str, namespace: str | None) -> str:
    verbs = "get, list, watch" if verb in ("list", "watch") else verb
    place = f"a Role in {namespace}, or a ClusterRole" if namespace else "a ClusterRole"
    return f'add {{apiGroups: ["{group}"], resources: [{resource}], verbs: [{verbs}]}} to {place}'


def with_remedy(error: ApiError) -> str:
    """The message, and the rule that is missing if RBAC refused the request."""
    if error.code != 403 or not (denied := DENIED.search(str(error))):
        return str(error)
    verb, resource, group, namespace = denied.groups()
    return f"{error}: {rule_to_add(group, resource, verb, namespace)}"
