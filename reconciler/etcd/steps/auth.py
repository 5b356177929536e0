"""Keeps etcd's authentication, and root's password, as the spec has them."""

from reconciler.etcd.actions import Step
from reconciler.etcd.commands import DisableAuth, SetRootPassword
from reconciler.etcd.secrets import SecretWrite
from reconciler.etcd.steps.leadership import leaders_door
from reconciler.etcd.survey import Survey


def authenticate(found: Survey) -> Step | None:
    """Authentication that someone turned on by hand is left alone."""
    passwords, resource = found.facts.passwords, found.resource
    if passwords is None or found.leader is None or "CORRUPT" in found.alarms:
        return None
    if "auth" not in found.spec and passwords.store:
        message = "turned authentication off"
        return DisableAuth(
            reason="AuthDisabled", message=message, door=leaders_door(found), store=passwords.store
        )
    is_on = found.answers[found.leader].is_auth_on
    if passwords.wanted is None or (is_on and passwords.in_use == passwords.wanted and not passwords.coming):
        return None
    entries = {"password": passwords.wanted, "next": None}
    return SetRootPassword(
        reason="RootPasswordSet" if is_on else "AuthEnabled",
        message="set root's password" if is_on else "turned authentication on",
        door=leaders_door(found),
        store=SecretWrite(resource, f"{resource.name}-auth-in-use", passwords.store, lambda: entries),
        turns_auth_on=not is_on,
    )


def awaited_password(found: Survey) -> str | None:
    passwords = found.facts.passwords
    if "auth" not in found.spec or passwords is None or passwords.wanted:
        return None
    return f"waiting for the Secret {found.spec['auth']['rootSecret']} to have the key password"
