"""A resource from the files, as the cluster would store it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from reconciler.driver import Resource
from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.resources import InputResource
from reconciler.kube.errors import KindNotInstalled
from reconciler.loop.findings import Obstacle, StaleRead
from reconciler.loop.rendering import gather_inputs
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest, is_being_deleted
from reconciler.manifests.problems import InputError, raise_errors
from reconciler.manifests.schemas.validation import with_defaults
from reconciler.manifests.secrets import Redactor
from reconciler.packs.render.objects import render
from reconciler.packs.resources import admit_stored
from reconciler.preview.applied import applied_over
from reconciler.preview.dry_run import DryRunCluster, Snapshot
from reconciler.preview.report import Concern


@dataclass(frozen=True)
class Admission:
    snapshot: Snapshot
    pack_set: PackSet
    found: InputResource
    redactor: Redactor
    say: Callable[[Concern, str], None]

    async def as_stored(self) -> Resource | None:
        """None if the cluster would not store it. Raises ApiError, InputError or Superseded."""
        given, pack = self.found.resource, self.found.pack
        listing = await self.snapshot.listing(pack.kind, given.namespace, selector="")
        if isinstance(listing, KindNotInstalled):
            self.say(Concern.NOTE, f"{listing}, with reconciler crd")
            return replace(given, manifest=_new(given.manifest))
        if isinstance(listing, ApiError):
            raise listing
        live = listing.by_key.get((given.namespace, given.name))
        if live and is_being_deleted(live):
            self.say(Concern.NOTE, "it is being deleted, so nothing is applied")
            return None
        wanted = _new(given.manifest)
        if live:
            wanted = applied_over(live, self.found.document.value)
            wanted["spec"] = with_defaults(wanted.get("spec", {}), pack.spec_schema)
            if pack.read_kinds and (wanted != live or self.found.neighbours):
                await self._learn_what_it_reads(live)
        accepted = wanted if wanted == live else await self._dry_run(wanted, live)
        if accepted is None:
            return None
        resource, problems = admit_stored(accepted, pack)
        raise_errors(problems)
        return resource

    async def _learn_what_it_reads(self, live: Manifest) -> None:
        """Its objects may hold what the stored spec made of Secrets that the files replace or drop."""
        pack = self.found.pack
        stored, _ = admit_stored(live, pack)
        if stored is None:
            return
        with suppress(InputError, Obstacle):
            values = pack.driver.values(stored, pack.driver.settled(stored)) if pack.driver else {}
            cluster, settings = DryRunCluster(self.snapshot, stored), self.pack_set.settings
            render(pack, await gather_inputs(pack, stored, cluster, settings, values, self.redactor))

    async def _dry_run(self, wanted: Manifest, live: Manifest | None) -> Manifest | None:
        client = self.snapshot.client
        request = client.rewrite(live, wanted, dry_run=True) if live else client.create(wanted, dry_run=True)
        try:
            result = await self.snapshot.if_allowed(request)
        except ApiError as error:
            if "unknown field" in str(error):
                remedy = "apply reconciler crd first"
                self.say(Concern.NOTE, f"the installed CRD lacks fields of this resource: {remedy}")
                return wanted
            if error.code == 409:
                raise StaleRead from None
            if not error.is_invalid and error.code != 403:
                raise
            self.redactor.learn(item.manifest for item in self.pack_set.render(self.found))
            self.say(Concern.REFUSED, f"the API server will not accept the resource: {error}")
            return None
        # Admission may have changed the spec. A dry run's UID is not the one that it will get.
        return wanted | {"spec": result["spec"]} if result else wanted


def _new(given: Manifest) -> Manifest:
    kept = ("name", "namespace", "labels", "annotations")
    metadata = {key: value for key, value in given["metadata"].items() if key in kept}
    return {key: given[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
