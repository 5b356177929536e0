"""Decides what to do with one object, asking the server for a dry run where the cache cannot tell."""

from dataclasses import dataclass, replace

from reconciler.driver import Resource, State
from reconciler.kube.client import Client
from reconciler.loop.findings import Obstacle
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest, ObjectId, is_being_deleted
from reconciler.manifests.paths import FieldPath, parse_path
from reconciler.manifests.problems import Problem
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.rendered import Rendered
from reconciler.plan import immutable, takeover
from reconciler.plan.assess import NeedsDryRun, assess
from reconciler.plan.changes import Change, Verb, record
from reconciler.plan.compare import apply_changes
from reconciler.plan.desired import apply_body
from reconciler.plan.ownership import Ownership, describe_owner, ownership
from reconciler.plan.predict import predict

# An object without our label is not watched, so nothing reports its deletion.
_UNWATCHED_SECONDS = 15


@dataclass(frozen=True)
class Step:
    change: Change
    body: Manifest
    live: Manifest | None
    # Fields to take over before the apply, so that it removes them.
    claims: takeover.Claims = frozenset()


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
            return Step(record(Verb.CREATE, None, body, self.redactor), body, None)
        self._require_ours(live)
        doubt = self._assess(body, live)
        if doubt is None or self.verdicts.get(rendered.id) == doubt.fingerprint:
            return None
        self.redactor.learn([live])
        try:
            step = await self._update(body, live, doubt.claims)
        except ApiError as error:
            if not immutable.is_about_immutable_fields(error):
                raise self.refusal(rendered, error) from None
            return await self._recreate(rendered, body, live, doubt.claims, error)
        if step is None:
            self.verdicts[rendered.id] = doubt.fingerprint
        return step

    def remember(self, rendered: Rendered, applied: Manifest) -> None:
        """What an apply returned is as good as a dry run."""
        doubt = self._assess(apply_body(rendered.manifest, self.resource.manifest, applied), applied)
        if doubt and not doubt.claims:
            self.verdicts[rendered.id] = doubt.fingerprint
        else:
            self.verdicts.pop(rendered.id, None)

    def refusal(self, rendered: Rendered, error: ApiError) -> Exception:
        """An Obstacle if the server will never accept the object, otherwise the error itself."""
        if not error.is_invalid:
            return error
        place = rendered.locate(Problem("", _first_field(error)))
        message = f"{rendered.id.short} ({place.file}:{place.line}) was refused: {error}"
        return Obstacle(State.STALLED, "Invalid", message)

    def _assess(self, body: Manifest, live: Manifest) -> NeedsDryRun | None:
        return assess(body, live, keep_manual_additions=self.pack.keeps_manual_additions)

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

    async def _update(self, body: Manifest, live: Manifest, claims: takeover.Claims) -> Step | None:
        try:
            if claims:
                after = await self.client.dry_run_replace(live, predict(body, live, claims))
            else:
                after = await self.client.apply(body, live, dry_run=True)
        except ApiError as error:
            more = self._fields_in_the_way(error, body, live)
            if more <= claims:
                raise
            return await self._update(body, live, claims | more)
        if not claims and not apply_changes(live, after):
            return None
        return Step(record(Verb.UPDATE, live, after, self.redactor), body, live, claims)

    def _fields_in_the_way(self, error: ApiError, body: Manifest, live: Manifest) -> takeover.Claims:
        claims = takeover.obsolete_defaults(error, body, live)
        # Even where manual additions are kept, an edited list key leaves an item that clashes with ours.
        if any(cause.reason == "FieldValueDuplicate" for cause in error.causes):
            claims |= takeover.manual_fields(body, live, with_additions=True)
        return claims

    async def _recreate(
        self, rendered: Rendered, body: Manifest, live: Manifest, claims: takeover.Claims, error: ApiError
    ) -> Step:
        change = record(Verb.UPDATE, live, predict(body, live, claims), self.redactor)
        if remedy := immutable.why_not_recreate(body, live):
            fields = ", ".join(immutable.name_fields(error, change.fields))
            raise Obstacle(
                State.STALLED, "ImmutableField", f"{rendered.id.short}: {fields} cannot change: {remedy}"
            )
        try:
            await self.client.create(
                apply_body(rendered.manifest, self.resource.manifest, None), dry_run=True
            )
        except ApiError as refused:
            # The name is checked last, so 409 shows that the replacement would be accepted.
            if refused.code != 409:
                raise self.refusal(rendered, refused) from None
        return Step(replace(change, verb=Verb.RECREATE), body, live)


def _first_field(error: ApiError) -> FieldPath:
    try:
        return parse_path(error.causes[0].field)
    except (IndexError, ValueError):
        return ("kind",)
