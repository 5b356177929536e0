"""Says why the API server would not take an object, and what to do about it."""

from dataclasses import replace

from reconciler.driver import State
from reconciler.kube.errors import rule_to_add
from reconciler.loop.findings import Finding, Obstacle, failure
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.paths import FieldPath, format_path, parse_path
from reconciler.manifests.problems import Problem
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.packs.pack import Pack
from reconciler.packs.render.rendered import Rendered


def refusal(rendered: Rendered, error: ApiError) -> Exception:
    """An Obstacle if the server will never accept the object, otherwise the error itself."""
    if not error.is_invalid:
        return error
    # The shipped schemas may be older than the server, so they only explain what it has refused.
    if not error.causes and (problems := list(Catalog().check(rendered.manifest))):
        located = "; ".join(str(rendered.locate(problem)) for problem in problems)
        return Obstacle(State.STALLED, "Invalid", f"{rendered.id.short} was refused: {located}")
    place = rendered.locate(Problem("", _first_field(error)))
    source = f"{place.file}:{place.line}" if place.file else format_path(place.path)
    return Obstacle(State.STALLED, "Invalid", f"{rendered.id.short} ({source}) was refused: {error}")


def _first_field(error: ApiError) -> FieldPath:
    try:
        return parse_path(error.causes[0].field)
    except (IndexError, ValueError):
        return ("kind",)


def failure_to_apply(rendered: Rendered, plural: str, pack: Pack, error: ApiError) -> Finding:
    """Names the rule to add also where the server's own message does not."""
    found = failure(f"cannot apply {rendered.id.short}", error)
    if error.code != 403:
        return found
    if "cannot set blockOwnerDeletion" in str(error):
        rule = pack.kind.group, f"{pack.plural}/finalizers", "update"
    elif "cannot set an ownerRef" in str(error):
        rule = rendered.id.group, plural, "delete"
    elif str(error).endswith(("is forbidden: ", "403 Forbidden")):
        rule = rendered.id.group, plural, "create"
    else:
        return found
    remedy = rule_to_add(*rule, rendered.id.namespace if pack.is_namespaced else None)
    return replace(found, message=f"{found.message.removesuffix(': ')}: {remedy}")
