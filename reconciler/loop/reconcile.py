"""One pass over one resource. It reads current state, never the event, and never waits."""

import asyncio
import logging
from dataclasses import replace

from reconciler.driver import Action, Decision, NotYet, Resource, State, Unreachable
from reconciler.loop.converge import Convergence, Pace
from reconciler.loop.findings import Finding, Obstacle, StaleRead, failure, headline
from reconciler.loop.memory import Memory
from reconciler.loop.planner import Planner
from reconciler.loop.reading import Reader
from reconciler.loop.rendering import gather_inputs, random_text, render_for_cluster, without_blocking
from reconciler.loop.reporter import Reporter
from reconciler.loop.rollout import Rollout, Turn
from reconciler.loop.services import Services
from reconciler.loop.workspace import LiveCluster
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest, ObjectId, dig, without_nulls
from reconciler.manifests.problems import InputError
from reconciler.manifests.schemas.validation import with_defaults
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.render.objects import Inputs
from reconciler.packs.render.reads import wanted_reads
from reconciler.packs.render.status_template import render_status
from reconciler.packs.resources import admit_stored

log = logging.getLogger(__name__)

_DRIVER_SECONDS = 60
_NOT_YET_SECONDS = 1
_PUT_OFF_SECONDS = 0.1


def _has_what_it_needs(action: Action, convergence: Convergence) -> bool:
    if not (action.needs_objects_applied and convergence.obstacles):
        return True
    return action.needed_objects is not None and convergence.applied.issuperset(action.needed_objects)


def _held(action: Action, convergence: Convergence, again_in: float | None) -> Finding:
    """With the obstacle's own reason, which says what to mend."""
    message = f"the step {action.reason} waits for that"
    return replace(headline(convergence.obstacles), message=message, again_in=again_in, is_failure=False)


