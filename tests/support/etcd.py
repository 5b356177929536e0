"""An EtcdCluster on the test cluster, as its users see it."""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.options import etcd_versions
from tests.support.kube import Kube
from tests.support.objects import secret
from tests.support.packs import ROOT, write_files
from tests.support.processes import only_process
from tests.support.runbook import run_commands_under
from tests.support.waiting import eventually

OLD, NEW = etcd_versions()
# For a test that runs on each. The older one is more of the same.
VERSIONS = [pytest.param(OLD, marks=pytest.mark.long), NEW]

# Each object of the example, and an edit to it.
OWNED = [
    ("ConfigMap", "demo-bootstrap", {"data": {"initial-cluster-state": "new"}}),
    ("Service", "demo", {"spec": {"publishNotReadyAddresses": False}}),
    ("Service", "demo-client", {"spec": {"selector": {"app": "other"}}}),
    ("PodDisruptionBudget", "demo", {"spec": {"minAvailable": 0}}),
    ("StatefulSet", "demo", {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}}),
]

# A schedule that does not come due in a test.
NEVER = {"schedule": "0 0 29 2 *"}


def etcd_cluster(name="demo", **spec):
    spec = {"size": 3, "version": f"v{NEW}"} | spec
    return {
        "apiVersion": "etcd.template-reconciler.dev/v1alpha1",
        "kind": "EtcdCluster",
        "metadata": {"name": name},
        "spec": spec,
    }


def minor(version):
    return int(version.split(".")[1])


def experimental(option, version=NEW):
    """The flag for an option such as "corrupt-check-time=3s", whose prefix etcd 3.7 has dropped."""
    return f"--{option}" if minor(version) >= 6 else f"--experimental-{option}"


