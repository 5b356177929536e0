"""The sizes of claims, which can grow and never shrink, and of a StatefulSet's claim templates."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction

from reconciler.manifests.kinds import CLAIM, STATEFUL_SET
from reconciler.manifests.objects import Json, Kind, Manifest, clone, dig
from reconciler.manifests.quantity import parse_quantity

SIZE = ("spec", "resources", "requests", "storage")


def size_of(claim: Manifest) -> Json:
    return dig(claim, *SIZE)


def is_smaller(size: Json, other: Json) -> bool:
    """False if either is missing or is no quantity."""
    amounts: list[Fraction] = [amount for amount in map(parse_quantity, (size, other)) if amount is not None]
    return len(amounts) == 2 and amounts[0] < amounts[1]


def with_size(claim: Manifest, size: Json) -> Manifest:
    resized: Manifest = clone(claim)
    dig(resized, *SIZE[:-1])["storage"] = size
    return resized


def resize_patch(size: str) -> Manifest:
    return {"spec": {"resources": {"requests": {"storage": size}}}}


def _templates(manifest: Manifest) -> dict[str, Manifest]:
    templates = dig(manifest, "spec", "volumeClaimTemplates") if Kind.of(manifest) == STATEFUL_SET else None
    listed = templates if isinstance(templates, list) else []
    return {str(dig(template, "metadata", "name")): template for template in listed}


def growth(before: Manifest, after: Manifest) -> dict[str, Json]:
    """The claim templates that ask for more than they did, each with its new size."""
    old = _templates(before)
    return {
        name: size_of(template)
        for name, template in _templates(after).items()
        if name in old and is_smaller(size_of(old[name]), size_of(template))
    }


def without_growth(before: Manifest, after: Manifest) -> Manifest:
    """A claim template cannot change. So it keeps its size, and the claims themselves are grown."""
    if not (grown := growth(before, after)):
        return after
    old = _templates(before)
    templates = [
        with_size(template, size_of(old[name])) if name in grown else template
        for name, template in _templates(after).items()
    ]
    return after | {"spec": after["spec"] | {"volumeClaimTemplates": templates}}


def why_it_cannot_shrink(before: Manifest, after: Manifest) -> str | None:
    """The remedy, if a claim or a claim template asks for less than it did."""
    old, new = _templates(before), _templates(after)
    pairs = {f"the claim template {name}": (old[name], new[name]) for name in old if name in new}
    if Kind.of(after) == CLAIM:
        pairs = {".".join(SIZE): (before, after)}
    for what, (was, now) in pairs.items():
        if is_smaller(size_of(now), size_of(was)):
            return f"{what} cannot shrink: set it back to {size_of(was)}"
    return None


def ordinals(stateful_set: Manifest) -> range:
    first, count = dig(stateful_set, "spec", "ordinals", "start"), dig(stateful_set, "spec", "replicas")
    start = first if isinstance(first, int) else 0
    return range(start, start + (count if isinstance(count, int) else 1))


def template_and_ordinal(stateful_set: Manifest, claim_name: str) -> tuple[str, int] | None:
    """None for a claim that the StatefulSet would not mount."""
    pattern = rf"(.+)-{re.escape(stateful_set['metadata']['name'])}-(0|[1-9]\d*)"
    match = re.fullmatch(pattern, claim_name)
    return (match[1], int(match[2])) if match and match[1] in _templates(stateful_set) else None


def expected_claims(stateful_set: Manifest, sizes: Mapping[str, Json]) -> Iterator[tuple[Manifest, Json]]:
    """For a preview without a cluster: each running pod's claim, and the size in `sizes` that it grows to."""
    owner = stateful_set["metadata"]
    for name, size in sizes.items():
        for ordinal in ordinals(stateful_set):
            metadata = {"name": f"{name}-{owner['name']}-{ordinal}", "namespace": owner["namespace"]}
            claim = {"apiVersion": CLAIM.api_version, "kind": CLAIM.name, "metadata": metadata}
            yield claim | {"spec": _templates(stateful_set)[name]["spec"]}, size
