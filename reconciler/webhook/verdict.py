"""Whether a new spec would stall, and what it would restart. It sees no object but the resource itself.

Reads, live values, pods and probes are all pending, so no message can reveal one.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from secrets import token_hex

from reconciler.driver import Resource, State
from reconciler.engine.evaluate import Evaluation, Observed, evaluate
from reconciler.engine.findings import Finding, Reason
from reconciler.engine.steps.progress import Progress
from reconciler.engine.stored_status import StoredStatus
from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.resources import InputResource
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Manifest, condition
from reconciler.manifests.problems import Category, Problem
from reconciler.manifests.secrets import Redactor
from reconciler.manifests.yaml.documents import parse_settings
from reconciler.packs.pack import Pack
from reconciler.packs.resources import admit_stored
from reconciler.packs.steps.application import Application
from reconciler.packs.templating.budget import MAX_SECONDS
from reconciler.packs.versions import for_revision
from reconciler.preview.offline import Comparison
from reconciler.preview.report import Concern, ResourceDiff

# Less than a pass has, so that a slow render raises TooSlow and is not taken for a mistake.
_RENDER_SECONDS = MAX_SECONDS / 2
_WARNED_OF = (
    Concern.DATA_AT_RISK,
    Concern.REFUSED,
    Concern.DELETE,
    Concern.RECREATE,
    Concern.RESTART,
    Concern.STEPS,
)
_NO_FILE = parse_settings(b"", "")


class CannotTell(Exception):
    """The cause is not in the resource, which is admitted."""


@dataclass(frozen=True)
class Verdict:
    # Why the resource would surely stall.
    refusals: Sequence[str] = ()
    warnings: Sequence[str] = ()


@dataclass(frozen=True, repr=False)
class Proposal:
    """A resource that is to be created, or to get another spec."""

    new: Manifest
    old: Manifest | None
    pack: Pack
    # The revisions that may render it, the likeliest first. There are two during a staged rollout.
    revisions: Sequence[Pack]
    served: PackSet
    # False for a cluster that is newer than the schemas that the package ships.
    knows_every_field: bool = True

    def as_seen_by(self, revision: Pack, manifest: Manifest) -> tuple[Resource | None, list[Problem]]:
        """The newest schema admits the resource, whichever revision's templates then render it."""
        resource, problems = admit_stored(manifest, self.pack)
        if resource and revision is not self.pack:
            resource = for_revision(resource, self.pack, revision)
        return resource, problems

    @property
    def is_settled(self) -> bool:
        """Only then does the old spec say what runs. Else a revert could be taken for a downgrade."""
        if self.old is None:
            return False
        ready = condition(self.old, "Ready")
        is_current = StoredStatus.of(self.old).observed_generation == self.old["metadata"].get("generation")
        # A driver has other reasons for being Ready while nothing runs.
        return is_current and (ready.get("status"), ready.get("reason")) == ("True", Reason.READY.text)


def judge(proposal: Proposal) -> Verdict:
    """Raises CannotTell or TooSlow."""
    verdicts = [_judge_with(revision, proposal) for revision in proposal.revisions]
    if all(verdict.refusals for verdict in verdicts):
        if not marks.is_set(proposal.new, names.PAUSED):
            return verdicts[0]
        return Verdict(warnings=[f"once resumed, it may stall: {text}" for text in verdicts[0].refusals])
    doubts = [
        f"on the revision {revision.digest} of its pack, it would stall: {text}"
        for revision, verdict in zip(proposal.revisions, verdicts, strict=True)
        for text in verdict.refusals
    ]
    return Verdict(warnings=[*doubts, *verdicts[0].warnings])


