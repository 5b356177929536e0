"""Keeps etcd's users, and their Secrets, as spec.auth.users has them. Other users are left alone."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from reconciler.driver import State
from reconciler.etcd import tls
from reconciler.etcd.actions.objects import DeleteSecret, SecretWrite, Step, WriteSecret
from reconciler.etcd.actions.users import ChangeUser
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.names import client_url
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.records import PREFIX
from reconciler.etcd.state.users import (
    MAX_PASSWORD_BYTES,
    USER,
    User,
    UserSecrets,
    declared_users,
    issued_name,
    secret_name,
)
from reconciler.etcd.steps.leadership import leader_endpoint
from reconciler.manifests.objects import Manifest, annotation
from reconciler.manifests.secrets import text_in

_NOBODY = User()
# On the headless Service. A revision of the pack that lacks it also drops `users` from the spec,
# which must not be taken for a wish to delete them.
_DECLARED = PREFIX + "users"


def steps(state: ClusterState, desired: Sequence[Manifest]) -> Iterator[Step | None]:
    """A Secret is written before its user and deleted after it, so that no crash loses a password."""
    if state.phase is not ClusterPhase.FORMED:
        return
    declared, listed, held = declared_users(state.resource), state.facts.users, state.facts.user_secrets
    for name in sorted(declared.keys() & (held or {}).keys()):
        if held and not (listed and listed.get(name, _NOBODY).is_foreign):
            yield _write_secret(state, name, held[name])
    if listed is None or state.leader is None or "CORRUPT" in state.alarms:
        return
    is_auth_on = state.answers[state.leader].is_auth_on
    may_delete = any(annotation(item, _DECLARED) is not None for item in desired)
    undeclared = {*listed, *(held or ())} - declared.keys() if may_delete else set()
    # Deletions first, so that nothing can hold up taking access away.
    for name in [*sorted(undeclared), *sorted(declared)]:
        seen, wanted = listed.get(name, _NOBODY), declared.get(name, _NOBODY)
        own = held.get(name) if held else None
        # Previews have no Secrets, and need no password.
        lacks_password = name in declared and own is not None and not (own.password and is_auth_on)
        if own and own.is_password_too_long and name in declared:
            # Its rights are still kept in order.
            seen, lacks_password = replace(seen, has_password=seen.is_ours), seen.roles is None
        if seen != wanted and not (seen.is_foreign or lacks_password):
            yield _change(state, name, seen, wanted, own.password if own else "")
        elif name not in declared and own and own.own:
            message = f"deleted the Secret {secret_name(state.resource, name)}"
            yield DeleteSecret(reason="UserSecretDeleted", message=message, secret=own.own)


def _change(state: ClusterState, name: str, seen: User, wanted: User, password: str) -> Step:
    if wanted == _NOBODY:
        reason, verbs, what = "UserDeleted", ("delete", "deleted"), f"the user {name}"
    elif seen.roles is None:
        reason, verbs, what = "UserCreated", ("create", "created"), f"the user {name}"
    else:
        differs = {
            "password": not seen.has_password,
            "roles": seen.roles != wanted.roles,
            "permissions": seen.permissions != wanted.permissions,
        }
        reason, verbs = "UserChanged", ("set", "set")
        what = f"the {' and '.join(filter(differs.get, differs))} of the user {name}"
    return ChangeUser(
        reason=reason,
        preview=f"{verbs[0]} {what}",
        message=f"{verbs[1]} {what}",
        endpoint=leader_endpoint(state),
        name=name,
        seen=seen,
        wanted=wanted,
        password=password,
    )


def _write_secret(state: ClusterState, user: str, held: UserSecrets) -> Step | None:
    if held.is_foreign or (certificate := tls.user_certificate(state, user, held)) is None:
        return None
    known = {"username": user, "endpoint": client_url(state.resource, state.is_tls), **certificate.entries}
    is_current = all(text_in(held.own, key) == text for key, text in known.items())
    if is_current and held.password and certificate.issue is None:
        return None
    issue: Callable[[], Mapping[str, str]] = certificate.issue or dict

    def make_entries() -> dict[str, str]:
        return {**known, **issue(), "password": held.password or secrets.token_hex(16)}

    name = secret_name(state.resource, user)
    write = SecretWrite(state.resource, name, held.own, make_entries, {USER: user})
    return WriteSecret(reason="UserSecretWritten", message=f"wrote the Secret {name}", write=write)


def verdict(state: ClusterState) -> Verdict | None:
    """Why a cluster that is otherwise Ready is not."""
    declared, listed, held = declared_users(state.resource), state.facts.users, state.facts.user_secrets or {}
    for name in declared:
        if name in held and held[name].is_foreign:
            message = (
                f"the Secret {secret_name(state.resource, name)} is not this resource's: delete or rename it"
            )
            return State.STALLED, "UserConflict", message
        if name in held and held[name].is_password_too_long:
            where = f"the password in the Secret {secret_name(state.resource, name)}"
            return (
                State.STALLED,
                "PasswordInvalid",
                f"{where} has over {MAX_PASSWORD_BYTES} bytes: shorten it",
            )
        if listed and listed.get(name, _NOBODY).is_foreign:
            message = f"etcd has a user {name} that was made by hand: delete it, or declare another name"
            return State.STALLED, "UserConflict", message
        if name in held and tls.user_certificate(state, name, held[name]) is None:
            message = (
                f"waiting for the Secret {issued_name(state.resource, name)} to have tls.crt and tls.key"
            )
            return State.WAITING, "CertificateMissing", message
    if state.facts.users_error:
        return State.WAITING, "UsersUnknown", f"etcd's users cannot be read: {state.facts.users_error}"
    return None


def in_status(state: ClusterState) -> list[str] | None:
    """It also reminds the driver of a user to delete, should that user's Secret be gone."""
    if (listed := state.facts.users) is None:
        return state.status.get("users")
    return sorted(name for name, user in listed.items() if user.is_ours) or None
