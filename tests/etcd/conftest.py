import pytest

from tests.support.etcd import Etcd
from tests.support.packs import ETCD


@pytest.fixture
def etcd(kube):
    kube.patch(
        "Namespace",
        kube.namespace,
        {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}},
    )
    return Etcd(kube)


@pytest.fixture
def loop(etcd, start_loop):
    """Serves the example, which is Ready and holds some keys. It runs outside the pods' network."""
    loop = start_loop(ETCD)
    etcd.create_from_example()
    etcd.wait_for()
    etcd.write_keys()
    return loop
