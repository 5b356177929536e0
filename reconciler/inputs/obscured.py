"""Finds the documents that may hold a resource, or lead to one, in a form that previews cannot read."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.inputs import placeholders
from reconciler.inputs.parts import APPLICATION, FLUX_KUSTOMIZATION, Part, Scope, group_kind
from reconciler.manifests.objects import dig
from reconciler.manifests.problems import Problem
from reconciler.manifests.yaml.documents import Document

_HELM_RELEASE = ("helm.toolkit.fluxcd.io", "HelmRelease")
# A field of the spec that gives a deployer away when half of its name is wrong.
_SIGNS = {FLUX_KUSTOMIZATION: "sourceRef", APPLICATION: "destination"}


def with_obscured_reported(part: Part, scope: Scope) -> Part:
    if not (problems := [problem for item in part.documents for problem in _problems_of(item, scope)]):
        return part
    return replace(
        part,
        documents=[item for item in part.documents if not _has_encrypted_kind(item)],
        problems=[*part.problems, *problems],
        is_read=False,
    )


def _has_encrypted_kind(document: Document) -> bool:
    """By default SOPS encrypts every value, which leaves no way to tell what an object is."""
    return placeholders.is_ciphertext(dig(document.value, "kind"))


def _problems_of(document: Document, scope: Scope) -> Iterator[Problem]:
    if _has_encrypted_kind(document):
        message = f"is encrypted, so the object is not read: {placeholders.DECRYPT}"
        yield document.problem(message, "kind", is_warning=True)
        return
    (group, kind), spec = group_kind(document.value), dig(document.value, "spec")
    for (right_group, right_kind), sign in _SIGNS.items():
        if dig(spec, sign) and (group == right_group) != (kind == right_kind):
            message = f"is not followed: check the spelling, if {right_kind} of {right_group} is meant"
            yield document.problem(message, "kind" if group == right_group else "apiVersion", is_warning=True)
    if (group, kind) in (_HELM_RELEASE, APPLICATION):
        sources = dig(spec, "sources") if isinstance(dig(spec, "sources"), list) else [dig(spec, "source")]
        values = [dig(spec, "values"), *(dig(source, "helm") for source in sources)]
        if scope.mentions_resources(str(values)):
            name = f"{kind} {dig(document.value, 'metadata', 'name')}"
            message = f"{name} names a resource in its Helm values: preview that chart with --build"
            yield document.problem(message, is_warning=True)
