"""One pass over one resource. It reads current state, never the event, and never waits."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from reconciler.driver import Condition, Decision, Resource, State
from reconciler.loop import status
from reconciler.loop.converge import Convergence
from reconciler.loop.findings import Finding, Superseded, failure, headline
from reconciler.loop.memory import Memory
from reconciler.loop.planner import Planner
from reconciler.loop.workspace import Services, Workspace
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, ObjectId, condition, dig
from reconciler.manifests.problems import InputError
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.render import Inputs, render
from reconciler.packs.rendered import Rendered
from reconciler.packs.resources import admit
from reconciler.packs.templating.engine import TooSlow

log = logging.getLogger(__name__)

# A render that needs longer starts again in a thread, where it holds up neither watches nor other passes.
_INLINE_RENDER_SECONDS = 0.02
_DRIVER_SECONDS = 60


class Pass:
    def __init__(self, services: Services, pack: Pack, live: Manifest, memory: Memory) -> None:
        self._services, self._pack, self._live, self._memory = services, pack, live, memory
        self._is_paused = marks.is_set(live, names.PAUSED)
        self._redactor = Redactor()
        self._findings: list[Finding] = []
        self._announced = ""
        self._fields, self._conditions = status.carried_over(live)

    async def run(self) -> list[Finding]:
        """Raises Superseded, or ApiError if the status cannot be written."""
        resource, problems = admit(self._live, self._pack)
        try:
            if resource is None:
                errors = "; ".join(str(problem) for problem in problems if not problem.is_warning)
                self._findings.append(Finding(State.STALLED, "InvalidResource", errors))
            else:
                await self._reconcile(resource, Workspace(self._services, resource))
        except InputError as error:
            self._findings.append(Finding(State.STALLED, "RenderFailed", str(error)))
        except ApiError as error:
            self._findings.append(failure("the pass stopped", error))
        except Superseded:
            raise
        except Exception as error:  # a fault in a driver, or in the engine, stays with this resource
            log.exception("%s: the pass failed", ObjectId.of(self._live))
            message = f"the pass failed with {type(error).__name__}: see the reconciler's log"
            self._findings.append(Finding(State.WORKING, "InternalError", message, is_failure=True))
        await self._write_status()
        return self._findings

    async def _reconcile(self, resource: Resource, workspace: Workspace) -> None:
        driver = self._pack.driver
        facts = (
            await asyncio.wait_for(driver.observe(resource, workspace), _DRIVER_SECONDS) if driver else None
        )
        objects = await self._render(resource, facts)
        manifests = [rendered.manifest for rendered in objects]
        self._redactor.learn(manifests)
        decision = driver.decide(resource, facts, manifests) if driver else None
        self._take_in(decision, manifests)

        planner = Planner(self._services.client, self._pack, resource, self._redactor, self._memory.verdicts)
        convergence = Convergence(workspace, planner, self._memory, is_paused=self._is_paused)
        try:
            await convergence.run(objects)
        finally:
            self._announce(convergence)
        self._findings += convergence.obstacles
        if not convergence.obstacles:
            self._fields["ownedKinds"] = status.format_kinds(set(map(Kind.of, manifests)))
        if decision:
            await self._follow(decision, workspace, objects_applied=not convergence.obstacles)
        self._findings += convergence.unready

    async def _render(self, resource: Resource, facts: Any) -> list[Rendered]:
        values = self._pack.driver.values(resource, facts) if self._pack.driver else {}
        inputs = Inputs(resource, self._services.settings, values)
        try:
            return render(self._pack, inputs, _INLINE_RENDER_SECONDS)
        except TooSlow:
            return await asyncio.to_thread(render, self._pack, inputs)

    def _take_in(self, decision: Decision | None, manifests: Sequence[Manifest]) -> None:
        kinds = {*status.owned_kinds(self._live), *map(Kind.of, manifests)}
        self._fields = {"packDigest": self._pack.digest, "ownedKinds": status.format_kinds(kinds)}
        self._fields |= decision.status if decision else {}
        self._conditions = list(decision.conditions) if decision else []

    async def _follow(self, decision: Decision, workspace: Workspace, *, objects_applied: bool) -> None:
        action, driver = decision.action, self._pack.driver
        if action and self._is_paused:
            self._findings.append(Finding(State.WAITING, "Paused", f"paused before the step {action.reason}"))
            return
        self._findings.append(
            Finding(decision.state, decision.reason, decision.message, decision.look_again_in)
        )
        if not (driver and action and (objects_applied or not action.needs_objects_applied)):
            return
        try:
            await workspace.confirm()
            await asyncio.wait_for(driver.act(action, workspace), _DRIVER_SECONDS)
        except ApiError as error:
            # A precondition failed, which is how a step is meant to end when its facts were out of date.
            if error.code == 409:
                raise Superseded from None
            self._findings.insert(0, failure(f"the step {action.reason} failed", error))
            return
        self._record(action.reason, action.message)
        self._announced = action.reason
        self._findings.append(Finding(State.WORKING, action.reason, action.message, again_in=0))

    def _announce(self, convergence: Convergence) -> None:
        if convergence.changes:
            reason, why = self._why_changed(convergence.is_only_drift)
            self._record(reason, f"{why}: " + "; ".join(change.summary() for change in convergence.changes))

    def _why_changed(self, is_only_drift: bool) -> tuple[str, str]:
        observed = dig(self._live, "status", "observedGeneration", default=-1)
        if observed < 0:
            return "Created", "new resource"
        if observed != self._live["metadata"]["generation"]:
            return "SpecChanged", "the spec changed"
        if dig(self._live, "status", "packDigest") != self._pack.digest:
            return "PackChanged", "the pack changed"
        if is_only_drift:
            return "DriftRepaired", "repaired drift"
        return "Applied", "the rendering differs from what is live"

    def _record(self, reason: str, message: str, *, is_warning: bool = False) -> None:
        self._services.recorder.record(
            self._live, reason, self._redactor.text(message), is_warning=is_warning
        )

    async def _write_status(self) -> None:
        found = headline(self._findings)
        found = Finding(found.state, found.reason, self._redactor.text(found.message))
        conditions = [item for item in self._conditions if item.type != "Paused"]
        if self._is_paused:
            conditions.append(Condition("Paused", True, "Annotated", f"remove {names.PAUSED} to go on"))
        body = status.body_if_changed(self._live, status.build(self._live, found, self._fields, conditions))
        if body is None:
            return
        self._services.resources.record(
            await self._services.client.apply(body, self._live, subresource="status")
        )
        before = condition(self._live, "Ready")
        if (before.get("reason"), before.get("message")) == (found.reason, status.clip(found.message)):
            return
        if (
            found.state is State.STALLED
            or found.reason == "Contested"
            or any(f.is_failure for f in self._findings)
        ):
            self._record(found.reason, found.message, is_warning=True)
        elif found.reason not in (before.get("reason"), self._announced):
            log.info("%s: %s: %s", ObjectId.of(self._live), found.reason, found.message)
