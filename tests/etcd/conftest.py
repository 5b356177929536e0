import os

import pytest

from tests.support.etcd import Etcd
from tests.support.packs import ETCD
from tests.support.stepper import Stepper
from tests.support.stores import ClaimStore, S3Server, S3Store


@pytest.fixture
def etcd(kube):
    kube.enforce_restricted_pods()
    yield Etcd(kube)
    # All tests share one node.
    for kind in ("EtcdCluster", "StatefulSet", "CronJob", "Job"):
        kube.request("DELETE", kube.path(kind), json={"propagationPolicy": "Background"})


@pytest.fixture
def loop(etcd, start_loop):
    """Serves the example, which is Ready and holds some keys. It runs outside the pods' network."""
    loop = start_loop(ETCD)
    etcd.create_from_example()
    etcd.wait_for()
    etcd.write_keys()
    return loop


@pytest.fixture
def stepper(kube, etcd, tmp_path):
    stepper = Stepper(kube, tmp_path)
    yield stepper
    stepper.stop()
    print(stepper.log)
    assert "Traceback" not in stepper.log


@pytest.fixture(params=["steady", "killed after each step"])
def any_loop(request, etcd, start_loop):
    if request.param == "steady":
        return start_loop(ETCD, inside=True)
    stepper = request.getfixturevalue("stepper")
    stepper.keep_going()
    return stepper


@pytest.fixture(scope="module")
def s3_server(testbed, tmp_path_factory):
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    server = S3Server(testbed, tmp_path_factory.mktemp("s3"), 8300 + 10 * worker)
    yield server
    server.process.kill()
    server.process.wait()


@pytest.fixture
def store(request, kube):
    """A claim, unless a test asks for "s3"."""
    if getattr(request, "param", "claim") == "s3":
        return S3Store(kube, request.getfixturevalue("s3_server"))
    return ClaimStore(kube)
