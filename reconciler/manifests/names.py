"""The names that the reconciler puts on objects. Clusters store them, so they never change."""

import hashlib
import re

FIELD_MANAGER = "template-reconciler"
# The field manager for resources from a folder or a repository. Only these are ever pruned.
SOURCE_MANAGER = "template-reconciler-source"
PREFIX = "template-reconciler.dev/"

# Labels on everything that belongs to a resource.
OWNER_KIND = PREFIX + "owner-kind"
OWNER_NAME = PREFIX + "owner-name"

# Annotations that users put on a resource.
PAUSED = PREFIX + "paused"
ADOPT = PREFIX + "adopt"
REQUEST = PREFIX + "request"
RETRY = PREFIX + "retry"
SKIP_CLEAN_UP = PREFIX + "skip-clean-up"

# On a resource that has clean-up.
FINALIZER = PREFIX + "clean-up"

# The annotation that says which of several --git or --resources a resource was applied from.
SOURCE = PREFIX + "source"

# The annotation that lists who may read an object from another namespace.
READABLE_BY = PREFIX + "readable-by"

# Annotations that templates put on an object.
KEEP = PREFIX + "keep"
RECREATE = PREFIX + "recreate"
RUN_ONCE = PREFIX + "run-once"
ON_DELETE = PREFIX + "on-delete"
WAVE = PREFIX + "wave"
LEAVE = PREFIX + "leave-to-others"

# On a chart's workload whose checksum annotations differ in each render: what those cover.
CONFIG_DIGEST = PREFIX + "config-digest"

# Keeps Argo CD and Flux from deleting an object, also when its application is deleted.
NO_PRUNE = {
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}

DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
DNS_SUBDOMAIN = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


def shorten(name: str, limit: int = 63) -> str:
    """Fits a name into `limit` characters. A hash keeps long names with one beginning apart."""
    if len(name) <= limit:
        return name
    return f"{name[: limit - 11].rstrip('-.')}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def may_be_shortened(text: str) -> bool:
    return re.search("-[0-9a-f]{10}$", text) is not None


def owner_kind_label(group: str, kind: str) -> str:
    return shorten(f"{kind.lower()}.{group}")


def owner_labels(group: str, kind: str, name: str) -> dict[str, str]:
    return {OWNER_KIND: owner_kind_label(group, kind), OWNER_NAME: shorten(name)}


def owner_selector(group: str, kind: str, name: str) -> str:
    return ",".join(f"{key}={value}" for key, value in owner_labels(group, kind, name).items())


def guess_plural(kind: str) -> str:
    word = kind.lower()
    if re.search("[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith(("s", "x", "z", "ch", "sh")) else f"{word}s"
