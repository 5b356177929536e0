"""Where backups go: a claim, or a real S3 server on the test cluster's network."""

import json
import secrets
import subprocess

from testbed import tools
from testbed.network import CONTROL_PLANE_IP
from tests.support.objects import claim, secret
from tests.support.waiting import eventually

SECRET_KEY = "a-secret-key-for-tests"


class ClaimStore:
    """Like an NFS share: every node can mount it, and its files keep the modes that a test gives them."""

    def __init__(self, kube):
        backups = claim(storageClassName="shared") | {"metadata": {"name": "backups"}}
        volume = kube.cluster.volume(kube.create(backups)["metadata"]["uid"])
        eventually(volume.exists)
        self.root, self.spec = volume, {"claim": {"name": "backups"}}
        self._folder = volume / kube.namespace / "demo"

    def names(self):
        return sorted(file.name for file in self._folder.glob("*"))

    def read(self, name):
        return (self._folder / name).read_bytes()

    def write(self, name, data):
        (self._folder / name).write_bytes(data)


class S3Server:
    def __init__(self, cluster, folder, first_port):
        self._cluster, self.endpoint = cluster, f"http://{CONTROL_PLANE_IP}:{first_port}"
        identities = [
            {"name": name, "credentials": [{"accessKey": name, "secretKey": SECRET_KEY}], "actions": actions}
            for name, actions in (
                ("writer", ["Admin", "Read", "Write", "List"]),
                ("reader", ["Read", "List"]),
            )
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        parts = enumerate(("s3", "master", "volume", "filer"))
        flags = [f"-{part}.port={first_port + offset}" for offset, part in parts]
        flags += [
            f"-dir={folder}",
            f"-ip={CONTROL_PLANE_IP}",
            "-s3",
            f"-s3.config={folder}/s3.json",
            "-s3.port.iceberg=0",
        ]
        flags += ["-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=100"]
        with (folder / "log").open("w") as log:
            command = cluster.inside(str(tools.install_clients() / "weed"), "server", *flags)
            self.process = subprocess.Popen(
                command, cwd=folder, env=cluster.environment(), stdout=log, stderr=log
            )

    def stop(self):
        self.process.kill()
        self.process.wait()

    def rclone(self, *arguments, stdin=None):
        settings = {
            "PROVIDER": "Other",
            "ENDPOINT": self.endpoint,
            "ACCESS_KEY_ID": "writer",
            "SECRET_ACCESS_KEY": SECRET_KEY,
        }
        inherited = {
            key: value for key, value in self._cluster.environment().items() if not key.startswith("AWS_")
        }
        environment = inherited | {f"RCLONE_S3_{key}": value for key, value in settings.items()}
        command = self._cluster.inside("rclone", "--config=/dev/null", *arguments)
        result = subprocess.run(command, env=environment, input=stdin, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout


class S3Store:
    def __init__(self, kube, server):
        self._server, self._folder = server, f":s3:backups/{kube.namespace}/demo"
        kube.create(secret("s3", AWS_ACCESS_KEY_ID="writer", AWS_SECRET_ACCESS_KEY=SECRET_KEY))
        eventually(lambda: server.rclone("rcat", f":s3:backups/{secrets.token_hex()}", stdin=b"up") == b"")
        self.spec = {"s3": {"endpoint": server.endpoint, "bucket": "backups", "credentialsSecret": "s3"}}

    def names(self, *, recursively=False):
        return sorted(self._server.rclone("lsf", f"--recursive={recursively}", self._folder).decode().split())

    def read(self, name):
        return self._server.rclone("cat", f"{self._folder}/{name}")

    def write(self, name, data):
        self._server.rclone("rcat", f"{self._folder}/{name}", stdin=data)
