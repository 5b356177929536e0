"""The status fields and conditions that describe the running cluster."""

from reconciler.driver import Condition, Resource
from reconciler.etcd.facts import CLIENT_PORT, Facts, peer_url, pod_name
from reconciler.etcd.records import Stage
from reconciler.etcd.survey import Phase, Survey
from reconciler.manifests.objects import Json, Manifest


def leader_id(found: Survey) -> str | None:
    """A member drops its leader within an election timeout of losing quorum, and so does the leader."""
    named = [answer.leader_id for answer in found.answers.values() if answer.leader_id]
    return max(named, key=named.count, default=None)


def alarms(found: Survey) -> list[str]:
    return sorted({alarm for answer in found.answers.values() for alarm in answer.alarms})


def troubles(resource: Resource, facts: Facts, found: Survey) -> list[str]:
    """One sentence for each member that is not serving."""
    sentences = ((pod_name(resource, at), _trouble(facts, found, at)) for at in range(found.size))
    return [f"{name} {trouble}" for name, trouble in sentences if trouble]


def _trouble(facts: Facts, found: Survey, ordinal: int) -> str | None:
    if ordinal not in facts.pods:
        return "has no pod"
    if facts.pods[ordinal].is_left_over:
        return "is stopping"
    if ordinal in facts.silences:
        return f"does not answer ({facts.silences[ordinal]})"
    if ordinal not in facts.answers:
        return facts.pods[ordinal].trouble
    if ordinal not in found.answers:
        return f"belongs to the cluster {facts.answers[ordinal].cluster_id}"
    if found.answers[ordinal].leader_id is None:
        return "has no leader"
    return None if facts.pods[ordinal].is_ready else "is not ready yet"


def status_fields(resource: Resource, facts: Facts, found: Survey) -> dict[str, Json]:
    is_formed = found.phase is Phase.FORMED or bool(resource.status.get("bootstrapped"))
    members = _members(resource, found)
    return {
        "bootstrapped": is_formed,
        "clusterID": found.cluster_id if is_formed else None,
        "endpoint": f"http://{resource.name}-client.{resource.namespace}.svc:{CLIENT_PORT}",
        "currentReplicas": len(facts.pods),
        "readyReplicas": sum(pod.is_ready for pod in facts.pods.values()),
        "memberCount": len(members),
        "currentVersion": found.version if is_formed else None,
        "leaderID": leader_id(found),
        "members": members or None,
    }


def _members(resource: Resource, found: Survey) -> list[Manifest]:
    last_seen = {member["id"]: member for member in resource.status.get("members", ())}
    if found.members is None:
        return [member | {"isHealthy": False, "isLeader": False} for member in last_seen.values()]
    answers = {answer.member_id: answer for answer in found.answers.values()}
    names = {peer_url(resource, at): pod_name(resource, at) for at in range(found.size)}
    return [
        {
            "id": member.id,
            "name": names.get(member.peer_url, member.name),
            "version": answers[member.id].version
            if member.id in answers
            else last_seen.get(member.id, {}).get("version"),
            "isHealthy": member.id in answers and answers[member.id].leader_id is not None,
            "isLearner": member.is_learner,
            "isLeader": member.id == leader_id(found),
        }
        for member in sorted(found.members, key=lambda member: member.peer_url)
    ]


def conditions(resource: Resource, facts: Facts, found: Survey) -> list[Condition]:
    sick = troubles(resource, facts, found) if found.phase is Phase.FORMED else []
    outdated = [pod_name(resource, at) for at, pod in facts.pods.items() if pod.is_outdated]
    restart = f"{', '.join(outdated)}: delete these pods one at a time, each once the resource is Ready again"
    return [
        _available(facts, found),
        _permits(resource, facts),
        Condition(
            "Degraded", bool(sick), "MembersUnhealthy" if sick else "NoMemberUnhealthy", "; ".join(sick)
        ),
        Condition("RestartPending", True, "PodTemplateChanged", restart)
        if outdated
        else Condition("RestartPending", False, "UpToDate"),
    ]


def _permits(resource: Resource, facts: Facts) -> Condition:
    stages = {
        pod_name(resource, at): volume.record and volume.record.stage for at, volume in facts.volumes.items()
    }
    if permitted := [name for name, stage in stages.items() if stage is Stage.PERMITTED]:
        message = (
            f"{', '.join(permitted)} may start with an empty volume: do not pause or stop the reconciler now"
        )
        return Condition("EmptyStartPermitted", True, "Joining", message)
    return Condition("EmptyStartPermitted", False, "NoPermit")


def _available(facts: Facts, found: Survey) -> Condition:
    if raised := alarms(found):
        return Condition("Available", False, "Alarm", f"etcd refuses writes: {', '.join(raised)}")
    if leader_id(found):
        return Condition("Available", True, "HasQuorum", "the cluster has a leader")
    if found.phase is not Phase.FORMED:
        return Condition("Available", False, "NotStarted", "the cluster has not started")
    unheard = [at for at, pod in facts.pods.items() if pod.is_ready and at not in found.answers]
    if len(unheard) >= found.quorum and not found.answers:
        return Condition(
            "Available", None, "Unreachable", "the pods are ready, but the reconciler gets no answer"
        )
    return Condition(
        "Available", False, "NoQuorum", f"no leader: {found.quorum} of {found.size} members must be in touch"
    )
