"""What a Flux Kustomization or an Argo CD Application has its controller build."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reconciler.inputs.parts import Part, group_kind
from reconciler.manifests.objects import GroupKind, Json, Manifest, dig
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import Document

_NOUNS = {str: "a string", list: "a list", dict: "a map", bool: "true or false"}


@dataclass(frozen=True)
class Target:
    # From the root of the source. None if the source is not git.
    path: str | None
    # Empty if the files do not say.
    url: str = ""
    # The source is the one that `flux bootstrap` makes, which is the repository that holds it.
    is_bootstrap: bool = False
    # Empty for the cluster that the deployer itself is in.
    cluster: str = ""
    # Fields to put into the folder's kustomization.
    edits: Manifest = field(default_factory=dict)
    # Argo CD's choice among the files of a folder that is no kustomization. None for Flux's.
    selects: Callable[[Path, str], bool] | None = None
    # The tool that builds it, if that is one that previews do not run.
    tool: str = ""
    # A tag, commit or other branch that it deploys in place of the files at hand.
    revision: str = ""
    remarks: Sequence[Problem] = ()
    # What the controller does to the documents after the build.
    finish: Callable[[Part], Part] = lambda part: part


class Index:
    """Finds the objects that deployers refer to, such as sources and ConfigMaps."""

    def __init__(self) -> None:
        self._objects: dict[tuple[GroupKind, str], dict[str, Manifest]] = {}
        self._missed: list[tuple[GroupKind, str, str]] = []

    def add(self, documents: Iterable[Document]) -> None:
        for value in (document.value for document in documents):
            kind, namespace = group_kind(value), str(dig(value, "metadata", "namespace", default=""))
            # An ArtifactGenerator is looked up by the artifacts that it makes.
            artifacts = dig(value, "spec", "artifacts") if kind[1] == "ArtifactGenerator" else None
            for named in artifacts if isinstance(artifacts, list) else [dig(value, "metadata")]:
                self._objects.setdefault((kind, str(dig(named, "name"))), {})[namespace] = value

    def find(self, kind: GroupKind, namespace: str, name: str) -> Manifest | None:
        if (value := self._find(kind, namespace, name)) is None:
            self._missed.append((kind, namespace, name))
        return value

    def has_learned(self) -> bool:
        """Whether an object has been added since it was looked for in vain. It forgets those searches."""
        missed, self._missed = self._missed, []
        return any(self._find(*search) for search in missed)

    def _find(self, kind: GroupKind, namespace: str, name: str) -> Manifest | None:
        """A namespace that is left out matches any, as it is given when the file is applied."""
        candidates = self._objects.get((kind, name), {})
        other = candidates.get("") if namespace else next(iter(candidates.values()), None)
        return candidates.get(namespace, other)


def typed(document: Document, type_: type, *path: str | int) -> Json:
    """A field's value, or the type's empty one. Raises InputError if it has another type."""
    value = document.value
    for step in path:
        value = value[step] if isinstance(step, int) else dig(value, step)
    if value is not None and not isinstance(value, type_):
        raise InputError(document.problem(f"must be {_NOUNS[type_]}", *path))
    return type_() if value is None else value


def with_metadata(part: Part, change: Callable[[Manifest], Manifest]) -> Part:
    """`change` takes an object's metadata, and gives the fields to replace."""
    return replace(
        part,
        documents=[
            document._replace(value=document.value | {"metadata": metadata | change(metadata)})
            if isinstance(metadata := dig(document.value, "metadata"), dict)
            else document
            for document in part.documents
        ],
    )
