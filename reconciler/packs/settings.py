"""Per-cluster settings, from `--values`, which templates see as `cluster`."""

from pathlib import Path
from typing import Any

from reconciler.manifests.objects import Json, Schema
from reconciler.manifests.problems import raise_errors
from reconciler.manifests.schemas.validation import PRESERVE_UNKNOWN, validate, with_defaults
from reconciler.manifests.yaml.documents import parse_settings, read_file
from reconciler.packs.templating.sandbox import with_declared_fields

Settings = dict[str, Any]

# Packs may use further keys of their own.
_SCHEMA: Schema = {
    "type": "object",
    PRESERVE_UNKNOWN: True,
    "properties": {
        "domain": {"type": "string", "default": "cluster.local"},
        "imageMirror": {
            "type": "string",
            "pattern": r"^[^\s]*[^\s/]$",
            "example": "mirror.example.com/cache",
        },
        "images": {"type": "object", "additionalProperties": {"type": "string"}, "default": {}},
        # True where admission gives each pod its user and groups, and refuses a pod that names others.
        "assignsUsers": {"type": "boolean", "default": False},
    },
}


def load_settings(*files: Path) -> Settings:
    """Later files win. Each is checked by itself, so that an error names the file that holds it."""
    merged: Settings = {}
    for file in files:
        document = parse_settings(read_file(file, str(file)), str(file))
        raise_errors(map(document.locate, validate(with_defaults(document.value, _SCHEMA), _SCHEMA)))
        merged = _merge(merged, document.value)
    settings: Settings = with_declared_fields(with_defaults(merged, _SCHEMA), _SCHEMA)
    return settings


def _merge(earlier: Json, later: Json) -> Json:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _merge(earlier.get(key), value) for key, value in later.items()}
