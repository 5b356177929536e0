"""Finds the kinds that a chart renders: those of one render, and those that other values would turn on."""

import re
from collections.abc import Iterator, Sequence

from reconciler.manifests.kinds import CRD
from reconciler.manifests.objects import Kind, Manifest
from reconciler.manifests.schemas.catalog import Catalog, builtin
from reconciler.packs.charts.chart import Chart

# Written out, or as the default in an action such as {{ .kind | default "HTTPRoute" }}.
_FIELD = r"""(?m)^%s: *(?:["']?|\{\{.*\bdefault +")(%s)(?:["']? *(?:#.*)?$|".*\}\})"""
_KIND = re.compile(_FIELD % ("kind", "[A-Z][A-Za-z0-9]*"))
_API_VERSION = re.compile(_FIELD % ("apiVersion", "[a-z0-9.-]+/v[a-z0-9]+"))
_IS_TEST = re.compile(r"""helm\.sh/hook["']?: *["']?test""")


def catalog_of(manifests: Sequence[Manifest]) -> Catalog:
    catalog = Catalog()
    for manifest in manifests:
        if Kind.of(manifest) == CRD:
            catalog.add_crd(manifest)
    return catalog


def needs_cluster_scope(manifests: Sequence[Manifest], namespace: str) -> bool:
    """Whether one of the objects is outside the release's namespace."""
    catalog = catalog_of(manifests)
    return any(
        catalog.is_namespaced(Kind.of(manifest)) is False
        or (manifest["metadata"].get("namespace") or namespace) != namespace
        for manifest in manifests
    )


def optional_kinds(chart: Chart, rendered: Sequence[Kind], *, is_namespaced: bool) -> list[Kind]:
    """Those that the templates name, other than `rendered`, and that a resource of this scope can own."""
    # A pack owns a kind in one version.
    found = {kind.group_kind: kind for kind in _named_in(chart)}
    return sorted(
        kind
        for group_kind, kind in found.items()
        if group_kind not in {item.group_kind for item in rendered}
        and not (is_namespaced and Catalog().is_namespaced(kind) is False)
    )


def _named_in(chart: Chart) -> Iterator[Kind]:
    # Charts choose a built-in kind's version by that of the cluster, so the current one is taken.
    current = [Kind(*key.rsplit("/", 1)) for key in builtin()["kinds"] if not re.search("alpha|beta", key)]
    for _, data in sorted(chart.templates.items()):
        for document in re.split(r"(?m)^---", data.decode(errors="replace").replace("\r\n", "\n")):
            if _IS_TEST.search(document):
                continue
            for name in _KIND.findall(document):
                written = [Kind(version, name) for version in _API_VERSION.findall(document)]
                custom = [kind for kind in written if _is_custom(kind)]
                known = sorted((kind for kind in current if kind.name == name), key=_version, reverse=True)
                yield from (custom or known)[:1]


def _is_custom(kind: Kind) -> bool:
    """A kind in one of Kubernetes' own groups that is not built in has been removed."""
    own_groups = {key.partition("/")[0] for key in builtin()["kinds"]}
    return "." in kind.group and kind.group not in own_groups


def _version(kind: Kind) -> int:
    return int(kind.api_version.rpartition("v")[2])
