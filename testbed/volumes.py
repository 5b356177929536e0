"""The default storage class: each claim gets a new, empty folder, `volumes/<claim uid>`."""

import json
import ssl
import urllib.request
from pathlib import Path
from typing import Any

from testbed.control_plane import API_PORT

STORAGE_CLASS = "standard"


class Provisioner:
    def __init__(self, home: Path) -> None:
        self._volumes = home / "volumes"
        self._tls = ssl.create_default_context(cafile=home / "tls.crt")
        self._token = json.loads((home / "kubeconfig-components").read_text())["users"][0]["user"]["token"]
        default = {"storageclass.kubernetes.io/is-default-class": "true"}
        self._request(
            "/apis/storage.k8s.io/v1/storageclasses",
            {
                "metadata": {"name": STORAGE_CLASS, "annotations": default},
                "provisioner": "testbed/folders",
                "allowVolumeExpansion": True,
            },
        )

    def serve_waiting_claims(self) -> None:
        for claim in self._request("/api/v1/persistentvolumeclaims?resourceVersion=0")["items"]:
            metadata, spec = claim["metadata"], claim["spec"]
            folder = self._volumes / metadata["uid"]
            if spec.get("storageClassName") != STORAGE_CLASS or folder.exists():
                continue
            folder.mkdir(parents=True)
            folder.chmod(0o777)
            volume = {
                "capacity": spec["resources"]["requests"],
                "storageClassName": STORAGE_CLASS,
                "accessModes": spec["accessModes"],
                "hostPath": {"path": str(folder)},
                "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            }
            self._request(
                "/api/v1/persistentvolumes", {"metadata": {"name": f"pvc-{metadata['uid']}"}, "spec": volume}
            )

    def _request(self, path: str, body: object = None) -> Any:
        request = urllib.request.Request(
            f"https://127.0.0.1:{API_PORT}{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request, context=self._tls, timeout=30) as response:
            return json.load(response)
