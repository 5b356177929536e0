"""Storage classes that behave like a cloud's, and their provisioner. A volume is `volumes/<claim uid>`."""

import http.client
import itertools
import json
import os
import re
import shutil
import ssl
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed.control_plane import API_PORT
from testbed.node import ZONE_LABEL, Node, nodes_in
from testbed.shell import sh

Object = dict[str, Any]

PROVISIONER = "testbed/folders"
DEFAULT_CLASS = "standard"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_VOLUMES = "/api/v1/persistentvolumes"


@dataclass(frozen=True)
class StorageClass:
    binds_at_once: bool = False
    # A disk belongs to one node, and the kubelet applies fsGroup to it. The alternative is like NFS.
    is_disk: bool = True
    enforces_size: bool = False


CLASSES = {
    DEFAULT_CLASS: StorageClass(),
    "immediate": StorageClass(binds_at_once=True),
    "small": StorageClass(enforces_size=True),
    "shared": StorageClass(binds_at_once=True, is_disk=False),
}


class Api:
    def __init__(self, home: Path) -> None:
        self._tls = ssl.create_default_context(cafile=home / "tls.crt")
        self._token = json.loads((home / "kubeconfig-components").read_text())["users"][0]["user"]["token"]

    def send(self, method: str, path: str, body: Object) -> None:
        self._open(method, path, json.dumps(body).encode()).close()

    def follow(self, path: str, handle: Callable[[Object], None]) -> None:
        """Each new watch begins with every object, which retries whatever failed."""
        while True:
            try:
                with self._open("GET", f"{path}?watch=true&timeoutSeconds=20") as stream:
                    for event in map(json.loads, stream):
                        if event["type"] in ("ADDED", "MODIFIED"):
                            _log_failure(handle, event["object"])
            except (OSError, ValueError, http.client.HTTPException) as error:
                print(path, error, flush=True)
                time.sleep(0.5)

    def _open(self, method: str, path: str, data: bytes | None = None) -> Any:
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content}
        request = urllib.request.Request(f"https://127.0.0.1:{API_PORT}{path}", data, headers, method=method)
        return urllib.request.urlopen(request, context=self._tls, timeout=60)


def _log_failure(handle: Callable[[Object], None], item: Object) -> None:
    """One object that cannot be served must not hold up the others."""
    try:
        handle(item)
    except Exception as error:
        print(item["metadata"]["name"], repr(error), flush=True)


def create_classes(home: Path, *, has_default: bool) -> None:
    for name, storage_class in CLASSES.items():
        is_default = has_default and name == DEFAULT_CLASS
        annotations = {"storageclass.kubernetes.io/is-default-class": "true"} if is_default else {}
        manifest = {
            "metadata": {"name": name, "annotations": annotations},
            "provisioner": PROVISIONER,
            "allowVolumeExpansion": True,
            "volumeBindingMode": "Immediate" if storage_class.binds_at_once else "WaitForFirstConsumer",
        }
        Api(home).send("POST", "/apis/storage.k8s.io/v1/storageclasses", manifest)


