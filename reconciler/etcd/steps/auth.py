"""Keeps etcd's authentication, and root's password, as the spec has them."""

from reconciler.driver import PlannedStep
from reconciler.etcd.actions.commands import DisableAuth, SetRootPassword
from reconciler.etcd.actions.objects import SecretWrite, Step, WriteSecret
from reconciler.etcd.names import password_store_name
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.records import PREFIX
from reconciler.etcd.steps.leadership import leader_endpoint
from reconciler.manifests.objects import annotation

_TOKEN = PREFIX + "token"


def authenticate(state: ClusterState) -> Step | None:
    """Authentication that someone turned on by hand is left alone."""
    passwords, resource = state.facts.passwords, state.resource
    if passwords is None or state.leader is None or "CORRUPT" in state.alarms:
        return None
    # The Secret outlives a cluster whose claims are deleted, so it counts only with this cluster's token.
    is_ours = passwords.store is not None and annotation(passwords.store, _TOKEN) == (state.token or "")
    if "auth" not in state.spec and passwords.store and is_ours:
        message, endpoint = "turned authentication off", leader_endpoint(state)
        return DisableAuth(reason="AuthDisabled", message=message, endpoint=endpoint, store=passwords.store)
    is_on = state.answers[state.leader].is_auth_on
    is_in_force = passwords.in_use == passwords.wanted and passwords.tried == ()
    if passwords.wanted is None or (is_on and is_ours and is_in_force):
        return None
    entries = {"password": passwords.wanted, "tried": None}
    name, note = password_store_name(resource), {_TOKEN: state.token or ""}
    return SetRootPassword(
        reason="RootPasswordSet" if is_on else "AuthEnabled",
        message="set root's password" if is_on else "turned authentication on",
        endpoint=leader_endpoint(state),
        store=SecretWrite(resource, name, passwords.store, lambda: entries, note),
        turns_auth_on=not is_on,
    )


def note_old_password(state: ClusterState) -> Step | None:
    """Stores the password that a cluster which is being joined has accepted. etcd is not changed."""
    passwords = state.facts.passwords
    if passwords is None or not any(seen.takes_password for seen in state.facts.old):
        return None
    token = state.token or state.resource.uid
    if (
        passwords.in_use == passwords.wanted
        and passwords.store
        and annotation(passwords.store, _TOKEN) == token
    ):
        return None
    entries, name = {"password": passwords.wanted, "tried": None}, password_store_name(state.resource)
    return WriteSecret(
        reason="RootPasswordNoted",
        message=f"noted root's present password in the Secret {name}",
        write=SecretWrite(state.resource, name, passwords.store, lambda: entries, {_TOKEN: token}),
        needs_objects_applied=False,
    )


def pending_switch(state: ClusterState) -> PlannedStep | None:
    """For previews, which may have no passwords to run `authenticate` with."""
    if state.leader is None or state.phase is not ClusterPhase.FORMED:
        return None
    passwords, is_on = state.facts.passwords, state.answers[state.leader].is_auth_on
    if "auth" in state.spec and not is_on:
        return PlannedStep("AuthEnabled", "turn authentication on")
    if "auth" not in state.spec and is_on and (passwords is None or passwords.store):
        return PlannedStep("AuthDisabled", "turn authentication off, which opens every key to every client")
    return None


def awaited_password(state: ClusterState) -> str | None:
    passwords = state.facts.passwords
    if "auth" not in state.spec or passwords is None or passwords.wanted:
        return None
    return f"waiting for the Secret {state.spec['auth']['rootSecret']} to have the key password"
