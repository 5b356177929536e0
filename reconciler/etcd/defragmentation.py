"""What a claim remembers of its member's defragmentations, so that a failure outlasts the reconciler."""

from dataclasses import dataclass
from typing import NamedTuple

from reconciler.etcd.records import PREFIX, numbers
from reconciler.manifests.objects import Manifest, annotation

FAILED = PREFIX + "defragmentation-failed"
_LAST = PREFIX + "defragmented"
_OPEN = PREFIX + "defragmenting"


class Attempt(NamedTuple):
    """The member as it was when a run began."""

    time: int
    bytes_on_disk: int
    restarts: int
    pod_uid: str


@dataclass(frozen=True)
class Defragmentation:
    # When one was last sent, and at which of etcd's revisions.
    time: int = 0
    revision: int = 0
    # A run whose end has not been seen.
    attempt: Attempt | None = None
    # Why one failed, and the volume's size in bytes at the time.
    failure: str = ""
    failed_at_capacity: int = 0

    @classmethod
    def read(cls, claim: Manifest) -> "Defragmentation":
        time, revision = [*numbers(annotation(claim, _LAST)), 0, 0][:2]
        figures, _, pod_uid = (annotation(claim, _OPEN) or "").partition(" ")
        began, size, restarts = [*numbers(figures), 0, 0, 0][:3]
        capacity, _, failure = (annotation(claim, FAILED) or "").partition(" ")
        attempt = Attempt(began, size, restarts, pod_uid) if began else None
        return cls(time, revision, attempt, failure, next(iter(numbers(capacity)), 0))

    def annotations(self) -> dict[str, str | None]:
        """None removes an annotation."""
        attempt = self.attempt
        return {
            _LAST: f"{self.time},{self.revision}" if self.time else None,
            _OPEN: attempt and f"{attempt.time},{attempt.bytes_on_disk},{attempt.restarts} {attempt.pod_uid}",
            FAILED: f"{self.failed_at_capacity} {self.failure}" if self.failure else None,
        }
