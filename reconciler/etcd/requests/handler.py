"""The course that every request takes: it is refused, waits, or notes a plan, and is then followed up."""

from abc import ABC, abstractmethod

from reconciler.driver import Request, RequestProgress, RequestState, State
from reconciler.etcd import diagnosis
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.disasters import recovery, recovery_requests
from reconciler.etcd.names import pod_name, pod_names
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.requested import RequestName, plan_of
from reconciler.etcd.steps.joining import missing
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Manifest

# How long a request waits to begin. It holds up all others, and nobody expects it to strike much later.
PATIENCE_SECONDS = 300


def succeeded(message: str) -> RequestProgress:
    return RequestProgress(RequestState.SUCCEEDED, message)


def failed(message: str) -> RequestProgress:
    return RequestProgress(RequestState.FAILED, message)


def refused(message: str) -> RequestProgress:
    return RequestProgress(RequestState.REFUSED, message)


class Handler(ABC):
    """Answers the running request, for one pass. `verdict` is that pass's summary of the cluster."""

    def __init__(self, state: ClusterState, request: Request, verdict: Verdict) -> None:
        self.state, self.request, self.verdict = state, request, verdict
        self.name = RequestName(request.name)
        self.plan = plan_of(state, self.name)

    def why_refused(self) -> str | None:
        """What waiting will not change."""
        return self.why_no_cluster()

    def why_not_yet(self) -> str | None:
        return None

    @abstractmethod
    def new_plan(self) -> Manifest: ...

    @abstractmethod
    def follow_up(self) -> RequestProgress:
        """Once the plan is in status."""

    def answer(self) -> RequestProgress:
        if self.plan:
            return self.follow_up()
        if why := self.why_refused():
            return refused(why)
        if (why := self.why_not_yet()) is None:
            return self.running("it has begun", self.new_plan())
        now, since = int(self.state.facts.now), self.request.notes.get("waitingSince")
        since = since if isinstance(since, int) else now
        if now - since > PATIENCE_SECONDS:
            return refused(f"it could not begin within {PATIENCE_SECONDS // 60} minutes: {why}")
        return RequestProgress(RequestState.RUNNING, f"waiting to begin: {why}", {"waitingSince": since})

    def running(self, message: str, plan: Manifest | None = None) -> RequestProgress:
        if marks.is_set(self.state.resource.manifest, names.PAUSED):
            message = f"the resource is paused; {message}"
        return RequestProgress(RequestState.RUNNING, message, {"plan": plan or self.plan})

    def unfinished(self, so_far: str, plan: Manifest | None = None) -> RequestProgress:
        """Fails once only a recovery helps, as a running request would hold that one up."""
        if why := self.why_no_cluster():
            return failed(f"{so_far}, but {why}")
        return self.running("; ".join(filter(None, [so_far, self.trouble()])), plan)

    def trouble(self) -> str:
        readiness, reason, message = self.verdict
        if readiness is State.STALLED or reason in ("StepNotSafe", "Joining"):
            return message
        return "; ".join(diagnosis.problems(self.state))

    def why_no_cluster(self) -> str | None:
        state = self.state
        if state.phase is ClusterPhase.RECOVERING:
            return "a recovery is under way: ask again once it is done"
        if state.is_hibernating or not (state.size or state.facts.pods):
            return "the cluster hibernates: raise spec.size, and ask again"
        if state.phase is not ClusterPhase.FORMED:
            return f"no cluster runs ({self.verdict[1]}): ask again once the resource is Ready"
        if state.leader is None and recovery_requests.candidates(state) is not None:
            return f"the cluster has lost data, and has no quorum: {recovery.RUNBOOK}"
        return None


class MemberHandler(Handler):
    """For a request that works on the member that its parameter names, or else on all."""

    @property
    def targets(self) -> list[int]:
        name = self.request.parameters.get("member")
        return [at for at in range(self.state.size) if name in (None, self.name_of(at))]

    def name_of(self, ordinal: int) -> str:
        return pod_name(self.state.resource, ordinal)

    def why_refused(self) -> str | None:
        if why := self.why_no_cluster():
            return why
        if not self.state.size:
            return "spec.size is 0: raise it, and ask again"
        members = pod_names(self.state.resource, range(self.state.size))
        name = self.request.parameters.get("member")
        return None if self.targets else f'there is no member "{name}": name one of {members}'

    def why_not_steady(self, may_be_unhealthy: list[int]) -> str | None:
        state = self.state
        if state.leader is None:
            return f"no quorum confirms a leader: {self.trouble() or 'the members do not agree'}"
        if state.membership.foreign_members:
            return self.trouble()
        if unhealthy := state.voters - state.healthy - set(may_be_unhealthy):
            return f"{pod_names(state.resource, unhealthy)} must be healthy first: {self.trouble()}"
        changing = {*missing(state), *(at for at in state.listed if at >= state.size)}
        if changing := changing | (state.listed.keys() - state.voters):
            return f"{pod_names(state.resource, changing)} must first finish joining or leaving"
        return None

    def scaled_away(self) -> RequestProgress:
        return failed(f"spec.size no longer includes {', '.join(self.plan)}")
