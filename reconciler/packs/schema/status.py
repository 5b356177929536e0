"""The status fields that every resource has."""

from reconciler.manifests.objects import Schema
from reconciler.manifests.schemas.validation import LIST_KEYS, LIST_TYPE, PRESERVE_UNKNOWN


def _string(description: str) -> Schema:
    return {"type": "string", "description": description}


_CONDITION: Schema = {
    "type": "object",
    "required": ["type", "status"],
    "properties": {
        "type": _string("What the condition is about."),
        "status": _string("Whether it holds.") | {"enum": ["True", "False", "Unknown"]},
        "reason": _string("Why, as one word for programs."),
        "message": _string("Why, for people."),
        "lastTransitionTime": _string("When status last changed.") | {"format": "date-time"},
        "observedGeneration": {
            "type": "integer",
            "format": "int64",
            "description": "The metadata.generation that the condition describes.",
        },
    },
}

STATUS_FIELDS: dict[str, Schema] = {
    "observedGeneration": {
        "type": "integer",
        "format": "int64",
        # Without it, kstatus takes a resource that nothing has seen yet for a healthy one.
        "default": -1,
        "description": "The metadata.generation that this status describes; -1 before the first pass.",
    },
    "conditions": {
        "type": "array",
        LIST_TYPE: "map",
        LIST_KEYS: ["type"],
        "items": _CONDITION,
        "description": "Ready: all that the resource owns is applied and ready. "
        "Reconciling: work is under way. Stalled: a person must change something.",
    },
    "packDigest": _string("The revision of the pack that last rendered the resource."),
    "commit": _string("The commit that the resource was last applied from, with --git."),
    "rollout": {
        "type": "object",
        "description": "Present from when the resource takes a new revision of its pack until it is Ready.",
        "properties": {
            "from": _string("The revision on which it was last Ready."),
            "to": _string("The revision that it has taken."),
            "since": _string("When it took that.") | {"format": "date-time"},
        },
    },
    "ownedKinds": {
        "type": "array",
        "items": {"type": "string"},
        "description": "The kinds of the objects that the resource owns, "
        "so that they are still pruned once the pack no longer names them.",
    },
    "finishedJobs": {
        "type": "array",
        "items": {"type": "string"},
        "description": "The run-once Jobs that have succeeded, and so are not run again.",
    },
    "lastGoodRender": {
        "type": "object",
        PRESERVE_UNKNOWN: True,
        "x-kubernetes-map-type": "atomic",
        "description": "The last spec that rendered, with digests of its inputs and objects. "
        "It tells a repair from a change, and keeps the objects healed while a newer spec does not render.",
    },
    "lastReadySpec": {
        "type": "object",
        PRESERVE_UNKNOWN: True,
        "x-kubernetes-map-type": "atomic",
        "description": "The last spec that was Ready, for packs whose templates use it.",
    },
}

# Only for packs that have a version, as older packs may use this name for a field of their own.
PACK_VERSION = "packVersion"
VERSION_FIELDS = {PACK_VERSION: _string("The version of the pack that last rendered the resource.")}

# Only for packs that have steps or requests, as older packs may use these names for fields of their own.
STEPS, REQUESTS = "steps", "requests"
PROGRESS_FIELDS: dict[str, Schema] = {
    STEPS: {
        "type": "object",
        PRESERVE_UNKNOWN: True,
        "x-kubernetes-map-type": "atomic",
        "description": "current: the step under way. failure: the step that has stopped the sequence. "
        "done: the steps of this sequence so far. recorded: what steps have recorded.",
    },
    REQUESTS: {
        "type": "array",
        "description": "The last requests, the newest last.",
        "items": {
            "type": "object",
            PRESERVE_UNKNOWN: True,
            "properties": {
                "id": _string("A request with this ID is not run again."),
                "name": _string("What was asked for."),
                "state": _string("Running, Succeeded, Failed or Refused."),
                "message": _string("What it is doing, or how it ended."),
            },
        },
    },
}
