"""What can be said about an existing object from the cache alone."""

from dataclasses import dataclass

from reconciler.manifests.objects import Manifest, digest
from reconciler.plan import fieldsets
from reconciler.plan.compare import doubts
from reconciler.plan.takeover import Claims, manual_fields


@dataclass(frozen=True)
class NeedsDryRun:
    # Stays the same until the body, or a live field that is in doubt, changes.
    fingerprint: str
    claims: Claims


def assess(body: Manifest, live: Manifest, *, keep_manual_additions: bool = False) -> NeedsDryRun | None:
    """None only if an apply would certainly change nothing."""
    claims = manual_fields(body, live, with_additions=not keep_manual_additions)
    found = doubts(body, live, fieldsets.our_fields(live))
    if not found and not claims:
        return None
    return NeedsDryRun(digest([body, found, sorted(claims)]), claims)
