"""A resource from the files, as the cluster would store it."""

from contextlib import suppress
from dataclasses import dataclass, replace

from reconciler.driver import Resource
from reconciler.engine.evaluate import Observed, evaluate
from reconciler.engine.findings import StaleRead
from reconciler.engine.observe import observe_objects
from reconciler.inputs.pack_set import PackSet, settled_facts
from reconciler.inputs.resources import InputResource
from reconciler.kube.errors import KindNotInstalled
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, is_being_deleted
from reconciler.manifests.problems import InputError, raise_errors
from reconciler.manifests.schemas.validation import with_defaults
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.resources import admit_stored
from reconciler.packs.schema.renames import old_names_in
from reconciler.preview.applied import applied_over
from reconciler.preview.dry_run import DryRunCluster, Listing, Snapshot
from reconciler.preview.report import Concern, Consequence


@dataclass(frozen=True)
class Admission:
    snapshot: Snapshot
    pack_set: PackSet
    item: InputResource
    redactor: Redactor

    async def run(self) -> tuple[Resource | None, list[Consequence]]:
        """No resource if the cluster would not store it. Raises ApiError, InputError or StaleRead."""
        given, pack = self.item.resource, self.item.pack
        served, listing = await stored_resources(self.snapshot, pack, given.namespace)
        if isinstance(listing, KindNotInstalled):
            remark = Consequence(Concern.NOTE, f"{listing}, with reconciler crd")
            return replace(given, manifest=_new(given.manifest)), [remark]
        if isinstance(listing, ApiError):
            raise listing
        live = listing.by_key.get((given.namespace, given.name))
        if live and is_being_deleted(live):
            return None, [Consequence(Concern.NOTE, "it is being deleted, so nothing is applied")]
        wanted = _new(given.manifest) | {"apiVersion": served.api_version}
        if live:
            wanted = applied_over(live, self.item.given | {"apiVersion": live["apiVersion"]})
            wanted["spec"] = with_defaults(wanted.get("spec", {}), pack.stored_schema)
            if pack.read_kinds and (wanted != live or self.item.neighbours):
                await self._learn_what_it_reads(live)
        accepted, remarks = (wanted, []) if wanted == live else await self._dry_run(wanted, live)
        if accepted is None:
            return None, remarks
        resource, problems = admit_stored(accepted, pack)
        raise_errors(problems)
        # The file has one name, and what the cluster stores adds the other.
        for old in old_names_in(accepted["spec"], pack.spec_schema, ("spec",)) if pack.has_renames else ():
            if old.is_shadowed:
                remarks.append(Consequence(Concern.NOTE, f"in the cluster, {old.warning()}"))
        return resource, remarks

    async def _learn_what_it_reads(self, live: Manifest) -> None:
        """Live objects may hold values from Secrets that the files replace or drop, which stay hidden."""
        pack = self.item.pack
        stored, _ = admit_stored(live, pack)
        if stored is None:
            return
        with suppress(InputError):
            facts = settled_facts(replace(self.item, resource=stored))
            given = Observed(stored, self.pack_set.settings, facts, redactor=self.redactor)
            evaluate(pack, await observe_objects(DryRunCluster(self.snapshot, stored), pack, given))

    async def _dry_run(
        self, wanted: Manifest, live: Manifest | None
    ) -> tuple[Manifest | None, list[Consequence]]:
        client = self.snapshot.client
        request = client.rewrite(live, wanted, dry_run=True) if live else client.create(wanted, dry_run=True)
        try:
            result = await self.snapshot.if_allowed(request)
        except ApiError as error:
            if "unknown field" in str(error):
                message = "the installed CRD lacks fields of this resource: apply reconciler crd first"
                return wanted, [Consequence(Concern.NOTE, message)]
            if error.code == 409:
                raise StaleRead from None
            if not error.is_invalid and error.code != 403:
                raise
            # The server's message may repeat a value that the templates put into a Secret.
            self.pack_set.evaluate(self.item, self.redactor)
            return None, [
                Consequence(Concern.REFUSED, f"the API server will not accept the resource: {error}")
            ]
        # Admission may have changed the spec. A dry run's UID is not the one that it will get.
        return wanted | {"spec": result["spec"]} if result else wanted, []


async def stored_resources(snapshot: Snapshot, pack: Pack, namespace: str) -> tuple[Kind, Listing | ApiError]:
    """In the newest version that the cluster serves, as a preview comes before the CRD is applied."""
    for kind in pack.kinds:
        listing = await snapshot.listing(kind, namespace, selector="")
        if not isinstance(listing, KindNotInstalled):
            return kind, listing
    return pack.kind, await snapshot.listing(pack.kind, namespace, selector="")


def _new(given: Manifest) -> Manifest:
    kept = ("name", "namespace", "labels", "annotations")
    metadata = {key: value for key, value in given["metadata"].items() if key in kept}
    return {key: given[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
