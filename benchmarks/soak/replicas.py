"""Two replicas of the reconciler, which reach the API server through a proxy and serve the webhook."""

from pathlib import Path

from testbed.network import CONTROL_PLANE_IP
from tests.support.admission import SERVICE, Installation
from tests.support.kube import Kube
from tests.support.loop import Loop
from tests.support.objects import manifest

WEBHOOK_PORTS = [9443, 9444]
_FLAGS = [
    "--leader-elect",
    "--installation=default/soak",
    "--lease-duration=10s",
    "--max-updating=20",
    "--relist=45s",
    f"--webhook-service={SERVICE}",
]


class Replicas:
    """The first is never killed, so that its memory can be followed."""

    def __init__(self, kube: Kube, folder: Path, packs: list[Path], flags: list[str], **options) -> None:
        self._kube, self._folder, self._packs = kube, folder, packs
        self._flags, self._options = _FLAGS + flags, options
        Installation(kube, None, folder).create_configuration()
        for port in WEBHOOK_PORTS:
            # They share an address, and a slice has one port for all of its endpoints.
            metadata = {"name": f"{SERVICE}-{port}", "labels": {"kubernetes.io/service-name": SERVICE}}
            fields = {"endpoints": [{"addresses": [CONTROL_PLANE_IP]}], "addressType": "IPv4"}
            fields |= {"metadata": metadata, "ports": [{"name": "https", "port": port}]}
            kube.create(manifest("discovery.k8s.io/v1", "EndpointSlice") | fields)
        kube.delete("EndpointSlice", SERVICE)
        self.ever_started: list[Loop] = []
        self.first, self.second = map(self._start, WEBHOOK_PORTS)

    def _start(self, port: int) -> Loop:
        log = self._folder / f"replica-{len(self.ever_started)}.log"
        options = {"resync": "15s", "inside": True, "install": False} | self._options
        flags = [*self._flags, f"--webhook-port={port}"]
        self.ever_started.append(Loop(self._kube, self._packs, log, flags=flags, **options))
        return self.ever_started[-1]

    def leader(self) -> Loop | None:
        holder = self._kube.get("Lease", "soak")["spec"].get("holderIdentity") or "nobody"
        return next((item for item in (self.first, self.second) if f"leading as {holder}" in item.log), None)

    def kill_the_second(self) -> None:
        """Another takes its place."""
        self.second.kill()
        self.second = self._start(WEBHOOK_PORTS[1])

    def stop(self) -> None:
        for replica in self.ever_started:
            replica.kill()
