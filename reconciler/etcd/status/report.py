"""The status fields and conditions that describe the running cluster."""

from reconciler.driver import Condition
from reconciler.etcd.diagnosis import overdue, troubles
from reconciler.etcd.names import CLIENT_PORT, pod_name, pod_names
from reconciler.etcd.state.cluster import Phase, Survey
from reconciler.etcd.state.records import Stage
from reconciler.manifests.objects import Json, Manifest


def leader_id(found: Survey) -> str | None:
    """A member drops its leader within an election timeout of losing quorum, and so does the leader."""
    named = [answer.leader_id for answer in found.answers.values() if answer.leader_id]
    return max(named, key=named.count, default=None)


def status_fields(found: Survey) -> dict[str, Json]:
    resource, pods = found.resource, found.facts.pods
    is_formed = found.phase is Phase.FORMED or bool(found.status.get("bootstrapped"))
    members, scheme = _members(found), "https" if found.is_tls else "http"
    return {
        "bootstrapped": is_formed,
        "clusterID": found.cluster_id if is_formed else None,
        "endpoint": f"{scheme}://{resource.name}-client.{resource.namespace}.svc:{CLIENT_PORT}",
        "currentReplicas": len(pods),
        "readyReplicas": sum(pod.is_ready for pod in pods.values()),
        "memberCount": len(members),
        "currentVersion": found.current_version if is_formed else None,
        "leaderID": leader_id(found),
        "members": members or None,
    }


def _members(found: Survey) -> list[Manifest]:
    last_seen = {member["id"]: member for member in found.status.get("members", ())}
    if found.members is None:
        return [member | {"isHealthy": False, "isLeader": False} for member in last_seen.values()]
    answers, leader = {answer.member_id: answer for answer in found.answers.values()}, leader_id(found)
    names = {member.id: pod_name(found.resource, at) for at, member in found.listed.items()}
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
        for member in sorted(found.members, key=lambda member: member.peer_url)
    ]


def conditions(found: Survey) -> list[Condition]:
    sick = troubles(found) if found.phase is Phase.FORMED else []
    if found.phase is Phase.RECOVERING:
        sick = ["no member serves during a recovery", *overdue(found, found.facts.pods)]
    outdated = pod_names(found.resource, (at for at, pod in found.facts.pods.items() if pod.is_outdated))
    return [
        _available(found),
        _permits(found),
        Condition(
            "Degraded", bool(sick), "MembersUnhealthy" if sick else "NoMemberUnhealthy", "; ".join(sick)
        ),
        Condition("RestartPending", True, "PodTemplateChanged", f"still to be restarted: {outdated}")
        if outdated
        else Condition("RestartPending", False, "UpToDate"),
    ]


def _permits(found: Survey) -> Condition:
    if permitted := [at for at, record in found.records.items() if record.stage is Stage.PERMITTED]:
        names = pod_names(found.resource, permitted)
        message = f"{names} may start with an empty volume: do not pause or stop the reconciler now"
        return Condition("EmptyStartPermitted", True, "Joining", message)
    return Condition("EmptyStartPermitted", False, "NoPermit")


def _available(found: Survey) -> Condition:
    if found.alarms:
        return Condition("Available", False, "Alarm", f"etcd refuses writes: {', '.join(found.alarms)}")
    if leader_id(found):
        return Condition("Available", True, "HasQuorum", "the cluster has a leader")
    if (
        sum(vitals.has_leader for at, vitals in found.facts.vitals.items() if at in found.voters)
        >= found.quorum
    ):
        return Condition("Available", True, "HasQuorum", "the members' metrics show a leader")
    if found.is_hibernating:
        return Condition("Available", False, "Hibernating", "spec.size is 0")
    if found.phase is not Phase.FORMED:
        return Condition("Available", False, "NotStarted", "the cluster has not started")
    unheard = [at for at, pod in found.facts.pods.items() if pod.is_ready and at not in found.answers]
    if len(unheard) >= found.quorum and not found.answers:
        return Condition(
            "Available", None, "Unreachable", "the pods are ready, but the reconciler gets no answer"
        )
    message = f"no leader: {found.quorum} of {len(found.voters)} members must be in touch"
    return Condition("Available", False, "NoQuorum", message)
