"""What the passes count. The names are controller-runtime's where they mean the same."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

from reconciler.loop.findings import Finding
from reconciler.packs.pack import Pack

_BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


def controller_label(pack: Pack) -> str:
    return pack.kind.name.lower()


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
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

    def start_at_zero(self, pack: Pack) -> None:
        """A rate misses the first count of a series that appears with it."""
        label = controller_label(pack)
        for metric in (self._errors, self._seconds, self._repairs):
            metric.labels(label)
        for result in ("success", "error", "requeue_after"):
            self._passes.labels(label, result)

    def count_pass(self, pack: Pack, findings: Sequence[Finding], seconds: float) -> None:
        label, result = controller_label(pack), "success"
        if any(found.is_failure for found in findings):
            result = "error"
            self._errors.labels(label).inc()
        elif any(found.again_in is not None for found in findings):
            result = "requeue_after"
        self._passes.labels(label, result).inc()
        self._seconds.labels(label).observe(seconds)

    def count_repairs(self, pack: Pack, objects: int) -> None:
        self._repairs.labels(controller_label(pack)).inc(objects)
