"""The soak's own requests to Kubernetes and to pods, which must work while faults are under way."""

import re
import time

from tests.support.etcd import Etcd
from tests.support.kube import Kube
from tests.support.network import fetch_in
from tests.support.waiting import eventually

_RESTART_SECONDS = 90


class PatientKube(Kube):
    """Waits for an API server that is restarting."""

    def request(self, method, path, **options):
        deadline = time.monotonic() + _RESTART_SECONDS
        while time.monotonic() < deadline:
            try:
                response = super().request(method, path, **options)
                if response.status_code not in (429, 500, 503, 504):
                    return response
            except OSError:
                pass
            time.sleep(0.5)
        return super().request(method, path, **options)

    def insist(self, *arguments: str) -> None:
        """Repeats a kubectl command until it succeeds."""
        eventually(lambda: [self.kubectl(*arguments)], _RESTART_SECONDS)


def pod_of(etcd: Etcd, ordinal: int) -> dict:
    return etcd.kube.get("Pod", f"{etcd.name}-{ordinal}")


def metric(etcd: Etcd, ordinal: int, name: str) -> int:
    """A member's own word, which it gives also without a leader."""
    text = fetch_in(etcd.kube.cluster, pod_of(etcd, ordinal)["status"]["podIP"], 2381, "/metrics")
    return int(float(re.findall(rf"(?m)^{name} (\S+)$", text)[0]))


def voters(etcd: Etcd) -> dict[int, str]:
    """Each one's ordinal and ID, as status has them."""
    members = (member for member in etcd.status()["members"] if not member["isLearner"])
    return {int(member["name"].rpartition("-")[2]): member["id"] for member in members}


def is_true(resource: dict, type_: str = "Ready") -> bool:
    status = resource["status"]
    holds = any(item["type"] == type_ and item["status"] == "True" for item in status.get("conditions", ()))
    return holds and status["observedGeneration"] == resource["metadata"]["generation"]