class Etcd:
    def __init__(self, kube, name="demo"):
        self.kube, self.name, self.password = kube, name, None

    def for_another_thread(self):
        """With a connection to Kubernetes of its own."""
        own = Etcd(Kube(self.kube.cluster, self.kube.namespace), self.name)
        own.password = self.password
        return own

    def create_from_example(self):
        """With a version that the test cluster has."""
        example = re.sub("version: .*", f"version: v{NEW}", (ROOT / "examples/etcd.yaml").read_text())
        self.kube.kubectl("apply", "-f-", stdin=example)

    def create(self, **spec):
        """Ready, and with some keys."""
        self.kube.create(etcd_cluster(self.name, **spec))
        self.wait_for()
        self.write_keys()

    def edit(self, **spec):
        self.kube.patch("EtcdCluster", self.name, {"spec": spec})

    def change(self, **spec):
        self.edit(**spec)
        self.wait_for()

    def secure(self, password="first password"):
        """The spec for TLS and authentication."""
        self.kube.create(secret("root", password=password))
        self.password = password
        return {"tls": {"provider": "auto"}, "auth": {"rootSecret": "root"}}

    def status(self):
        return self.kube.get("EtcdCluster", self.name)["status"]

    def wait_for(self, reason="Ready", type_="Ready"):
        """A change may take many steps, each of which gets the usual time."""
        while True:
            steps = len(self.kube.events())
            try:
                return self.kube.wait_for("EtcdCluster", self.name, reason, type_)["message"]
            except AssertionError:
                if len(self.kube.events()) == steps or steps > 300:
                    raise

    def steps(self, *reasons):
        return [event["message"] for event in self.kube.events() if event["reason"] in reasons]

    def secret(self, name):
        found = self.kube.get("Secret", name)
        return found and {key: base64.b64decode(value).decode() for key, value in found["data"].items()}

    @contextmanager
    def client_files(self, entries=None):
        """A folder with the client's certificate, or None without TLS."""
        entries = entries or self.secret(f"{self.name}-client-tls")
        with tempfile.TemporaryDirectory() as folder:
            yield entries and write_files(Path(folder), entries)

    def etcdctl(self, *arguments, host=None, stdin=None, user=None):
        with self.client_files() as tls:
            address = f"{host or self.name + '-client'}.{self.kube.namespace}.svc.cluster.local:2379"
            flags = [f"--endpoints={'https' if tls else 'http'}://{address}", "--command-timeout=30s"]
            flags += (
                [f"--cacert={tls}/ca.crt", f"--cert={tls}/tls.crt", f"--key={tls}/tls.key"] if tls else []
            )
            # The login counts as dialling, which by default gets 2 s: too little for bcrypt on busy cores.
            flags += (
                [f"--user={user or f'root:{self.password}'}", "--dial-timeout=30s"] if self.password else []
            )
            command, environment = (
                self.kube.cluster.inside("etcdctl", *flags, *arguments),
                self.kube.cluster.environment(),
            )
            result = subprocess.run(command, env=environment, input=stdin, text=True, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def dump(self, host=None):
        """The revision, and every key with its value."""
        reply = json.loads(eventually(lambda: self.etcdctl("get", "", "--from-key", "-w", "json", host=host)))
        pairs = ((item["key"], item.get("value", "")) for item in reply.get("kvs", ()))
        return reply["header"]["revision"], {
            base64.b64decode(key).decode(): base64.b64decode(value) for key, value in pairs
        }

    def assert_hashes_agree(self):
        def hashes():
            hosts = (f"{member}.{self.name}" for member in self.member_ids())
            replies = (
                json.loads(self.etcdctl("endpoint", "hashkv", "-w", "json", host=host)) for host in hosts
            )
            return {(reply["HashKV"]["header"]["revision"], reply["HashKV"]["hash"]) for (reply,) in replies}

        eventually(lambda: len(hashes()) == 1)

    def wait_for_new_member(self, ordinal, old_ids):
        name = f"{self.name}-{ordinal}"

        def voters():
            return {item["name"]: item["id"] for item in self.status()["members"] if not item["isLearner"]}

        eventually(lambda: voters()[name] != old_ids[name])
        self.wait_for()

    def lose_and_wait_for_new_member(self, ordinal):
        members = self.member_ids()
        self.lose(ordinal)
        self.wait_for_new_member(ordinal, members)

    def back_up(self):
        """The snapshot's name."""
        before = self.status().get("backup", {}).get("lastSnapshot")
        run_commands_under("Back up now", self.kube)
        eventually(lambda: self.status()["backup"]["lastSnapshot"] != before)
        return self.status()["backup"]["lastSnapshot"]

    def leader(self):
        return next(member["name"] for member in self.status()["members"] if member["isLeader"])

    def write_keys(self):
        for number in range(5):
            eventually(lambda: self.etcdctl("put", f"key{number}", f"value{number}"))  # noqa: B023

    def assert_keys_are_there(self, host=None):
        found = eventually(lambda: [self.etcdctl("get", "--prefix", "key", host=host)])[0]
        assert found.split() == [f"{word}{number}" for number in range(5) for word in ("key", "value")]

    def member_ids(self):
        listing = json.loads(eventually(lambda: self.etcdctl("member", "list", "-w", "json")))
        return {member["name"]: f"{member['ID']:x}" for member in listing["members"]}

    def pods(self):
        """Changes if a pod is replaced or a container restarts."""
        return {
            pod["metadata"]["name"]: (
                pod["metadata"]["uid"],
                pod["status"]["containerStatuses"][0]["restartCount"],
            )
            for pod in self.kube.list("Pod")
            if re.fullmatch(rf"{self.name}-\d+", pod["metadata"]["name"])
        }

    def wait_until_replaced(self, pods):
        eventually(lambda: all(self.pods()[name][0] != uid for name, (uid, _) in pods.items()))
        eventually(
            lambda: all(pod["status"]["containerStatuses"][0]["ready"] for pod in self.kube.list("Pod"))
        )
        self.wait_for()

    def volume(self, ordinal):
        return self.kube.cluster.volume(
            self.kube.uid("PersistentVolumeClaim", f"etcd-data-{self.name}-{ordinal}")
        )

    def wipe(self, ordinal):
        shutil.rmtree(self.volume(ordinal) / "data")

    def lose(self, *ordinals):
        """Their data goes, and their processes with it."""
        with self.frozen(*ordinals) as processes:
            for ordinal, process in zip(ordinals, processes, strict=True):
                self.wipe(ordinal)
                os.kill(process, signal.SIGKILL)

    @contextmanager
    def frozen(self, *ordinals):
        processes = [self.process_id(ordinal) for ordinal in ordinals]
        try:
            for process in processes:
                os.kill(process, signal.SIGSTOP)
            yield processes
        finally:
            for process in processes:
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGCONT)

    def process_id(self, ordinal):
        flag = f"//{self.name}-{ordinal}.{self.name}.{self.kube.namespace}.svc:2380".encode()
        return only_process(self.kube.cluster, b"/usr/local/bin/etcd\0", "cmdline", flag)

    def archiver_process_id(self):
        url = f"//{self.name}-client.{self.kube.namespace}.svc:2379".encode()
        command = b"python3\0-B\0-m\0archive.archiver"
        return eventually(lambda: only_process(self.kube.cluster, command, "environ", url))
