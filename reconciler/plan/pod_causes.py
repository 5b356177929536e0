"""Why a workload's pods do not start, in Kubernetes' own words."""

from collections.abc import Iterable, Iterator

from reconciler.manifests.objects import Manifest, condition, dig, is_being_deleted

# Every container passes through these on its way up.
_STARTING = ("ContainerCreating", "PodInitializing")


def selector_of(workload: Manifest) -> str:
    """The workload's selector, as a request's `labelSelector`."""
    selector = dig(workload, "spec", "selector", default={})
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        key, values = term["key"], ",".join(term.get("values", ()))
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(term["operator"], f"!{key}"))
    return ",".join(terms)


def unready_pods(pods: Iterable[Manifest]) -> list[Manifest]:
    """The newest first, as those show what the current template does."""
    waiting = (
        pod
        for pod in pods
        if condition(pod, "Ready").get("status") != "True"
        and dig(pod, "status", "phase") != "Succeeded"
        and not is_being_deleted(pod)
    )
    return sorted(waiting, key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)


def cause_in_status(pod: Manifest) -> str | None:
    """Why the pod is not running. Termination messages are never quoted: they may hold a secret."""
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        return str(scheduled.get("message") or scheduled.get("reason"))
    return next(_container_causes(pod), None)


def _container_causes(pod: Manifest) -> Iterator[str]:
    for key in ("initContainerStatuses", "containerStatuses"):
        for container in dig(pod, "status", key, default=[]):
            waiting = dig(container, "state", "waiting", default={})
            ended = dig(container, "state", "terminated") or dig(container, "lastState", "terminated")
            if waiting.get("reason") not in (None, "CrashLoopBackOff", *_STARTING):
                yield ": ".join(filter(None, [waiting["reason"], waiting.get("message")]))
            elif ended and ended["exitCode"] and not container.get("ready"):
                how = f"{ended['exitCode']} ({ended.get('reason')})"
                yield f"the container {container['name']} exits with {how}"


def newest_event(events: Iterable[Manifest]) -> Manifest:
    """An empty dict if there is none."""
    return max(
        events, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "", default={}
    )


def newest_warning(events: Iterable[Manifest]) -> str | None:
    return newest_event(event for event in events if event.get("type") == "Warning").get("message")
