"""Decides what to do with one object, asking the server for a dry run where the cache cannot tell."""

from dataclasses import dataclass, replace

from reconciler.driver import Resource, State
from reconciler.kube.client import Client
from reconciler.loop.findings import Obstacle
from reconciler.loop.refusals import refusal
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, ObjectId, is_being_deleted
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.render.rendered import Rendered
from reconciler.plan import fieldsets, immutable
from reconciler.plan.assess import NeedsDryRun, assess
from reconciler.plan.changes import Change, Verb, record
from reconciler.plan.clashes import without_clashes
from reconciler.plan.compare import apply_changes, loses_emptied_value
from reconciler.plan.desired import apply_body
from reconciler.plan.manual import Strays, find_strays
from reconciler.plan.normal_form import normal_form
from reconciler.plan.ownership import Ownership, describe_owner, ownership
from reconciler.plan.predict import predict

# An object without our label is not watched, so nothing reports its deletion.
_UNWATCHED_SECONDS = 15


@dataclass(frozen=True)
class Step:
    change: Change
    body: Manifest
    live: Manifest | None
    # Where an apply alone cannot do it, the object is first rewritten to this.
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

    async def plan(self, rendered: Rendered, live: Manifest | None) -> Step | None:
        body = apply_body(rendered.manifest, self.resource.manifest, live)
        if live is None:
            await self._require_scope(rendered)
            return Step(record(Verb.CREATE, None, body, self.redactor), body, None)
        self._require_ours(live)
        doubt = self._assess(body, live)
        if doubt is None or self.verdicts.get(rendered.id) == doubt.fingerprint:
            return None
        self.redactor.learn([live])
        try:
            step = await self._update(body, live)
        except ApiError as error:
            if not immutable.is_about_immutable_fields(error):
                raise refusal(rendered, error) from None
            return await self._recreate(rendered, body, live, error)
        if step is None:
            self.verdicts[rendered.id] = doubt.fingerprint
        return step

    def remember(self, step: Step, applied: Manifest) -> None:
        """What an apply returned is as good as a dry run."""
        doubt = self._assess(apply_body(step.body, self.resource.manifest, applied), applied)
        if doubt and not doubt.strays:
            self.verdicts[step.change.id] = doubt.fingerprint
        else:
            self.verdicts.pop(step.change.id, None)

    def _assess(self, body: Manifest, live: Manifest) -> NeedsDryRun | None:
        return assess(body, live, keep_manual_additions=self.pack.keeps_manual_additions)

    async def _require_scope(self, rendered: Rendered) -> None:
        """Only the cluster knows the scope of another project's kind."""
        kind = Kind.of(rendered.manifest)
        if (await self.client.discovery.endpoint(kind)).is_namespaced != bool(rendered.id.namespace):
            rule = (
                "has no namespace, so only a cluster-scoped resource can own it, without one"
                if rendered.id.namespace
                else "needs a namespace"
            )
            raise Obstacle(State.STALLED, "Invalid", f"{rendered.id.short}: this kind {rule}")

    def _require_ours(self, live: Manifest) -> None:
        name, whose = ObjectId.of(live).short, ownership(live, self.resource)
        if is_being_deleted(live) or whose is Ownership.PREDECESSORS:
            raise Obstacle(State.WORKING, "Terminating", f"waiting for the old {name} to be deleted", 2)
        if whose is Ownership.ANOTHER_CONTROLLERS:
            message = f"{name} belongs to {describe_owner(live)}: give this resource another name"
            raise Obstacle(State.STALLED, "NameTaken", message, _UNWATCHED_SECONDS)
        if whose is Ownership.NOBODYS and not marks.is_set(self.resource.manifest, names.ADOPT):
            message = (
                f"{name} exists and is not ours: delete it, or annotate this resource with {names.ADOPT}=true"
            )
            raise Obstacle(State.STALLED, "NameTaken", message, _UNWATCHED_SECONDS)

    async def _update(self, body: Manifest, live: Manifest) -> Step | None:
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
            return await self._rewrite(body, live, predict(keyed, live, strays))
        return (
            Step(record(Verb.UPDATE, live, after, self.redactor), body, live)
            if apply_changes(live, after)
            else None
        )

    def _strays(self, keyed_body: Manifest, live: Manifest) -> Strays:
        return find_strays(keyed_body, live, with_additions=not self.pack.keeps_manual_additions)

    def _predict(self, body: Manifest, live: Manifest) -> Manifest:
        keyed = fieldsets.with_key_defaults(body, fieldsets.our_fields(live))
        return predict(keyed, live, self._strays(keyed, live))

    def _estimate(self, body: Manifest, live: Manifest, catalog: Catalog) -> Change:
        """For a change that the server will not dry-run."""
        before, after = (normal_form(item, catalog) for item in (live, self._predict(body, live)))
        return record(Verb.UPDATE, before, after, self.redactor)

    async def _rewrite(self, body: Manifest, live: Manifest, target: Manifest) -> Step:
        try:
            after = await self.client.rewrite(live, target, dry_run=True)
        except ApiError as error:
            cleared = without_clashes(error, body, target)
            if cleared == target or immutable.is_about_immutable_fields(error):
                raise
            return await self._rewrite(body, live, cleared)
        return Step(record(Verb.UPDATE, live, after, self.redactor), body, live, target)

    async def _recreate(self, rendered: Rendered, body: Manifest, live: Manifest, error: ApiError) -> Step:
        change = self._estimate(body, live, Catalog())
        if remedy := immutable.why_not_recreate(body, live):
            fields = ", ".join(immutable.name_fields(error, change.fields))
            raise Obstacle(
                State.STALLED, "ImmutableField", f"{rendered.id.short}: {fields} cannot change: {remedy}"
            )
        fresh = apply_body(rendered.manifest, self.resource.manifest, None)
        try:
            await self.client.create(fresh, dry_run=True)
        except ApiError as refused:
            # The name is checked last, so 409 shows that the replacement would be accepted.
            if refused.code != 409:
                raise refusal(rendered, refused) from None
        return Step(replace(change, verb=Verb.RECREATE), fresh, live)
