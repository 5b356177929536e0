"""`--install-crds`: creates and updates the packs' CRDs. It never deletes one."""

import logging

from reconciler.kube.client import Client
from reconciler.loop.revisions import Installation
from reconciler.manifests import names
from reconciler.manifests.objects import Kind, annotation, digest
from reconciler.packs.install.crd import build_crd
from reconciler.packs.install.crd_update import lacks_fields, updated_spec
from reconciler.packs.pack import Pack

log = logging.getLogger(__name__)


async def install_crd(client: Client, pack: Pack, installation: Installation) -> None:
    wanted = build_crd(pack)
    name = wanted["metadata"]["name"]
    # One key for each installation, so that two of different versions do not undo each other at each start.
    key = f"installed.{names.PREFIX}" + names.shorten(f"{installation.namespace}.{installation.name}")
    checksum = digest(wanted)[:16]
    wanted["metadata"]["annotations"][key] = checksum
    installed = await client.get(Kind.of(wanted), "", name)
    if installed is None:
        await client.apply(wanted, None)
        log.info("created the CRD %s", name)
    elif annotation(installed, key) != checksum or lacks_fields(installed["spec"], wanted["spec"]):
        patch = {"metadata": wanted["metadata"], "spec": updated_spec(installed["spec"], wanted["spec"])}
        if (await client.merge_patch(installed, patch))["spec"] != installed["spec"]:
            log.info("updated the CRD %s", name)
