import os
import secrets
import shutil
import tempfile
from pathlib import Path

import hypothesis
import pytest

from testbed import own_image, tools
from testbed.cluster import Cluster
from testbed.shell import locked

pytest.register_assert_rewrite("tests.support")

from tests.support.charts import helm  # noqa: E402, F401
from tests.support.fleet import Fleet  # noqa: E402
from tests.support.gitops import gitops, live_gitops  # noqa: E402, F401
from tests.support.house_rules import house_rules  # noqa: E402, F401
from tests.support.kube import Kube  # noqa: E402
from tests.support.loop import Loop  # noqa: E402
from tests.support.operator import Operator, SettledOperator  # noqa: E402
from tests.support.proxy import Proxy  # noqa: E402
from tests.support.registry import pack_cache, registry, start_registry  # noqa: E402, F401
from tests.support.repo import Repo  # noqa: E402

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

# Fixtures and markers.
_LONGEST_FIRST = ["image", "own_cluster", "any_loop", "stepper", "store", "etcd", "slow", "cluster"]


def pytest_configure(config):
    """All workers share one cluster. TESTBED names one that is already up, and is left running."""
    if "TESTBED" not in os.environ:
        scratch = Path(tempfile.mkdtemp(prefix="testbed-"))
        os.environ["TESTBED"] = str(scratch / "cluster")
        config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
        config.add_cleanup(Cluster(scratch / "cluster").down)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "_can_run_clusters" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)
    items.sort(key=_rank)


def _rank(item):
    """The longest tests start first, so that no worker is left alone with one at the end."""
    needs = {*item.fixturenames, *(marker.name for marker in item.iter_markers())}
    return next((rank for rank, need in enumerate(_LONGEST_FIRST) if need in needs), len(_LONGEST_FIRST))


@pytest.fixture(autouse=True)
def _no_real_cluster(monkeypatch):
    """No test may fall back on the developer's own kubeconfig or service account."""
    monkeypatch.setenv("KUBECONFIG", "/nonexistent")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture(scope="session")
def _can_run_clusters():
    if reason := tools.why_unavailable():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared_testbed(_can_run_clusters):
    cluster = Cluster(Path(os.environ["TESTBED"]))
    with locked(cluster.home.with_suffix(".lock")):
        if not cluster.is_up():
            cluster.up()
    return cluster


@pytest.fixture
def testbed(request, _can_run_clusters):
    """The shared cluster, unless the test is marked `own_cluster`."""
    marker = request.node.get_closest_marker("own_cluster")
    if marker is None:
        yield request.getfixturevalue("shared_testbed")
        return
    cluster = Cluster(Path(tempfile.mkdtemp(prefix="testbed-")))
    try:
        cluster.up(*marker.args, **marker.kwargs)
        yield cluster
    finally:
        cluster.down()


@pytest.fixture
def image(testbed):
    """The Dockerfile's image is on the nodes, as template-reconciler:0.1.0 and template-reconciler:next."""
    with locked(testbed.home / "image.lock"):
        if not (testbed.home / "image.built").exists():
            own_image.build_and_import(testbed, ["0.1.0", "next"])
            (testbed.home / "image.built").touch()


@pytest.fixture
def kube(testbed):
    """The cluster, with a namespace of the test's own."""
    kube = Kube(testbed, f"test-{secrets.token_hex(4)}")
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": kube.namespace}})
    yield kube
    kube.clean_up()


@pytest.fixture
def proxy(kube, tmp_path):
    with Proxy(kube, tmp_path / "proxy-kubeconfig") as proxy:
        yield proxy


@pytest.fixture
def start_loop(kube, tmp_path):
    loops = []

    def start(*packs, **options):
        # Later ones are new processes, so that a restart also changes the hash seed.
        options.setdefault("forked", not loops)
        loops.append(Loop(kube, packs, tmp_path / f"loop-{len(loops)}.log", **options))
        return loops[-1]

    yield start
    for loop in loops:
        loop.kill()
        print(loop.log)
    for loop in loops:
        assert "Traceback" not in loop.log


@pytest.fixture
def operate(kube, start_loop, tmp_path):
    return lambda *objects, **options: Operator(kube, start_loop, tmp_path, list(objects), **options)


@pytest.fixture
def settled(kube, tmp_path):
    return lambda *objects, **options: SettledOperator(kube, tmp_path, list(objects), **options)


@pytest.fixture
def clients(monkeypatch):
    """Puts kustomize, Helm and actionlint on PATH."""
    monkeypatch.setenv("PATH", f"{tools.install_clients()}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """An empty git repository, which is the current folder."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    repo = Repo(tmp_path / "repo")
    monkeypatch.chdir(repo.folder)
    return repo


@pytest.fixture
def fleet(kube, tmp_path):
    return Fleet(kube, tmp_path / "pack")