def _judge_with(revision: Pack, proposal: Proposal) -> Verdict:
    resource, problems = proposal.as_seen_by(revision, proposal.new)
    if resource is None:
        return Verdict([str(problem) for problem in problems if not problem.is_warning])
    running = None
    if proposal.old and proposal.is_settled:
        running, _ = proposal.as_seen_by(revision, proposal.old)
    evaluation = _evaluate(revision, resource, running or resource, proposal)
    if isinstance(evaluation, Finding):
        return Verdict([str(problem) for problem in evaluation.problems])
    verdict = _by_the_schemas(evaluation, proposal)
    decision = evaluation.decision
    if (
        verdict.refusals
        or not decision
        or decision.state is not State.STALLED
        or evaluation.rendering.awaited
    ):
        return verdict
    message = evaluation.redactor.text(decision.message)
    # The facts are assumed. They count only if they also explain why the resource is Ready now.
    before = _evaluate(revision, running, running, proposal) if running else None
    if isinstance(before, Evaluation) and before.decision and before.decision.state is State.READY:
        return Verdict([message])
    return Verdict(warnings=[*verdict.warnings, f"it may stall: {message}"])


def _evaluate(pack: Pack, resource: Resource, running: Resource, proposal: Proposal) -> Evaluation | Finding:
    """A Finding has the mistakes that stall the resource."""
    redactor = Redactor()
    observed = Observed(
        resource,
        proposal.served.settings,
        facts=pack.driver.settled(running) if pack.driver else None,
        now=time.time(),
        last_ready_spec=StoredStatus.of(resource.manifest).last_ready_spec,
        application=Application(why_no_pods="admission sees no pods"),
        progress=Progress.of(resource.manifest, pack),
        avoids_guesses=True,
        new_value=lambda length: token_hex(length)[:length],
        redactor=redactor,
    )
    evaluation = evaluate(pack, observed, _RENDER_SECONDS)
    if isinstance(evaluation, Evaluation):
        return evaluation
    problems = [replace(item, message=redactor.text(item.message)) for item in evaluation.problems]
    mistakes = tuple(item for item in problems if item.category is not Category.TRANSIENT)
    if not mistakes:
        raise CannotTell(problems[0].message if problems else redactor.text(evaluation.message))
    return replace(evaluation, problems=mistakes)


def _by_the_schemas(evaluation: Evaluation, proposal: Proposal) -> Verdict:
    # A run-once Job that has run is never applied again.
    objects = [
        item
        for item in evaluation.objects
        if not (proposal.old and marks.is_set(item.manifest, names.RUN_ONCE))
    ]
    refusals, warnings = [], []
    for item, problem in proposal.served.mistakes_in(objects):
        text = evaluation.redactor.text(str(item.locate(problem)))
        if problem.is_warning or (problem.category is Category.WELL_TYPED and not proposal.knows_every_field):
            warnings.append(f"it may stall: {text}")
        else:
            refusals.append(text)
    return Verdict(refusals, warnings)


@dataclass(frozen=True)
class _TimedComparison(Comparison):
    # By the monotonic clock. A resource may have thousands of others below it.
    deadline: float = 0

    def run(self, old: InputResource | None, new: InputResource | None) -> list[ResourceDiff]:
        return super().run(old, new) if time.monotonic() < self.deadline else []


def consequences(proposal: Proposal, deadline: float) -> list[str]:
    """What `diff --base` would say of the pods and the data, the gravest first."""
    if proposal.old is None or marks.is_set(proposal.new, names.PAUSED):
        return []
    revision, good = proposal.revisions[0], StoredStatus.of(proposal.old).last_good_render
    applied = proposal.old | {"spec": good.spec} if good and good.spec is not None else proposal.old
    old, new = (proposal.as_seen_by(revision, manifest)[0] for manifest in (applied, proposal.new))
    if not (old and new):
        return []
    served = replace(proposal.served, now=time.time(), checks_objects=False)
    diffs = _TimedComparison(served, served, deadline=deadline).run(
        InputResource(old, revision, _NO_FILE), InputResource(new, revision, _NO_FILE)
    )
    return list(_in_words(diffs, is_settled=proposal.is_settled))


def _in_words(diffs: Sequence[ResourceDiff], *, is_settled: bool) -> Iterator[str]:
    for concern in _WARNED_OF:
        for item in (item for diff in diffs for item in diff.consequences if item.concern is concern):
            if concern is Concern.STEPS:
                yield f"steps: {'; '.join(step.text for step in item.steps)}"
                yield item.message
            elif concern is not Concern.REFUSED:
                yield item.message
            elif is_settled:
                yield f"it may stall: {item.message}"
