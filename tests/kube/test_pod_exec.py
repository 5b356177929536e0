import pytest

from reconciler.kube import pod_exec
from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from tests.support.waiting import eventually

# More than the pipes on the way hold, so most of it arrives after the command has started.
INPUT = b"0123456789abcdef" * (1 << 17)


@pytest.fixture
def pod(kube):
    container = {"name": "main", "image": "busybox:1.37", "command": ["sleep", "9999"]}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
    kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shell"}, "spec": spec})
    eventually(lambda: kube.get("Pod", "shell")["status"]["phase"] == "Running")
    return kube.namespace, "shell"


async def test_a_script_that_redirects_its_output_gets_all_its_input(kube, pod):
    async def run(*command, stdin):
        async with await pod_exec.connect(client.transport, pod, "main", command, has_stdin=True) as socket:
            return await pod_exec.converse(socket, stdin, 100)

    async with connect(Credentials(kube.cluster.kubeconfig)) as client:
        for shell in (["sh", "-c"], ["/bin/sh", "-eu", "-c"], ["sh", "-ec"]):
            assert (await run(*shell, 'cat >"$1"', "-", "/copy", stdin=INPUT)).failure is None
            assert int(kube.kubectl("exec", "shell", "--", "stat", "-c%s", "/copy")) == len(INPUT)
        assert (await run("sh", "-c", "grep -q no", stdin=b"yes")).failure == "exit status 1"
