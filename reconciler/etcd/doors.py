"""Puts together the way to a member."""

from reconciler.driver import Resource
from reconciler.etcd.facts import Door, Facts, Passwords
from reconciler.etcd.names import host_name

# The cheapest request that needs a login where authentication is on.
LOCAL_READ = {"key": "AA==", "serializable": True, "keys_only": True}


def door_to(resource: Resource, facts: Facts, ordinal: int) -> Door:
    pod, answer = facts.pods[ordinal], facts.answers.get(ordinal)
    in_use = facts.tls.in_use if facts.tls and pod.trust is not None else None
    return Door(
        pod=pod.manifest,
        host_name=host_name(resource, ordinal),
        passwords=facts.passwords or Passwords(),
        member_id=answer.member_id if answer else None,
        client=in_use.client if in_use else None,
        authorities=in_use.authorities if in_use else "",
    )
