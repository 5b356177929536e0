"""Decides what to do with one object, asking the server for a dry run where the cache cannot tell."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from reconciler.driver import Resource
from reconciler.engine.adoption import require_ours
from reconciler.engine.findings import Obstacle, Reason
from reconciler.kube.client import Client
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, ObjectId
from reconciler.manifests.schemas.catalog import Catalog, is_builtin
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.render.rendered import Rendered
from reconciler.plan import fieldsets, immutable, volumes
from reconciler.plan.changes import Change, Verb, content, record
from reconciler.plan.clashes import without_clashes
from reconciler.plan.compare import NeedsDryRun, apply_changes, assess, loses_emptied_value
from reconciler.plan.copies import stale_copies
from reconciler.plan.desired import apply_body
from reconciler.plan.manual import Strays, find_strays
from reconciler.plan.normal_form import normal_form
from reconciler.plan.predict import predict


@dataclass(frozen=True)
class PlannedWrite:
    change: Change
    body: Manifest
    live: Manifest | None
    # Where an apply alone cannot make the change, the object is first rewritten to this.
    rewrite: Manifest | None = None


@dataclass(frozen=True)
class Planner:
    """Persists nothing. Raises Obstacle, or ApiError: 409 means that `live` is out of date."""

    client: Client
    pack: Pack
    resource: Resource
    redactor: Redactor
    # The fingerprints of doubts that the server has shown to be no difference.
    verdicts: dict[ObjectId, str]
    # Whether a refused dry run may be replaced by an estimate.
    excuses: Callable[[ApiError], bool] = lambda _: False
    # For estimates.
    catalog: Catalog = field(default_factory=Catalog)

    async def plan(self, rendered: Rendered, live: Manifest | None) -> PlannedWrite | None:
        body = apply_body(rendered.manifest, self.resource.manifest, live)
        if live is None:
            await self._require_scope(rendered)
            return PlannedWrite(record(Verb.CREATE, None, body, self.redactor), body, None)
        await require_ours(self.client, live, self.resource)
        doubt = self._assess(body, live)
        if doubt is None or self.verdicts.get(rendered.id) == doubt.fingerprint:
            return None
        self.redactor.learn([live])
        try:
            planned = await self._update(body, live)
        except ApiError as error:
            if self.excuses(error):
                estimate = self._estimate(body, live)
                return PlannedWrite(estimate, body, live) if estimate.fields else None
            if not await self._is_about_immutable_fields(error, body, live):
                raise
            return await self._recreate(rendered, body, live, error)
        if planned is None:
            self.verdicts[rendered.id] = doubt.fingerprint
        return planned

    def remember(self, planned: PlannedWrite, applied: Manifest) -> None:
        """What an apply returned is as good as a dry run."""
        doubt = self._assess(apply_body(planned.body, self.resource.manifest, applied), applied)
        if doubt and not doubt.strays:
            self.verdicts[planned.change.id] = doubt.fingerprint
        else:
            self.verdicts.pop(planned.change.id, None)

    def _assess(self, body: Manifest, live: Manifest) -> NeedsDryRun | None:
        return assess(body, live, keep_manual_additions=self.pack.definition.keeps_manual_additions)

    async def _require_scope(self, rendered: Rendered) -> None:
        """Only the cluster knows the scope of another project's kind."""
        kind = Kind.of(rendered.manifest)
        if (await self.client.discovery.endpoint(kind)).is_namespaced != bool(rendered.id.namespace):
            rule = (
                "has no namespace, so only a cluster-scoped resource can own it, without one"
                if rendered.id.namespace
                else "needs a namespace"
            )
            raise Obstacle(Reason.INVALID.finding(f"{rendered.id.short}: this kind {rule}"))

    async def _update(self, body: Manifest, live: Manifest) -> PlannedWrite | None:
        try:
            after = await self.client.apply(body, live, dry_run=True)
        except ApiError as error:
            if error.code != 422:
                raise
            return await self._rewrite(body, live, self._predict(body, live))
        # The dry run shows the default keys of list items that we have not applied before.
        keyed = fieldsets.with_key_defaults(body, fieldsets.our_fields(after))
        strays = self._strays(keyed, live)
        if strays or loses_emptied_value(live, after):
            try:
                return await self._rewrite(body, live, predict(keyed, live, strays))
            except ApiError as error:
                # Fields that people added and the server will not remove, as on an adopted object, stay.
                are_additions = strays.isdisjoint(fieldsets.to_paths(fieldsets.our_fields(live)))
                if not (strays and are_additions and immutable.names_only_fields(error)):
                    raise
        if not apply_changes(live, after):
            return None
        return PlannedWrite(record(Verb.UPDATE, live, after, self.redactor), body, live)

    def _strays(self, keyed_body: Manifest, live: Manifest) -> Strays:
        with_additions = not self.pack.definition.keeps_manual_additions
        return find_strays(keyed_body, live, with_additions=with_additions).union(
            stale_copies(keyed_body, live)
        )

    def _predict(self, body: Manifest, live: Manifest) -> Manifest:
        keyed = fieldsets.with_key_defaults(body, fieldsets.our_fields(live))
        return predict(keyed, live, self._strays(keyed, live))

    def _estimate(self, body: Manifest, live: Manifest) -> Change:
        """For a change that the server will not dry-run."""
        before, after = (normal_form(item, self.catalog) for item in (live, self._predict(body, live)))
        return record(Verb.UPDATE, before, after, self.redactor)

    async def _rewrite(self, body: Manifest, live: Manifest, target: Manifest) -> PlannedWrite:
        try:
            after = await self.client.rewrite(live, target, dry_run=True)
        except ApiError as error:
            cleared = without_clashes(error, body, target)
            if cleared == target or immutable.says_immutable(error):
                raise
            return await self._rewrite(body, live, cleared)
        return PlannedWrite(record(Verb.UPDATE, live, after, self.redactor), body, live, target)

    async def _is_about_immutable_fields(self, error: ApiError, body: Manifest, live: Manifest) -> bool:
        if not immutable.names_only_fields(error):
            return False
        if immutable.says_immutable(error) or volumes.why_it_cannot_shrink(live, body):
            return True
        # Other projects choose their own words. If the result is valid when new, only the change is not.
        return not is_builtin(Kind.of(live)) and not await self._why_not_created(
            content(self._predict(body, live))
        )

    async def _recreate(
        self, rendered: Rendered, body: Manifest, live: Manifest, error: ApiError
    ) -> PlannedWrite:
        change = self._estimate(body, live)
        if refusal := immutable.why_refused(live, body, immutable.name_fields(error, change.fields)):
            raise Obstacle(Reason.IMMUTABLE_FIELD.finding(refusal))
        # Its claim templates keep their sizes, as that is what shows later passes to grow the claims.
        fresh = volumes.without_growth(live, apply_body(rendered.manifest, self.resource.manifest, None))
        if refused := await self._why_not_created(fresh):
            raise refused
        return PlannedWrite(replace(change, verb=Verb.RECREATE), fresh, live)

    async def _why_not_created(self, manifest: Manifest) -> ApiError | None:
        try:
            await self.client.create(manifest, dry_run=True)
        except ApiError as error:
            # The name is checked last, so 409 shows that all else was accepted.
            return None if error.code == 409 else error
        return None