class Pass:
    def __init__(
        self, services: Services, pack: Pack, reader: Reader, live: Manifest, memory: Memory
    ) -> None:
        self._services, self._reader, self._live, self._memory = services, reader, live, memory
        self._pack = pack
        self._redactor = Redactor()
        self._reporter = Reporter(services, pack, live, self._redactor)
        self._findings: list[Finding] = []
        self._may_rest = not pack.driver

    @property
    def version_at_rest(self) -> str | None:
        """The resource's version after the pass, if another pass over the same state would do nothing."""
        return self._reporter.resource_version if self._may_rest and not self._findings else None

    async def run(self, rollout: Rollout | None, *, others_wait: bool) -> list[Finding]:
        """Raises Superseded, or ApiError if the status cannot be written."""
        is_new = dig(self._live, "status", "observedGeneration", default=-1) < 0
        # Once, and set now, as the new objects' events arrive during the pass.
        may_put_off = others_wait and is_new and not (self._pack.driver or self._memory.has_put_off_status)
        self._memory.has_put_off_status = may_put_off
        try:
            await self._reconcile(await self._prepare(rollout))
        except Obstacle as obstacle:
            self._findings.append(obstacle.finding)
        except InputError as error:
            self._findings.append(Finding(State.STALLED, "RenderFailed", str(error)))
        except ApiError as error:
            self._findings.append(failure("the pass stopped", error))
        except StaleRead:
            raise
        except Exception as error:  # a fault in a driver, or in the engine, stays with this resource
            log.exception("%s: the pass failed", ObjectId.of(self._live))
            message = f"the pass failed with {type(error).__name__}: see the reconciler's log"
            self._findings.insert(0, Finding(State.WORKING, "InternalError", message, is_failure=True))
        self._findings = [
            replace(found, message=self._redactor.text(found.message)) for found in self._findings
        ]
        if may_put_off and {found.reason for found in self._findings} == {"Progressing"}:
            # The objects have only just been made, and the next pass may well say Ready.
            return [
                replace(found, state=State.WORKING, again_in=_PUT_OFF_SECONDS) for found in self._findings
            ]
        self._memory.has_put_off_status = False
        await self._reporter.write_status(self._findings)
        return self._findings

    async def _prepare(self, rollout: Rollout | None) -> Resource:
        """The newest schema admits the resource, whichever revision's templates then render it."""
        resource, problems = admit_stored(self._live, self._pack)
        self._reporter.note_warnings(problems)
        turn = await rollout.turn_of(self._live) if rollout else Turn(self._pack)
        try:
            await self._reporter.note_turn(turn)
        except ApiError as error:
            raise StaleRead if error.code == 409 else error from None
        if resource is None:
            errors = "; ".join(str(problem) for problem in problems if not problem.is_warning)
            raise Obstacle(State.STALLED, "InvalidResource", errors)
        if turn.pack is not self._pack:
            self._may_rest = False  # whether its turn has come depends on the others
            self._pack, spec = turn.pack, with_defaults(resource.spec, turn.pack.spec_schema)
            resource = replace(resource, manifest=resource.manifest | {"spec": spec})
        await self._services.children.wait_until_tried(self._pack.owns + self._pack.observes)
        await self._services.readable.wait_until_tried(self._pack.read_kinds)
        return resource

    async def _reconcile(self, resource: Resource) -> None:
        pack, driver, redactor = self._pack, self._pack.driver, self._redactor
        workspace = LiveCluster(self._services, self._reader, resource)
        targets = {(read.kind, (resource.namespace, read.name)) for read in wanted_reads(pack, resource)}
        targets |= self._memory.driver_reads
        # What was read until now may still be in the objects that are about to change.
        redactor.learn(self._reader.follow((resource.namespace, resource.name), targets))

        facts = (
            await asyncio.wait_for(driver.observe(resource, workspace), _DRIVER_SECONDS) if driver else None
        )
        self._memory.driver_reads = set(workspace.has_read)
        values = driver.values(resource, facts) if driver else {}
        inputs = await gather_inputs(pack, resource, workspace, self._services.settings, values, redactor)
        objects = await render_for_cluster(pack, replace(inputs, new_value=random_text), workspace, redactor)
        manifests = [rendered.manifest for rendered in objects]
        decision = driver.decide(resource, facts, manifests) if driver else None
        self._reporter.note_render(manifests, decision)
        self._memory.gauges = decision.gauges if decision else {}

        planner = Planner(self._services.client, pack, resource, redactor, self._memory.verdicts)
        convergence = Convergence(workspace, planner, self._memory, Pace.WAVE_BY_WAVE)
        try:
            await convergence.run(objects)
        finally:
            self._reporter.note_convergence(convergence, manifests)
        self._may_rest &= not convergence.has_found_work
        self._findings += convergence.obstacles
        if decision:
            await self._follow(decision, workspace, convergence)
        self._findings += convergence.unready
        await self._complete_status(inputs, convergence)

    async def _follow(self, decision: Decision, workspace: LiveCluster, convergence: Convergence) -> None:
        action, driver = decision.action, self._pack.driver
        if action and marks.is_set(self._live, names.PAUSED):
            self._findings.append(Finding(State.WAITING, "Paused", f"paused before the step {action.reason}"))
            return
        is_held = action is not None and not _has_what_it_needs(action, convergence)
        # A step's own text is in the past tense, so it may stand in status only once the step is taken.
        is_the_steps = action is not None and decision.message == action.message
        if not is_the_steps:
            self._findings.append(
                Finding(decision.state, decision.reason, decision.message, decision.look_again_in)
            )
        if action and is_held:
            self._findings.append(_held(action, convergence, decision.look_again_in))
        if not (driver and action) or is_held:
            return
        try:
            await workspace.confirm()
            await asyncio.wait_for(driver.act(action, workspace), _DRIVER_SECONDS)
        except ApiError as error:
            # A precondition failed, which is how a step is meant to end when its facts were out of date.
            if error.code == 409:
                raise StaleRead from None
            self._findings.insert(0, failure(f"the step {action.reason} failed", error))
            return
        except (NotYet, Unreachable) as error:
            message = f"the step {action.reason} is tried again: {error}"
            self._findings.insert(0, Finding(State.WORKING, "StepWaiting", message, _NOT_YET_SECONDS))
            return
        self._reporter.note_step(action)
        if is_the_steps:
            self._findings.append(Finding(decision.state, decision.reason, decision.message))
        self._findings.append(Finding(State.WORKING, action.reason, action.message, again_in=0))

    async def _complete_status(self, inputs: Inputs, convergence: Convergence) -> None:
        """What goes into status here is an input of the next pass, which must then follow at once."""
        pack, resource, fields = self._pack, inputs.resource, self._reporter.fields
        if pack.has_status_template:
            fields |= await without_blocking(
                lambda seconds: render_status(pack, inputs, convergence.live, seconds)
            )
        is_ready = all(found.state is State.READY for found in self._findings)
        if pack.uses_last_ready and is_ready:
            spec = {key: value for key, value in resource.spec.items() if key != "patches"}
            fields["lastReadySpec"] = without_nulls(spec)
        if any(fields.get(key) != resource.status.get(key) for key in ("lastReadySpec", "finishedJobs")):
            self._findings.append(
                Finding(State.WORKING, "PhaseDone", "going on to the next phase", again_in=0)
            )