class Provisioner:
    def __init__(self, home: Path) -> None:
        self._home, self._api, self._turns = home, Api(home), itertools.count()

    def run(self) -> None:
        threading.Thread(target=self._api.follow, args=[_VOLUMES, self._reclaim], daemon=True).start()
        self._api.follow("/api/v1/persistentvolumeclaims", self._serve)

    def _serve(self, claim: Object) -> None:
        storage_class = CLASSES.get(claim["spec"].get("storageClassName"))
        if storage_class is None or "deletionTimestamp" in claim["metadata"]:
            return
        if claim["status"].get("phase") == "Bound":
            self._link(claim)
            self._grow(claim, storage_class)
        elif not claim["spec"].get("volumeName"):
            selected = claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")
            if selected:
                self._provision(claim, storage_class, Node(self._home, selected))
            elif storage_class.binds_at_once:
                nodes = nodes_in(self._home)
                self._provision(claim, storage_class, nodes[next(self._turns) % len(nodes)])

    def _provision(self, claim: Object, storage_class: StorageClass, node: Node) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        size = spec["resources"]["requests"]["storage"]
        folder = self._make_folder(metadata["uid"], storage_class, size)
        volume = {
            "capacity": {"storage": size},
            "storageClassName": spec["storageClassName"],
            "accessModes": spec["accessModes"],
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
        }
        if storage_class.is_disk:
            place = {"kubernetes.io/hostname": node.name, ZONE_LABEL: node.zone}
            terms = [{"key": key, "operator": "In", "values": [value]} for key, value in place.items()]
            volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": terms}]}}
        volume["local" if storage_class.is_disk else "hostPath"] = {"path": str(folder)}
        identity = {"name": f"pvc-{metadata['uid']}", "annotations": {_PROVISIONED_BY: PROVISIONER}}
        try:
            self._api.send("POST", _VOLUMES, {"metadata": identity, "spec": volume})
        except urllib.error.HTTPError as error:
            if error.code != http.HTTPStatus.CONFLICT:
                raise

    def _make_folder(self, uid: str, storage_class: StorageClass, size: str) -> Path:
        visible = self._home / "volumes" / uid
        if not storage_class.enforces_size:
            # A late event can bring a claim here again, after the kubelet has applied its fsGroup.
            if not visible.exists():
                visible.mkdir(parents=True)
                visible.chmod(0o755 if storage_class.is_disk else 0o777)
            return visible
        # A tmpfs needs no loop device, which is machine-wide, and it ends with the cluster.
        mount = self._home / "mounts" / uid
        if not mount.is_mount():
            sh(f"mkdir -p {mount} {visible.parent}")
            sh(f"mount -t tmpfs -o size={_in_bytes(size)},nr_inodes=0,mode=755 none {mount}")
            # The mount exists only in the cluster's namespace, which tests reach through /proc.
            visible.symlink_to(f"/proc/{(self._home / 'pid').read_text()}/root{mount}")
        return mount

    def _link(self, claim: Object) -> None:
        """A volume that is bound anew can also be found under its new claim."""
        folder = self._home / "volumes" / claim["metadata"]["uid"]
        original = folder.with_name(claim["spec"]["volumeName"].removeprefix("pvc-"))
        if os.path.lexists(original) and not os.path.lexists(folder):
            folder.symlink_to(original)

    def _grow(self, claim: Object, storage_class: StorageClass) -> None:
        metadata, volume = claim["metadata"], claim["spec"]["volumeName"]
        size = claim["spec"]["resources"]["requests"]["storage"]
        if _in_bytes(size) <= _in_bytes(claim["status"]["capacity"]["storage"]):
            return
        if storage_class.enforces_size:
            sh(f"mount -o remount,size={_in_bytes(size)} {self._home}/mounts/{volume.removeprefix('pvc-')}")
        capacity = {"capacity": {"storage": size}}
        path = f"/api/v1/namespaces/{metadata['namespace']}/persistentvolumeclaims/{metadata['name']}"
        # The claim comes first: a kubelet that saw a larger volume would begin a resize of its own.
        self._api.send("PATCH", f"{path}/status", {"status": capacity})
        self._api.send("PATCH", f"{_VOLUMES}/{volume}", {"spec": capacity})

    def _reclaim(self, volume: Object) -> None:
        metadata = volume["metadata"]
        if (
            metadata.get("annotations", {}).get(_PROVISIONED_BY) != PROVISIONER
            or volume["status"].get("phase") != "Released"
            or volume["spec"]["persistentVolumeReclaimPolicy"] != "Delete"
        ):
            return
        if "deletionTimestamp" not in metadata:
            unchanged = {"preconditions": {"resourceVersion": metadata["resourceVersion"]}}
            self._api.send("DELETE", f"{_VOLUMES}/{metadata['name']}", unchanged)
        uid = metadata["name"].removeprefix("pvc-")
        folder, mount = self._home / "volumes" / uid, self._home / "mounts" / uid
        if mount.is_mount():
            sh(f"umount --lazy {mount}; rmdir {mount}; rm {folder}")
        shutil.rmtree(folder, ignore_errors=True)


def _in_bytes(quantity: str) -> int:
    number, prefix, binary = re.findall(r"^(.+?)([mkKMGTPE]?)(i?)$", quantity)[0]
    power = -1 if prefix == "m" else " KMGTPE".index(prefix.upper() or " ")
    return int(float(number) * (1024 if binary else 1000) ** power)


if __name__ == "__main__":
    Provisioner(Path(sys.argv[1])).run()
