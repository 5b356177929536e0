"""Why a pod does not run, in Kubernetes' words."""

from reconciler.manifests.objects import Manifest, condition, dig


def why_unscheduled(pod: Manifest) -> str | None:
    if (scheduled := condition(pod, "PodScheduled")).get("status") != "False":
        return None
    return f"cannot be scheduled ({scheduled.get('message', '').partition(' preemption:')[0]})"


def why_waiting(status: Manifest) -> str | None:
    reason = dig(status, "state", "waiting", "reason", default="")
    if "Image" in reason:
        return f"cannot pull {status['image']}"
    return f"cannot start ({reason})" if reason.endswith("Error") else None
