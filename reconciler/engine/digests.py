"""Short digests of a render's objects and inputs, which status keeps for comparing one pass with the next."""

from reconciler.engine.evaluate import Evaluation
from reconciler.manifests.objects import Json, Manifest, ObjectId, dig, digest
from reconciler.manifests.secrets import LAST_APPLIED, is_secret

SPEC, PACK, METADATA, SETTINGS = "spec", "pack", "metadata", "values"
_LENGTH = 10


def of_objects(evaluation: Evaluation) -> dict[ObjectId, str]:
    # Salted with the Secrets' UIDs, so that those who may only read status cannot test guesses at a value.
    secrets = (live for live in evaluation.observed.readings.values() if live and is_secret(live))
    salt = [dig(secret, "metadata", "uid") for secret in secrets]
    return {
        item.id: _short([salt, item.digest]) if salt else item.digest[:_LENGTH] for item in evaluation.objects
    }


def of_inputs(evaluation: Evaluation) -> dict[str, str]:
    """An object that is read goes by its kind and name."""
    observed, resource = evaluation.observed, evaluation.resource.manifest
    return {
        SPEC: str(resource["metadata"]["generation"]),
        PACK: evaluation.pack.digest,
        METADATA: _short(_labels_and_annotations(resource)),
        SETTINGS: _short(observed.settings),
        **{
            str(read): _of_read_object(live) if live else "missing"
            for read, live in observed.readings.items()
        },
    }


def _of_read_object(live: Manifest) -> str:
    content = {key: value for key, value in live.items() if key != "metadata"}
    return _short([live["metadata"]["uid"], _labels_and_annotations(live), content])


def _labels_and_annotations(manifest: Manifest) -> Json:
    labels, annotations = (dig(manifest, "metadata", key, default={}) for key in ("labels", "annotations"))
    return [labels, {key: value for key, value in annotations.items() if key != LAST_APPLIED}]


def _short(value: Json) -> str:
    return digest(value)[:_LENGTH]
