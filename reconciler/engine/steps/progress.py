"""`status.steps` and `status.requests`: how far the steps have come, so that any leader can go on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from reconciler.driver import Request, RequestState
from reconciler.manifests.objects import Json, Manifest, dig, seconds_at
from reconciler.manifests.schemas.validation import PRESERVE_UNKNOWN
from reconciler.packs.pack import Pack
from reconciler.packs.schema.status import PROGRESS_FIELDS, REQUESTS, STEPS

DELETION = "deletion"
# The reasons of a step's Events.
STEP_STARTED, STEP_REPEATED = "StepStarted", "StepRepeated"
_MAX_DONE = 2000


def _present(fields: Manifest) -> Manifest:
    return {key: value for key, value in fields.items() if value}


@dataclass(frozen=True)
class CurrentStep:
    name: str
    since: str
    timeout: int
    # A digest of the spec, the pack and all else whose change lets a stopped sequence go on.
    epoch: str
    # Counts how often it was sent, so that each outcome belongs to one sending.
    attempt: int = 1
    # It is known to have been carried out.
    is_sent: bool = False
    is_retried: bool = False
    pod: str = ""
    # For a restart: the pod that must go, and what makes the new one, as Kind/name.
    old_uid: str = ""
    workload: str = ""
    expect: Mapping[str, Mapping[str, Json]] = field(default_factory=dict)
    record: Mapping[str, Json] = field(default_factory=dict)

    @property
    def deadline(self) -> float:
        # `since` is rounded down.
        return seconds_at(self.since) + self.timeout + 1

    @property
    def sending(self) -> tuple[str, str, int]:
        return self.name, self.since, self.attempt

    def as_field(self) -> Manifest:
        # Status cannot hold a null, so the keys that the step removes are listed apart.
        return {"name": self.name, "since": self.since, "sent": self.is_sent} | _present(
            {
                "timeoutSeconds": self.timeout,
                "epoch": self.epoch,
                "attempt": self.attempt,
                "retry": self.is_retried,
                "pod": self.pod,
                "oldUID": self.old_uid,
                "workload": self.workload,
                "expect": self.expect,
                "record": {key: value for key, value in self.record.items() if value is not None},
                "forget": sorted(key for key, value in self.record.items() if value is None),
            }
        )

    @classmethod
    def of(cls, stored: Manifest) -> "CurrentStep":
        return cls(
            name=stored["name"],
            since=stored["since"],
            timeout=stored["timeoutSeconds"],
            epoch=stored["epoch"],
            attempt=stored["attempt"],
            is_sent=stored["sent"],
            is_retried=stored.get("retry", False),
            pod=stored.get("pod", ""),
            old_uid=stored.get("oldUID", ""),
            workload=stored.get("workload", ""),
            expect=stored.get("expect", {}),
            record=stored.get("record", {}) | dict.fromkeys(stored.get("forget", ())),
        )


@dataclass(frozen=True)
class Failure:
    step: str
    message: str
    epoch: str


@dataclass(frozen=True)
class RequestRecord:
    request: Request
    state: RequestState
    message: str
    since: str
    ended: str = ""

    def as_field(self) -> Manifest:
        request = self.request
        fields = {"id": request.id, "name": request.name, "parameters": request.parameters}
        fields |= {"state": self.state.value, "message": self.message, "since": self.since}
        return _present(fields | {"ended": self.ended, "notes": request.notes})

    @classmethod
    def of(cls, stored: Manifest) -> "RequestRecord":
        request = Request(
            stored["id"], stored.get("name", ""), stored.get("parameters", {}), stored.get("notes", {})
        )
        return cls(
            request,
            RequestState(stored["state"]),
            stored.get("message", ""),
            stored["since"],
            stored.get("ended", ""),
        )


@dataclass(frozen=True)
class Progress:
    current: CurrentStep | None = None
    failure: Failure | None = None
    # The names of the steps that are done, and what they were for: a request, the deletion, or an epoch.
    done: tuple[str, ...] = ()
    done_for: str = ""
    recorded: Mapping[str, Json] = field(default_factory=dict)
    requests: tuple[RequestRecord, ...] = ()

    @property
    def running(self) -> RequestRecord | None:
        return next((item for item in self.requests if item.state is RequestState.RUNNING), None)

    def purpose(self, epoch: str, *, is_deleted: bool) -> str:
        return DELETION if is_deleted else f"request {self.running.request.id}" if self.running else epoch

    def done_so_far(self, purpose: str) -> tuple[str, ...]:
        return self.done if self.done_for == purpose else ()

    def after(self, name: str, record: Mapping[str, Json], purpose: str) -> "Progress":
        """Once a step is done."""
        recorded = {key: value for key, value in {**self.recorded, **record}.items() if value is not None}
        done = (*self.done_so_far(purpose), name)[-_MAX_DONE:]
        return replace(self, current=None, done=done, done_for=purpose, recorded=recorded)

    def with_request(self, changed: RequestRecord) -> "Progress":
        requests = (changed if item.request.id == changed.request.id else item for item in self.requests)
        return replace(self, requests=tuple(requests))

    def as_fields(self) -> Manifest:
        steps = {
            "current": self.current and self.current.as_field(),
            "failure": self.failure and vars(self.failure),
            "done": list(self.done),
            "doneFor": self.done and self.done_for,
            "recorded": self.recorded,
        }
        return _present({STEPS: _present(steps), REQUESTS: [item.as_field() for item in self.requests]})

    @classmethod
    def of(cls, resource: Manifest, pack: Pack) -> "Progress":
        """Also for a pack that has dropped its steps, so that a revert finds what was recorded."""
        status = dig(resource, "status", default={})
        ours = {key: status[key] for key in PROGRESS_FIELDS if key in status and is_ours(key, pack)}
        if not ours:
            return NO_PROGRESS
        try:
            return cls._of(ours.get(STEPS, {}), ours.get(REQUESTS, ()))
        except (LookupError, TypeError, ValueError, AttributeError):
            if pack.progress_fields:
                raise
            return NO_PROGRESS  # an earlier revision had a field of its own by such a name

    @classmethod
    def _of(cls, steps: Manifest, requests: Sequence[Manifest]) -> "Progress":
        return cls(
            current=CurrentStep.of(steps["current"]) if "current" in steps else None,
            failure=Failure(**steps["failure"]) if "failure" in steps else None,
            done=tuple(steps.get("done", ())),
            done_for=steps.get("doneFor", ""),
            recorded=steps.get("recorded", {}),
            requests=tuple(map(RequestRecord.of, requests)),
        )


NO_PROGRESS = Progress()


def is_ours(name: str, pack: Pack) -> bool:
    """False for a status field that an older pack may write itself."""
    schema = pack.definition.status_schema
    return name in pack.progress_fields or not (
        name in schema.get("properties", {}) or schema.get(PRESERVE_UNKNOWN)
    )
