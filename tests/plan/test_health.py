import pytest

from reconciler.plan.health import health


def live(api_version, kind, spec=None, **status):
    metadata = {"name": "a", "generation": 2}
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": metadata,
        "spec": spec or {},
        "status": status,
    }


def seen(kind, spec=None, **status):
    return live("apps/v1", kind, spec, observedGeneration=2, **status)


def custom(*conditions):
    return live("a.test/v1", "Thing", conditions=list(conditions))


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (
            live("apps/v1", "Deployment", {"replicas": 0}),
            "progressing: its controller has not seen the change",
        ),
        (
            seen("Deployment", replicas=2, updatedReplicas=1, availableReplicas=1),
            "progressing: 1 of its pods must still stop",
        ),
        (
            seen(
                "Deployment",
                conditions=[{"type": "Progressing", "reason": "ProgressDeadlineExceeded", "message": "late"}],
            ),
            "failed: late",
        ),
        (
            seen("StatefulSet", {"replicas": 2}, readyReplicas=2, updatedReplicas=1),
            "progressing: 1 of 2 pods are updated",
        ),
        (
            seen("StatefulSet", {"replicas": 2, "updateStrategy": {"type": "OnDelete"}}, readyReplicas=2),
            "ready: ",
        ),
        (
            seen(
                "StatefulSet",
                {"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}},
                readyReplicas=2,
                updatedReplicas=1,
            ),
            "ready: ",
        ),
        (
            seen("DaemonSet", desiredNumberScheduled=2, updatedNumberScheduled=2, numberAvailable=1),
            "progressing: 1 of 2 pods are available",
        ),
        (live("v1", "PersistentVolumeClaim", phase="Lost"), "failed: its volume is lost"),
        (
            live("v1", "Pod", containerStatuses=[{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]),
            "progressing: CrashLoopBackOff",
        ),
        (custom(), "ready: "),
        (custom("not a condition"), "ready: "),
        (custom({"type": "Ready", "status": "Unknown"}), "progressing: Ready is Unknown"),
        (
            custom({"type": "Ready", "status": "True", "observedGeneration": 1}),
            "progressing: its controller has not seen the change",
        ),
        (custom({"type": "Stalled", "status": "True", "reason": "Bad"}), "failed: Bad"),
    ],
)
def test_health(manifest, expected):
    found = health(manifest)
    assert f"{found.readiness}: {found.detail}" == expected
