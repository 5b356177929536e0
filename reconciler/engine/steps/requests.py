"""Takes on, refuses and ends requests. Pure."""

from dataclasses import replace

from reconciler.driver import Request, RequestProgress, RequestState
from reconciler.engine.conditions import clip
from reconciler.engine.steps.progress import Progress, RequestRecord
from reconciler.engine.stored_status import StoredStatus
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Manifest, annotation, is_being_deleted, seconds_at, timestamp
from reconciler.manifests.problems import InputError
from reconciler.packs.pack import Pack
from reconciler.packs.steps.requests import id_in, parse_request, words_of

MAX_KEPT = 20


def with_new_requests(progress: Progress, live: Manifest, pack: Pack, now: float) -> Progress:
    """Ends the running request if it cannot go on, or else answers the annotation."""
    if (running := progress.running) and (why := _why_it_ends(running, progress, live, pack, now)):
        return answered(progress, RequestProgress(RequestState.FAILED, why), now)
    text = annotation(live, names.REQUEST) if pack.definition.requests else None
    if not text or any(item.request.id == id_in(text) for item in progress.requests):
        return progress
    request, refusal = Request(id_in(text), ""), None
    try:
        request = parse_request(words_of(text), pack.definition.requests)
    except InputError as error:
        refusal = str(error)
    if StoredStatus.of(live).is_new:
        refusal = (
            "it was there before the resource's first status, so it may be a copy: ask again, with a new id"
        )
    elif is_being_deleted(live):
        refusal = "the resource is being deleted"
    if refusal:
        record = RequestRecord(request, RequestState.REFUSED, clip(refusal), timestamp(now), timestamp(now))
    elif progress.running or progress.current or marks.is_set(live, names.PAUSED):
        return progress
    else:
        record = RequestRecord(request, RequestState.RUNNING, "it has begun", timestamp(now))
    older = progress.requests[: 1 - MAX_KEPT]
    kept = [item for item in progress.requests if item not in older or item is progress.running]
    return replace(progress, requests=(*kept, record))


def answered(progress: Progress, answer: RequestProgress, now: float) -> Progress:
    """For the running request."""
    if (running := progress.running) is None:
        return progress
    goes_on = answer.state is RequestState.RUNNING
    request = replace(running.request, notes=answer.notes if goes_on else {})
    return progress.with_request(
        RequestRecord(
            request, answer.state, clip(answer.message), running.since, "" if goes_on else timestamp(now)
        )
    )


def _why_it_ends(
    running: RequestRecord, progress: Progress, live: Manifest, pack: Pack, now: float
) -> str | None:
    rule = pack.definition.requests.get(running.request.name)
    if is_being_deleted(live):
        return "the resource is being deleted"
    if progress.current:
        return None
    if rule is None:
        return "the pack no longer has this request"
    is_late = now > seconds_at(running.since) + rule.timeout + 1
    return f"it did not finish within {rule.timeout} s: {running.message}" if is_late else None
