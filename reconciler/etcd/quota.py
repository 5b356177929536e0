"""How large etcd lets its files grow."""

import re
from collections.abc import Sequence

# The share of the quota from which a database counts as full, as NOSPACE would soon be raised.
FULL = 0.9
# etcd keeps five segments of 64 MiB, and prepares a sixth.
LOG_BYTES = 384 << 20
_DEFAULT_QUOTA = 2 << 30


def quota(flags: Sequence[str]) -> int:
    given = re.findall(r"(?m)^--?quota-backend-bytes[= ](\d+)$", "\n".join(flags))
    return (given and int(given[-1])) or _DEFAULT_QUOTA
