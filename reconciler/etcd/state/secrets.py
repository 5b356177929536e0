"""Reads Secrets: the user's, and those that the driver makes."""

import json
from contextlib import suppress

from reconciler.driver import ApiError, Cluster
from reconciler.manifests.kinds import SECRET
from reconciler.manifests.objects import Manifest
from reconciler.manifests.secrets import text_in


def texts_in(secret: Manifest | None, key: str) -> tuple[str, ...] | None:
    """The JSON list of strings under a key. Empty without the key, and None if it holds anything else."""
    try:
        texts = json.loads(text_in(secret, key) or "[]")
    except (ValueError, RecursionError):
        return None
    return tuple(texts) if isinstance(texts, list) and all(isinstance(text, str) for text in texts) else None


def own_secrets(cluster: Cluster) -> list[Manifest]:
    # A cluster with neither TLS nor authentication must run without the right to list Secrets.
    with suppress(ApiError):
        return cluster.related(SECRET)
    return []


def own_secret(cluster: Cluster, name: str) -> Manifest | None:
    return next((item for item in own_secrets(cluster) if item["metadata"]["name"] == name), None)


async def find_secret(cluster: Cluster, name: str) -> Manifest | None:
    """Looks among the resource's own Secrets first, because only that view includes our latest write."""
    return own_secret(cluster, name) or await cluster.read(SECRET, name)
