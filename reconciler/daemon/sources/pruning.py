"""Decides whether a resource that no source holds may be deleted. It takes evidence that it was removed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.daemon.sources.content import SourceContent
from reconciler.inputs.resources import InputResource
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Manifest, ObjectId, annotation, dig


@dataclass
class SourceState:
    content: SourceContent
    resources: list[InputResource]
    # It was read, and applied, without an error.
    is_whole: bool
    # Its resources, and while it has errors also those that it had before.
    held: set[ObjectId] = field(default_factory=set)


def reason_to_keep(live: Manifest, sources: Mapping[str, SourceState]) -> str | None:
    stamp, name = annotation(live, names.SOURCE), live["metadata"]["name"]
    if stamp and stamp not in sources:
        return f"it came from {stamp}, which is no longer a source, so delete it with kubectl"
    # Without a stamp it may have come from any of them.
    for source in [sources[stamp]] if stamp else sources.values():
        subject = "the source" if len(sources) == 1 else f"the source {source.content.name}"
        if not source.is_whole or source.content.manifests is None:
            return f"{subject} has errors"
        if file := source.content.manifests.unknown_names.get(name):
            return f"{file} has that name with a kind that no pack defines, which may be a typo"
    if not any(source.resources for source in ([sources[stamp]] if stamp else sources.values())):
        return "the source holds no resource at all, so delete it with kubectl"
    if marks.is_set(live, names.PAUSED):
        return "it is paused"
    return next(filter(None, (_may_hold(source, live) for source in sources.values())), None)


def _may_hold(source: SourceState, live: Manifest) -> str | None:
    """A resource may have moved to a source that cannot apply it yet."""
    if source.is_whole or source.content.manifests is None:
        return None
    id_ = ObjectId.of(live)
    if id_ in source.held:
        return f"the source {source.content.name} held it before it had errors"
    valid = {id(item.document) for item in source.resources}
    for document in source.content.manifests.documents:
        if id(document) not in valid and dig(document.value, "metadata", "name") == id_.name:
            return f"{document.file} has that name, but is not valid"
    return None
