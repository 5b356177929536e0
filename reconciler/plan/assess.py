"""What can be said about an existing object from the cache alone."""

from dataclasses import dataclass

from reconciler.manifests.objects import Manifest, digest
from reconciler.plan import fieldsets
from reconciler.plan.compare import doubts
from reconciler.plan.manual import Strays, find_strays


@dataclass(frozen=True)
class NeedsDryRun:
    # Stays the same until the body, or a live field that is in doubt, changes.
    fingerprint: str
    strays: Strays


def assess(body: Manifest, live: Manifest, *, keep_manual_additions: bool = False) -> NeedsDryRun | None:
    """None only if an apply would certainly change nothing."""
    ours = fieldsets.our_fields(live)
    strays = find_strays(
        fieldsets.with_key_defaults(body, ours), live, with_additions=not keep_manual_additions
    )
    found = doubts(body, live, ours)
    if not found and not strays:
        return None
    return NeedsDryRun(digest([body, found, sorted(strays)]), strays)
