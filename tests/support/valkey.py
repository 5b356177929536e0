"""A Valkey resource on real pods, and a client that writes to it."""

import base64
import threading
from contextlib import suppress
from itertools import count

from tests.support.network import socket_in
from tests.support.packs import ROOT
from tests.support.waiting import eventually

PACK = ROOT / "templates/valkey"
OLD, NEW = (f"docker.io/valkey/valkey:{version}-alpine" for version in ("9.0.3", "9.1.0"))
PODS = ["db-0", "db-1", "db-2"]


def resource(**spec):
    return {
        "apiVersion": "valkey.template-reconciler.dev/v1alpha1",
        "kind": "Valkey",
        "metadata": {"name": "db"},
        "spec": spec,
    }


class Connection:
    """Every failure is an AssertionError, so that `eventually` tries again."""

    def __init__(self, cluster, address, password):
        self._socket = socket_in(cluster)
        self._socket.settimeout(60)
        self._replies = self._socket.makefile("rb")
        self._address, self._password = address, password

    def __enter__(self):
        try:
            self._socket.connect(self._address)
            self.call("AUTH", self._password)
        except (OSError, AssertionError) as error:
            self.__exit__()
            raise AssertionError(error) from None
        return self

    def __exit__(self, *_):
        self._replies.close()
        self._socket.close()

    def call(self, *words):
        request = f"*{len(words)}\r\n" + "".join(f"${len(str(word))}\r\n{word}\r\n" for word in words)
        try:
            self._socket.sendall(request.encode())
            return self._reply()
        except OSError as error:
            raise AssertionError(error) from None

    def is_closed(self):
        try:
            return not self.call("PING")
        except AssertionError:
            return True

    def _reply(self):
        line = self._replies.readline().decode()
        assert line.endswith("\r\n"), "the connection was closed"
        kind, text = line[0], line[1:-2]
        assert kind != "-", text
        if kind == "*":
            return [self._reply() for _ in range(int(text))]
        if kind == "$":
            return None if text == "-1" else self._replies.read(int(text) + 2)[:-2].decode()
        return int(text) if kind == ":" else text


class Valkey:
    def __init__(self, kube, **spec):
        self.kube, self.spec = kube, spec
        kube.create(resource(**spec))
        self.wait()
        self.password = base64.b64decode(kube.get("Secret", "db")["data"]["password"]).decode()

    def change(self, **spec):
        self.spec = self.kube.patch("Valkey", "db", {"spec": spec})["spec"]

    def wait(self, reason="Ready"):
        return self.kube.wait_for("Valkey", "db", reason)["message"]

    def wait_for_message(self, words):
        self.kube.wait_for_message("Valkey", "db", words)

    def address(self, service="db", port=6379):
        return self.kube.get("Service", service)["spec"]["clusterIP"], port

    def call(self, *words, at="db", port=6379):
        with Connection(self.kube.cluster, self.address(at, port), self.password) as connection:
            return connection.call(*words)

    def write(self, key):
        eventually(lambda: self.call("SET", key, "x"))

    def wait_until_all_have(self, keys):
        for pod in self.pods():
            eventually(lambda pod=pod: not set(keys) - set(self.call("KEYS", "*", at=pod)))

    @property
    def primary(self):
        """The pod that the Service leads to."""
        return self.kube.get("Service", "db")["spec"]["selector"]["statefulset.kubernetes.io/pod-name"]

    def pods(self):
        """Each pod's name, with what a restart of it or its server would change."""
        return {
            pod["metadata"]["name"]: (pod["metadata"]["uid"], container.get("restartCount"))
            for pod in self.kube.list("Pod")
            for container in pod["status"].get("containerStatuses", [{"name": "valkey"}])
            if container["name"] == "valkey"
        }

    def sentinel(self, pod):
        words = self.call("SENTINEL", "PRIMARY", "db", at=pod, port=26379)
        return dict(zip(words[::2], words[1::2], strict=True))

    def elections(self):
        return max(int(self.sentinel(pod)["config-epoch"]) for pod in self.pods())

    def steps(self):
        return [event["message"] for event in self.kube.events() if event["reason"] == "StepStarted"]

    def shell(self, pod, script):
        return self.kube.kubectl("exec", pod, "--container=valkey", "--", "sh", "-ec", script)

    def replace(self, *pods, wiped=()):
        """No pod comes back before all have gone. The `wiped` ones come back on a new volume."""
        self.kube.forbid_new("pods")
        claims = {f"data-{pod}": self.kube.uid("PersistentVolumeClaim", f"data-{pod}") for pod in wiped}
        self.kube.kubectl("delete", "pod", *pods)
        for uid in claims.values():
            for file in [path for path in self.kube.cluster.volume(uid).rglob("*") if path.is_file()]:
                file.unlink()
        self.kube.delete("ResourceQuota", "no-pods")
        # Ends the StatefulSet controller's back-off.
        self.kube.patch("StatefulSet", "db", {"metadata": {"annotations": {"replaced": str(id(claims))}}})
        eventually(lambda: self.pods().keys() >= set(pods))


class Writer:
    """Writes through the Service without a pause. On leaving the block, every pod must have each write."""

    def __init__(self, valkey):
        self._valkey, self._address = valkey, valkey.address()
        self._acknowledged, self._is_stopping = [], threading.Event()
        self._thread = threading.Thread(target=self._write)

    def _write(self):
        keys = (f"written-{number}" for number in count())
        while not self._is_stopping.wait(0.1):
            connection = Connection(self._valkey.kube.cluster, self._address, self._valkey.password)
            with suppress(AssertionError), connection:
                while not self._is_stopping.wait(0.005):
                    connection.call("SET", key := next(keys), "x")
                    self._acknowledged.append(key)

    def _wait_for_a_write(self):
        before = len(self._acknowledged)
        eventually(lambda: len(self._acknowledged) > before)

    def __enter__(self):
        self._valkey.write("first")
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self._wait_for_a_write()
        finally:
            self._is_stopping.set()
            self._thread.join()
        if not failure:
            self._valkey.wait_until_all_have(self._acknowledged)
            print(f"{len(self._acknowledged)} writes were acknowledged")
