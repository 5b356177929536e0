"""Makes the files of a pack around a chart."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import orjson

from reconciler.authoring.from_chart.comments import descriptions
from reconciler.authoring.from_chart.owns import catalog_of, needs_cluster_scope, optional_kinds
from reconciler.authoring.from_chart.schema import spec_schema
from reconciler.manifests.kinds import CRD
from reconciler.manifests.names import guess_plural
from reconciler.manifests.objects import Json, Kind, Manifest, Schema
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.schemas.catalog import Catalog, is_builtin
from reconciler.manifests.schemas.validation import validate, with_defaults
from reconciler.manifests.yaml import tree
from reconciler.manifests.yaml.documents import decode
from reconciler.manifests.yaml.output import dump, quote
from reconciler.manifests.yaml.values import construct
from reconciler.packs.charts.chart import Chart, is_in_crds_folder, load_charts
from reconciler.packs.charts.files import METADATA, read_chart
from reconciler.packs.charts.helm import HelmFailed
from reconciler.packs.charts.output import Release, run_helm
from reconciler.packs.definition import ChartRule
from reconciler.packs.definition_checks import pack_format
from reconciler.packs.loader import DEFINITION

EXAMPLE = "hello"
_NAMESPACE = "default"
_VALUES_TEMPLATE = "_values.yaml.j2"
_SECRET_FIELD, _NAMESPACE_FIELD = "valuesSecretName", "releaseNamespace"
# Helm allows no more in a release's name, and charts name Services after it.
_NAME = {"maxLength": 53, "pattern": "^[a-z]([-a-z0-9]*[a-z0-9])?$"}
_NEEDS_VALUES = "nothing was written: if the chart needs values, give them with --example-values FILE"
_NOT_ABOUT_VALUES = re.compile("helm dependency build|library charts")
_OWN_FIELDS = {
    _SECRET_FIELD: {
        "description": "A Secret whose key values.yaml holds further values, which win over those here.",
        "type": "string",
    },
    _NAMESPACE_FIELD: {
        "description": "The namespace of the chart's objects. It must exist.",
        "type": "string",
        "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "cannot be changed"}],
    },
}


def pack_files(
    source: Path, kind: str, group: str, example_values: Manifest, kube_version: str | None
) -> dict[str, bytes]:
    """By their names in the pack. Raises InputError, also if the chart does not render with those values."""
    source = source.parent if source.name == METADATA else source
    # A name such as "." says nothing about where the chart begins.
    source = source.resolve() if source.name in ("", "..") or source.is_symlink() else source
    files = read_chart(source.parent, source.name)
    rule_format = pack_format()["properties"]["charts"]["items"]
    capabilities = _if_valid("kubeVersion", kube_version, rule_format)
    if kube_version and not capabilities:
        raise InputError(Problem("--kube-version must be a version such as 1.35.0"))
    rule = with_defaults({"path": source.name, **capabilities}, rule_format)
    (chart,) = load_charts([ChartRule.of(rule)], files, str(source.parent))
    manifests = _rendered(chart, example_values)
    is_namespaced = not needs_cluster_scope(manifests, _NAMESPACE)
    metadata = _map_in(chart, METADATA)[0]
    name = "-".join(re.findall("[A-Za-z0-9]+", str(metadata.get("name")))) or "app"
    path = f"charts/{name}" + ".tgz" * (source.name in files)

    own_fields = [_SECRET_FIELD] + [_NAMESPACE_FIELD] * (not is_namespaced)
    in_namespace = {} if is_namespaced else {"namespaceFrom": f"spec.{_NAMESPACE_FIELD}"}
    resource = {"group": group, "version": "v1alpha1", "kind": kind, "plural": guess_plural(kind)}
    resource |= {} if is_namespaced else {"scope": "Cluster"}
    head = {
        "apiVersion": "template-reconciler.dev/v1alpha1",
        "kind": "Pack",
        **_if_valid("version", str(metadata.get("version")), pack_format()),
        "resource": resource
        | _if_valid("description", metadata.get("description"), pack_format()["properties"]["resource"])
        | {"name": _NAME},
        "charts": [{"path": path, "values": _VALUES_TEMPLATE, **capabilities, **in_namespace}],
        "reads": {
            "values": {"apiVersion": "v1", "kind": "Secret", "nameFrom": f"spec.{_SECRET_FIELD}"}
            | in_namespace
        },
    }
    owns = _owns(chart, manifests, is_namespaced=is_namespaced)
    example = {
        "apiVersion": f"{group}/v1alpha1",
        "kind": kind,
        "metadata": {"name": EXAMPLE},
        "spec": ({} if is_namespaced else {_NAMESPACE_FIELD: _NAMESPACE}) | example_values,
    }
    texts = {
        DEFINITION: dump(head) + owns + dump({"schema": _schema(chart, own_fields)}),
        _VALUES_TEMPLATE: _values_template(own_fields),
        f"examples/{EXAMPLE}.yaml": dump(example),
    }
    moved = {path + name.removeprefix(source.name): data for name, data in files.items()}
    return moved | {name: text.encode() for name, text in texts.items()}


def _rendered(chart: Chart, values: Manifest) -> list[Manifest]:
    try:
        objects = run_helm(chart, Release(EXAMPLE, _NAMESPACE, values, has_crds=True))
    except HelmFailed as error:
        is_about_values = not (error.may_pass or _NOT_ABOUT_VALUES.search(str(error)))
        remedy = _NEEDS_VALUES if is_about_values else "nothing was written"
        if "requires kubeVersion" in str(error):
            remedy = "nothing was written: give your cluster's version with --kube-version"
        raise InputError(Problem(" ".join(str(error).split()), file=chart.label), Problem(remedy)) from None
    return [item.manifest for item in objects]


def _map_in(chart: Chart, name: str) -> tuple[Manifest, tree.Node, str]:
    """Read as helm does, which has accepted the file: of a key that is set twice, the last one counts."""
    text = decode(chart.files.get(name, b""), f"{chart.label}/{name}")
    for node in tree.parse(text):
        if isinstance(node, Problem):
            raise InputError(Problem(node.message, file=f"{chart.label}/{name}", line=node.line))
        if isinstance(value := construct(node, []), dict):
            return value, node, text
    return {}, tree.Mapping(1, []), text


def _if_valid(key: str, value: Json, schema: Schema) -> Manifest:
    return {} if not value or any(validate(value, schema["properties"][key])) else {key: value}


def _schema(chart: Chart, own_fields: Sequence[str]) -> Schema:
    values, node, text = _map_in(chart, "values.yaml")
    schema = spec_schema(values, _json_schema(chart.files), descriptions(text, node))
    own = {name: _OWN_FIELDS[name] for name in own_fields}
    fields = {
        name: field for name, field in schema.get("properties", {}).items() if name not in (*own, "patches")
    }
    required = {"required": [_NAMESPACE_FIELD]} if _NAMESPACE_FIELD in own else {}
    return (
        {key: schema[key] for key in schema if key != "properties"} | required | {"properties": own | fields}
    )


def _json_schema(files: Mapping[str, bytes]) -> Json:
    try:
        return orjson.loads(files.get("values.schema.json", b"{}"))
    except ValueError:
        return {}  # values.yaml serves instead, and lint names the file


def _owns(chart: Chart, manifests: Sequence[Manifest], *, is_namespaced: bool) -> str:
    catalog = catalog_of(manifests)
    rendered = sorted({Kind.of(manifest) for manifest in manifests})
    lines = ["owns:"]
    for kind in rendered:
        if kind == CRD and any(map(is_in_crds_folder, chart.files)):
            lines += [
                "  # Only one resource can own those in crds/. For several, remove this and install them."
            ]
        lines += [_entry(kind, catalog)]
    if optional := optional_kinds(chart, rendered, is_namespaced=is_namespaced):
        lines += [
            "  # Other values turn these on. The reconciler needs no permission for one that you remove."
        ]
        lines += [_entry(kind, catalog) for kind in optional]
    if not (rendered or optional):
        raise InputError(Problem("renders no objects", file=chart.label), Problem(_NEEDS_VALUES))
    return "\n".join(lines) + "\n"


def _entry(kind: Kind, catalog: Catalog) -> str:
    plural = None if is_builtin(kind) else catalog.plural(kind)
    fields = {"apiVersion": kind.api_version, "kind": kind.name} | ({"plural": plural} if plural else {})
    return "  - {" + ", ".join(f"{key}: {_in_flow(text)}" for key, text in fields.items()) + "}"


def _in_flow(text: str) -> str:
    return dump(text).strip() if re.fullmatch(r"[\w./-]+", text) else quote(text)


def _values_template(own_fields: Sequence[str]) -> str:
    names = ", ".join(f'"{name}"' for name in (*own_fields, "patches"))
    return (
        "{# The chart's values: the spec, and over it those in the Secret that the spec names. #}\n"
        '{% set secret = reads["values"] %}\n'
        '{% set hidden = secret.data["values.yaml"] | b64decode | fromyaml if secret else {} %}\n'
        "{# Going on with the chart's defaults could change passwords and delete volumes. #}\n"
        "{% if hidden is not mapping %}\n"
        '{{ fail("the key values.yaml of Secret/" ~ spec.valuesSecretName ~ " must hold a map, or {}") }}\n'
        "{% endif %}\n"
        f"{{{{ spec | omit({names}) | merge(hidden) }}}}\n"
    )
