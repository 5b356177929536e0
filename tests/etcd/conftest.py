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
    # This frees the cores at once. Left to the namespace controller, it would start later, and that would
    # go through every kind again and again until the last pod and claim had gone.
    for kind in ("EtcdCluster", "StatefulSet", "CronJob", "Job", "Pod", "PersistentVolumeClaim"):
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": 0}
        kube.request("DELETE", kube.path(kind), json=options)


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


@pytest.fixture(params=["steady", pytest.param("killed after each step", marks=pytest.mark.long)])
def any_loop(request, etcd, start_loop):
    if request.param == "steady":
        return start_loop(ETCD, inside=True)
    stepper = request.getfixturevalue("stepper")
    stepper.keep_going()
    return stepper


@pytest.fixture(scope="session")
def s3_servers():
    """One for each cluster, started when a test first needs it."""
    servers = {}
    yield servers
    for server in servers.values():
        server.stop()


@pytest.fixture
def s3_server(request, testbed, s3_servers, tmp_path_factory):
    if testbed not in s3_servers:
        worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
        s3_servers[testbed] = S3Server(testbed, tmp_path_factory.mktemp("s3"), 8300 + 10 * worker)
    yield s3_servers[testbed]
    if request.node.get_closest_marker("own_cluster"):
        s3_servers.pop(testbed).stop()


@pytest.fixture
def store(request, kube):
    """A claim, unless a test asks for "s3"."""
    if getattr(request, "param", "claim") == "s3":
        return S3Store(kube, request.getfixturevalue("s3_server"))
    return ClaimStore(kube)
