"""Short digests of a render's inputs, which status keeps for comparing one pass with the next."""

from collections.abc import Sequence

from reconciler.engine.evaluate import DIGEST_LENGTH, Evaluation
from reconciler.manifests.names import REQUEST, RETRY
from reconciler.manifests.objects import Json, Manifest, dig, digest
from reconciler.manifests.secrets import LAST_APPLIED
from reconciler.packs.windows import Window

SPEC, PACK, METADATA, SETTINGS = "spec", "pack", "metadata", "values"
# Annotations that templates do not see.
_UNSEEN = (LAST_APPLIED, REQUEST, RETRY)


def of_inputs(evaluation: Evaluation) -> dict[str, str]:
    """An object goes by its kind and name."""
    observed, resource = evaluation.observed, evaluation.resource.manifest
    return {
        SPEC: str(resource["metadata"]["generation"]),
        PACK: evaluation.pack.digest,
        METADATA: _short(_labels_and_annotations(resource)),
        SETTINGS: _short(observed.settings),
        **{str(read): _of_read(found) for read, found in observed.readings.items()},
        **{source: _short(values) for source, values in evaluation.rendering.used_values.items()},
        **{window_key(item): "open" if item.is_open else "closed" for item in evaluation.inputs.windows},
    }


def window_key(window: Window) -> str:
    return f"the window {window.name}"


def _of_read(found: Sequence[Manifest]) -> str:
    digests = [_of_read_object(live) for live in found]
    return _short(digests) if len(digests) > 1 else next(iter(digests), "missing")


def _of_read_object(live: Manifest) -> str:
    content = {key: value for key, value in live.items() if key != "metadata"}
    return _short([live["metadata"]["uid"], _labels_and_annotations(live), content])


def _labels_and_annotations(manifest: Manifest) -> Json:
    labels, annotations = (dig(manifest, "metadata", key, default={}) for key in ("labels", "annotations"))
    return [labels, {key: value for key, value in annotations.items() if key not in _UNSEEN}]


def _short(value: Json) -> str:
    return digest(value)[:DIGEST_LENGTH]
