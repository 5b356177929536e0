"""A second kube-apiserver on the pods' network, which keeps its data in an EtcdCluster."""

import json
import subprocess

from tests.support.packs import write_files
from tests.support.waiting import eventually

_PORT = 16443


class ApiServer:
    """It logs in to etcd with the Secret of the user `apiserver`."""

    def __init__(self, etcd, folder):
        self._cluster, self._entries = etcd.kube.cluster, etcd.secret(f"{etcd.name}-user-apiserver")
        self._folder = write_files(folder, self._entries | {"tokens.csv": "token,admin,admin,system:masters"})

    def __enter__(self):
        folder, endpoint = self._folder, self._entries["endpoint"].replace(".svc", ".svc.cluster.local")
        flags = f"""
            --etcd-servers={endpoint} --etcd-cafile={folder}/ca.crt
            --etcd-certfile={folder}/tls.crt --etcd-keyfile={folder}/tls.key
            --bind-address=127.0.0.1 --secure-port={_PORT} --cert-dir={folder} --advertise-address=192.0.2.1
            --endpoint-reconciler-type=none --token-auth-file={folder}/tokens.csv
            --service-cluster-ip-range=10.97.0.0/24 --service-account-issuer=https://inner
            --service-account-key-file={folder}/tls.crt --service-account-signing-key-file={folder}/tls.key
        """
        with (folder / "log").open("w") as log:
            command = self._cluster.inside("kube-apiserver", *flags.split())
            self._process = subprocess.Popen(command, env=self._cluster.environment(), stderr=log)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        print((self._folder / "log").read_text()[-3000:])

    def kubectl(self, *arguments):
        eventually(lambda: self._run("get", "--raw=/readyz") == "ok")
        return self._run(*arguments)

    def _run(self, *arguments):
        flags = [f"--server=https://127.0.0.1:{_PORT}", "--token=token", "--insecure-skip-tls-verify"]
        command = self._cluster.inside("kubectl", "--kubeconfig=/dev/null", *flags, *arguments)
        result = subprocess.run(command, env=self._cluster.environment(), text=True, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def config_maps(self):
        items = json.loads(self.kubectl("get", "configmaps", "-o=json"))["items"]
        return {item["metadata"]["name"]: (item["metadata"]["uid"], item["data"]) for item in items}
