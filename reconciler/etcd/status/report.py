"""The status fields and conditions that describe the running cluster."""

from reconciler.driver import Condition
from reconciler.etcd.diagnosis import overdue, problems
from reconciler.etcd.join import progress
from reconciler.etcd.join.checks import old_problems
from reconciler.etcd.names import client_url, pod_name, pod_names
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.records import Stage
from reconciler.manifests.objects import Json, Manifest


def leader_id(state: ClusterState) -> str | None:
    """The leader that most members name. Without quorum, none names one after an election timeout."""
    named = [answer.leader_id for answer in state.answers.values() if answer.leader_id]
    return max(named, key=named.count, default=None)


def status_fields(state: ClusterState) -> dict[str, Json]:
    resource, pods = state.resource, state.facts.pods
    is_formed = state.has_cluster or bool(state.status.get("bootstrapped"))
    members = _members(state)
    return {
        "bootstrapped": is_formed,
        "clusterID": state.cluster_id if is_formed else None,
        "endpoint": client_url(resource, state.is_tls),
        "currentReplicas": len(pods),
        "readyReplicas": sum(pod.is_ready for pod in pods.values()),
        "memberCount": len(members),
        "currentVersion": state.current_version if is_formed else None,
        "leaderID": leader_id(state),
        "members": members or None,
    }


def _members(state: ClusterState) -> list[Manifest]:
    last_seen = {member["id"]: member for member in state.status.get("members", ())}
    if state.members is None:
        return [member | {"isHealthy": False, "isLeader": False} for member in last_seen.values()]
    answers = {answer.member_id: answer for answer in [*state.answers.values(), *state.old.answers.values()]}
    leader = leader_id(state) or next((answer.leader_id for answer in state.old.answers.values()), None)
    names = {member.id: pod_name(state.resource, at) for at, member in state.listed.items()}
    return [
        {
            "id": member.id,
            "name": names.get(member.id, member.name),
            "version": answers[member.id].version
            if member.id in answers
            else last_seen.get(member.id, {}).get("version"),
            "isHealthy": member.id in answers and answers[member.id].leader_id is not None,
            "isLearner": member.is_learner,
            "isLeader": member.id == leader,
        }
        for member in sorted(state.members, key=lambda member: member.peer_url)
    ]


def conditions(state: ClusterState) -> list[Condition]:
    unhealthy = problems(state) if state.has_cluster else []
    unhealthy += old_problems(state) if progress.for_templates(state) else []
    if state.phase is ClusterPhase.RECOVERING:
        unhealthy = ["no member serves during a recovery", *overdue(state, state.facts.pods)]
    outdated = pod_names(state.resource, (at for at, pod in state.facts.pods.items() if pod.is_outdated))
    return [
        _available(state),
        _permits(state),
        Condition(
            "Degraded",
            bool(unhealthy),
            "MembersUnhealthy" if unhealthy else "NoMemberUnhealthy",
            "; ".join(unhealthy),
        ),
        Condition("RestartPending", True, "PodTemplateChanged", f"still to be restarted: {outdated}")
        if outdated
        else Condition("RestartPending", False, "UpToDate"),
    ]


def _permits(state: ClusterState) -> Condition:
    if permitted := [at for at, record in state.records.items() if record.stage is Stage.PERMITTED]:
        names = pod_names(state.resource, permitted)
        message = f"{names} may start with an empty volume: do not pause or stop the reconciler now"
        return Condition("EmptyStartPermitted", True, "Joining", message)
    return Condition("EmptyStartPermitted", False, "NoPermit")


def _available(state: ClusterState) -> Condition:
    if state.alarms:
        return Condition("Available", False, "Alarm", f"etcd refuses writes: {', '.join(state.alarms)}")
    if leader_id(state):
        return Condition("Available", True, "HasQuorum", "the cluster has a leader")
    if (
        sum(metrics.has_leader for at, metrics in state.facts.metrics.items() if at in state.voters)
        >= state.quorum
    ):
        return Condition("Available", True, "HasQuorum", "the members' metrics show a leader")
    if state.is_hibernating:
        return Condition("Available", False, "Hibernating", "spec.size is 0")
    if not state.has_cluster or (state.join and not state.voters):
        return Condition("Available", False, "NotStarted", "the cluster has not started")
    unheard = [at for at, pod in state.facts.pods.items() if pod.is_ready and at not in state.answers]
    if len(unheard) >= state.quorum and not state.answers:
        return Condition(
            "Available", None, "Unreachable", "the pods are ready, but the reconciler gets no answer"
        )
    message = f"no leader: {state.quorum} of {state.votes} members must be in touch"
    return Condition("Available", False, "NoQuorum", message)
