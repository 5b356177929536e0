"""Says why the API server refused a request, and what to do about it."""

from dataclasses import replace

from reconciler.engine.findings import Finding, Reason
from reconciler.kube.errors import KindNotInstalled, rule_to_add, with_remedy
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.paths import FieldPath, format_path, parse_path
from reconciler.manifests.problems import Problem
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.packs.pack import Pack
from reconciler.packs.render.rendered import Rendered

STALE_READ = Reason.STALE_READ.finding("it changed or was being deleted during the pass")


def request_failed(what: str, error: ApiError) -> Finding:
    reason = Reason.FORBIDDEN if error.code == 403 else Reason.REQUEST_FAILED
    message = f"{what}: {with_remedy(error)}"
    return Finding(reason.state, reason, message, error.retry_after or None, error.anew())


def cannot_apply(rendered: Rendered, plural: str, pack: Pack, error: ApiError) -> Finding:
    if isinstance(error, KindNotInstalled):
        return Reason.KIND_NOT_INSTALLED.finding(str(error))
    if error.is_invalid:
        return invalid(rendered, error)
    # The resource is about to go with its namespace.
    if pack.is_namespaced and error.is_namespace_terminating:
        return STALE_READ
    finding = request_failed(f"cannot apply {rendered.id.short}", error)
    if error.code == 403 and (rule := _unnamed_rule(rendered, plural, pack, error)):
        remedy = rule_to_add(*rule, rendered.id.namespace if pack.is_namespaced else None)
        return replace(finding, message=f"{finding.message.removesuffix(': ')}: {remedy}")
    return finding


def invalid(rendered: Rendered, error: ApiError) -> Finding:
    return Reason.INVALID.finding(_why_invalid(rendered, error))


def _why_invalid(rendered: Rendered, error: ApiError) -> str:
    # The shipped schemas may be older than the server, so they only explain what it has refused.
    if not error.causes and (problems := list(Catalog().check(rendered.manifest))):
        located = "; ".join(str(rendered.locate(problem)) for problem in problems)
        return f"{rendered.id.short} was refused: {located}"
    place = rendered.locate(Problem("", _first_field(error)))
    source = place.file + f":{place.line}" * bool(place.line) if place.file else format_path(place.path)
    return f"{rendered.id.short} ({source}) was refused: {error}"


def _first_field(error: ApiError) -> FieldPath:
    try:
        return parse_path(error.causes[0].field)
    except (IndexError, ValueError):
        return ("kind",)


def _unnamed_rule(
    rendered: Rendered, plural: str, pack: Pack, error: ApiError
) -> tuple[str, str, str] | None:
    """The group, resource and verb that RBAC lacks, where the server's own message does not name them."""
    if "cannot set blockOwnerDeletion" in str(error):
        return pack.kind.group, f"{pack.plural}/finalizers", "update"
    if "cannot set an ownerRef" in str(error):
        return rendered.id.group, plural, "delete"
    if str(error).endswith(("is forbidden: ", "403 Forbidden")):
        return rendered.id.group, plural, "create"
    return None
