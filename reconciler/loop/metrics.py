"""What the passes count. The names are controller-runtime's where they mean the same."""

import collections
from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

from reconciler.engine.findings import Finding
from reconciler.manifests.objects import GroupKind
from reconciler.packs.pack import Pack

_BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._labels: dict[GroupKind, str] = {}
        self.registry = registry = CollectorRegistry()
        self._passes = Counter(
            "controller_runtime_reconcile", "Passes.", ["controller", "result"], registry=registry
        )
        self._errors = Counter(
            "controller_runtime_reconcile_errors", "Passes that failed.", ["controller"], registry=registry
        )
        self._seconds = Histogram(
            "controller_runtime_reconcile_time_seconds",
            "How long passes take.",
            ["controller"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self._repairs = Counter(
            "template_reconciler_drift_repairs", "Objects put back.", ["controller"], registry=registry
        )

    def label_packs(self, packs: Sequence[Pack]) -> None:
        """A pack's label is its kind in lower case, with the group if another pack has the same."""
        namesakes = collections.Counter(pack.kind.name.lower() for pack in packs)
        for pack in packs:
            name = pack.kind.name.lower()
            label = self._labels[pack.kind.group_kind] = (
                name if namesakes[name] == 1 else f"{name}.{pack.kind.group}"
            )
            # A rate misses the first count of a series that appears with it, so each starts at zero.
            for metric in (self._errors, self._seconds, self._repairs):
                metric.labels(label)
            for result in ("success", "error", "requeue_after"):
                self._passes.labels(label, result)

    def label(self, pack: Pack) -> str:
        return self._labels[pack.kind.group_kind]

    def count_pass(self, pack: Pack, findings: Sequence[Finding], seconds: float) -> None:
        label, result = self.label(pack), "success"
        if any(finding.error for finding in findings):
            result = "error"
            self._errors.labels(label).inc()
        elif any(finding.again_in is not None for finding in findings):
            result = "requeue_after"
        self._passes.labels(label, result).inc()
        self._seconds.labels(label).observe(seconds)

    def count_repairs(self, pack: Pack, objects: int) -> None:
        self._repairs.labels(self.label(pack)).inc(objects)
