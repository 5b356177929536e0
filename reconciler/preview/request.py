"""`request --dry-run`: the steps that a request would cause."""

from dataclasses import replace

from reconciler.driver import Request
from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.resources import InputResource
from reconciler.kube.client import Client
from reconciler.manifests.objects import Manifest
from reconciler.manifests.problems import InputError
from reconciler.manifests.yaml.documents import Document
from reconciler.manifests.yaml.tree import Mapping
from reconciler.packs.pack import Pack
from reconciler.packs.resources import admit_stored
from reconciler.preview.dry_run import Snapshot
from reconciler.preview.live import LivePreview
from reconciler.preview.report import ResourceDiff


async def preview_request(
    client: Client, pack_set: PackSet, pack: Pack, live: Manifest, request: Request
) -> ResourceDiff:
    """Raises InputError if the stored resource is not valid."""
    resource, problems = admit_stored(live, pack)
    if resource is None:
        raise InputError(*problems)
    resource = replace(resource, request=request)
    item = InputResource(resource, pack, Document(live, "", Mapping(0, [])))
    diff, _ = await LivePreview(Snapshot(client, pack_set.catalog), pack_set, item).run(resource)
    return diff
