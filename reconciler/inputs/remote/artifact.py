"""A pack as an OCI artifact: a manifest, a small config, and its archive as the only layer.

oras checks no digest, so all that is used is checked here.
"""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from reconciler.inputs.remote.addresses import DIGEST, OciAddress
from reconciler.inputs.remote.archive import MAX_ARCHIVE_BYTES, TOO_LARGE, Snapshot
from reconciler.inputs.remote.registry import Refused, Registry, connect
from reconciler.manifests.objects import without_nulls
from reconciler.packs.pack import Pack

_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
# Registries take the config's media type for the artifact's, also those older than OCI 1.1.
_CONFIG = "application/vnd.template-reconciler.pack.config.v1+json"
_LAYER = "application/vnd.template-reconciler.pack.layer.v1.tar"
# A registry answers 404 for what is not accepted, so the others are accepted in order to name the mistake.
_ACCEPT = {
    "Accept": f"{_MANIFEST}, application/vnd.oci.image.index.v1+json, "
    "application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json"
}


class Artifact(NamedTuple):
    manifest: bytes
    blobs: tuple[bytes, ...]

    @property
    def digest(self) -> str:
        return digest_of(self.manifest)


def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def _json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _descriptor(data: bytes) -> dict[str, Any]:
    return {"digest": digest_of(data), "size": len(data)}


def artifact_of(pack: Pack, archive: bytes) -> Artifact:
    """It has no time in it, nor the reconciler's version, so the same files give the same digest."""
    version = pack.definition.version
    config = _json(without_nulls({"group": pack.kind.group, "kind": pack.kind.name, "version": version}))
    title = {"org.opencontainers.image.title": "pack.tar"}
    manifest = {
        "schemaVersion": 2,
        "mediaType": _MANIFEST,
        "config": _descriptor(config) | {"mediaType": _CONFIG},
        "layers": [_descriptor(archive) | {"mediaType": _LAYER, "annotations": title}],
    } | ({"annotations": {"org.opencontainers.image.version": version}} if version else {})
    return Artifact(_json(manifest), (config, archive))


def push(artifact: Artifact, address: OciAddress, *, may_replace: bool) -> None:
    tag = str(address.tag)
    with connect(address) as registry, TemporaryDirectory() as scratch:
        earlier = None if may_replace else _manifest(registry, tag)
        if earlier is not None and earlier != artifact.manifest:
            raise Refused(
                f"already holds other files, as {digest_of(earlier)}: "
                "raise the version in pack.yaml, or replace them with --force"
            )
        for blob in artifact.blobs:
            (file := Path(scratch, "blob")).write_bytes(blob)
            registry.upload_blob(str(file), registry.repository, _descriptor(blob))
        # The tag moves last, so a push that is cut short changes nothing for those who pull.
        registry.manifest("PUT", tag, data=artifact.manifest, headers={"Content-Type": _MANIFEST})
        if _manifest(registry, artifact.digest) is None:
            raise Refused("the registry took the pack, but does not serve it under its digest")


def pull(address: OciAddress, cached: Callable[[str], Snapshot | None]) -> Snapshot:
    """`cached` gives what is known under a manifest's digest."""
    with connect(address) as registry:
        version = address.pin or _resolve(registry, str(address.tag))
        if re.fullmatch(DIGEST, version) and (known := cached(version)):
            return known
        if (manifest := _manifest(registry, version)) is None:
            raise Refused("is not in the registry: check its name and version")
        digest, size = _layer_of(manifest)
        if size > MAX_ARCHIVE_BYTES:
            raise Refused(f"its archive {TOO_LARGE}")
        response = registry.get_blob(registry.repository, digest)
        if not response.ok:
            raise Refused(f"the registry has lost its blob {digest}: push it again")
        return Snapshot(digest_of(manifest), _verified(response.content, digest, "blob"))


def _resolve(registry: Registry, tag: str) -> str:
    """The tag's digest, or else the tag. A HEAD has no body, which makes polling cheap."""
    digest = registry.manifest("HEAD", tag, headers=_ACCEPT).headers.get("Docker-Content-Digest", "")
    return digest if re.fullmatch(DIGEST, digest) else tag


def _manifest(registry: Registry, version: str) -> bytes | None:
    response = registry.manifest("GET", version, headers=_ACCEPT)
    if not response.ok:
        return None
    is_pinned = re.fullmatch(DIGEST, version)
    return _verified(response.content, version, "manifest") if is_pinned else response.content


def _verified(data: bytes, digest: str, what: str) -> bytes:
    if digest_of(data) != digest:
        raise Refused(f"its {what} does not match the digest {digest}: it was changed or damaged")
    return data


def _layer_of(manifest: bytes) -> tuple[str, int]:
    with suppress(ValueError, TypeError, LookupError):
        fields = json.loads(manifest)
        (layer,) = fields["layers"]
        is_ours = (fields["config"]["mediaType"], layer["mediaType"]) == (_CONFIG, _LAYER)
        if is_ours and re.fullmatch(DIGEST, layer["digest"]):
            return layer["digest"], int(layer["size"])
    raise Refused("is not a pack, but perhaps an image or a chart: publish packs with reconciler push")
