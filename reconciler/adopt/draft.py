"""The resource that takes a release's place, and the Secret with its secret values."""

from collections.abc import Sequence
from dataclasses import dataclass

from reconciler.adopt.release import Release
from reconciler.adopt.values import SECRET_FIELD, SECRET_KEY, Split
from reconciler.inputs.resources import InputResource
from reconciler.manifests import names
from reconciler.manifests.kinds import SECRET
from reconciler.manifests.objects import Manifest, ObjectId, clone
from reconciler.manifests.paths import format_path, select
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.secrets import encode
from reconciler.manifests.yaml.documents import Document, parse_settings
from reconciler.manifests.yaml.output import dump
from reconciler.manifests.yaml.tree import Mapping
from reconciler.packs.charts.files import METADATA
from reconciler.packs.pack import Pack
from reconciler.packs.render.reads import wanted_reads
from reconciler.packs.resources import admit


@dataclass(frozen=True, repr=False)
class Draft:
    # Its neighbour is the Secret.
    item: InputResource
    values: Split

    @property
    def manifest(self) -> Manifest:
        """With no defaults, as it goes to git."""
        return self.item.given

    @property
    def secret(self) -> Manifest | None:
        return next(iter(self.item.neighbours.values()), None)


def charts_of(pack: Pack) -> list[tuple[str, str]]:
    """Their names and versions."""
    described = (parse_settings(chart.files[METADATA], f"{chart.label}/{METADATA}") for chart in pack.charts)
    return [(str(item.value.get("name")), str(item.value.get("version"))) for item in described]


def pack_for(release: Release, packs: Sequence[Pack]) -> Pack:
    name = release.chart[0]
    fitting = [pack for pack in packs if name in dict(charts_of(pack))] or packs
    if len(fitting) != 1:
        remedy = "give one with --packs, such as one that reconciler init --from-chart has written"
        raise InputError(Problem(f"cannot tell which pack is for the chart {name}: {remedy}"))
    return fitting[0]


def release_namespaces(pack: Pack, resource: Manifest) -> set[str]:
    """Those that a cluster-scoped resource names for its charts."""
    paths = filter(None, (chart.rule.namespace_from for chart in pack.charts))
    return {str(value) for path in paths for _, value in select(resource, path) if value}


def draft(release: Release, pack: Pack, values: Split, secret_name: str) -> Draft:
    """Raises InputError if the pack does not take these values."""
    spec = clone(values.spec) | ({SECRET_FIELD: secret_name} if values.secret else {})
    metadata = {"name": release.name} | ({"namespace": release.namespace} if pack.is_namespaced else {})
    manifest = {
        "apiVersion": pack.kind.api_version,
        "kind": pack.kind.name,
        "metadata": metadata,
        "spec": spec,
    }
    for path in filter(None, (chart.rule.namespace_from for chart in pack.charts)):
        parent: Manifest = manifest
        for key in path[:-1]:
            parent = parent.setdefault(str(key), {})
        parent[str(path[-1])] = release.namespace
    if values.secret and not any(
        rule.name_from == ("spec", SECRET_FIELD) for rule in pack.definition.reads.values()
    ):
        listed = ", ".join(map(format_path, values.reasons))
        remedy = f"give the pack spec.{SECRET_FIELD} as init --from-chart does, or pass --plain for each"
        raise InputError(Problem(f"{listed} should go to a Secret, and {pack.origin} reads none: {remedy}"))
    resource, problems = admit(manifest, pack)
    if resource is None:
        remedy = "mend its schema, or move them to the Secret with --secret PATH"
        raise InputError(*problems, Problem(f"{pack.origin} does not take the release's values: {remedy}"))
    secrets = [
        _secret(read.query.namespace, secret_name, read.query.reader, values.secret)
        for read in wanted_reads(pack, resource)
        if pack.definition.reads[read.alias].name_from == ("spec", SECRET_FIELD)
    ]
    document = Document(manifest, "", Mapping(0, []))
    return Draft(
        InputResource(resource, pack, document, {ObjectId.of(item): item for item in secrets}), values
    )


def _secret(namespace: str, name: str, reader: str, values: Manifest) -> Manifest:
    consent = {"annotations": {names.READABLE_BY: reader}} if reader else {}
    return {
        "apiVersion": SECRET.api_version,
        "kind": SECRET.name,
        "metadata": {"name": name, "namespace": namespace, **consent},
        "data": {SECRET_KEY: encode(dump(values))},
    }
