"""A loop that is started anew for every single pass makes the same writes as one that keeps running."""

import asyncio
import itertools
import threading

import pytest

from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.kube.informer import Timing
from reconciler.loop.manager import Manager, Options
from reconciler.loop.revisions import Installation
from reconciler.loop.rollout import Limits
from reconciler.packs.loader import load_packs
from reconciler.packs.settings import load_settings
from tests.support.loop import install_crds
from tests.support.objects import config_map, job
from tests.support.packs import sample, write_pack
from tests.support.waiting import eventually

LATER = {"template-reconciler.dev/wave": "1"}
ONCE = {"template-reconciler.dev/run-once": "true"}
GATE = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "ready": "!('shut' in self.data) || self.data.shut in self.metadata.labels",
}


class ForgetfulLoop(threading.Thread):
    """Each pass gets a new client, new caches and a new controller. The resources take turns."""

    def __init__(self, kube, folder, names):
        super().__init__(daemon=True)
        self._kube, self._folder, self._names = kube, folder, names
        self.is_stopping, self.lives = False, 0

    def run(self):
        for name in itertools.takewhile(lambda _: not self.is_stopping, itertools.cycle(self._names)):
            packs, problems = load_packs([self._folder])
            # The test may be rewriting the pack.
            if not problems:
                asyncio.run(self._live_for_one_pass(packs, (self._kube.namespace, name)))
                self.lives += 1

    async def _live_for_one_pass(self, packs, wanted):
        namespace, is_over = self._kube.namespace, asyncio.Event()
        options = Options(
            3600,
            Timing(),
            [namespace],
            "",
            False,
            load_settings(),
            Installation(namespace, "tests"),
            Limits(1, 900),
        )
        async with (
            connect(Credentials(self._kube.cluster.kubeconfig)) as client,
            asyncio.TaskGroup() as group,
        ):
            manager = Manager(client, options)
            manager.serve(packs)
            [controller] = manager.controllers.values()
            serve = controller._serve

            async def serve_once(key):
                if key == wanted and not is_over.is_set():
                    await serve(key)
                    is_over.set()

            controller._serve = serve_once
            tasks = [group.create_task(manager.watch()), group.create_task(manager.lead())]
            await is_over.wait()
            for task in tasks:
                task.cancel()


@pytest.fixture(params=["steady", "restarted after every pass"])
def serve(request, kube, start_loop):
    """Takes a pack and its resources, and returns a function that lists the writes to their objects."""
    forgetful = []

    def start(pack, *resources):
        install_crds(kube, pack)
        for resource in resources:
            kube.create(resource)
        audit = kube.audit()
        if request.param == "steady":
            start_loop(pack, flags=["--max-updating=1", f"--installation={kube.namespace}/tests"])
        else:
            forgetful.append(ForgetfulLoop(kube, pack, [item["metadata"]["name"] for item in resources]))
            forgetful[0].start()
        return lambda: [write for write in audit.object_writes() if "controllerrevisions" not in write]

    yield start
    for loop in forgetful:
        assert loop.is_alive()
        loop.is_stopping = True
        loop.join()
        assert loop.lives > 3


def render(kube, *objects):
    kube.patch("Sample", "one", {"spec": {"objects": objects}})


def test_waves(kube, serve, tmp_path):
    same = config_map("same", LATER)
    first = [config_map("gate"), same, config_map("next", LATER, word="old"), config_map("old", LATER)]
    writes = serve(write_pack(tmp_path / "pack", readiness=[GATE]), sample({"objects": first}))
    kube.wait_for("Sample", "one")
    render(kube, config_map("gate", shut="password"), same, config_map("next", LATER, word="new"))
    kube.wait_for("Sample", "one", "WaitingForWave")
    for name in ("next", "same"):
        kube.delete("ConfigMap", name)
    eventually(lambda: kube.get("ConfigMap", "same"))
    kube.patch("ConfigMap", "gate", {"metadata": {"labels": {"password": "yes"}}})
    kube.wait_for("Sample", "one")
    patched = ["gate", "same", "next", "old", "gate", "same", "next"]
    assert writes() == [*(f"patch configmaps/{name}" for name in patched), "delete configmaps/old"]


def test_run_once_jobs(kube, serve, tmp_path):
    def version(name):
        migration = job("true", name, ONCE)
        migration["spec"]["ttlSecondsAfterFinished"] = 0
        return [migration, config_map("app", LATER, version=name)]

    def wait_until_done():
        kube.wait_for("Sample", "one")
        eventually(lambda: not kube.list("Job"))
        kube.wait_for("Sample", "one")

    writes = serve(
        write_pack(tmp_path / "pack", owns=["batch/v1/Job", "v1/ConfigMap"]),
        sample({"objects": version("v1")}),
    )
    for name in ("v2", "v1"):
        wait_until_done()
        render(kube, *version(name))
    wait_until_done()
    # A Job is created, and gets its time to live once its success is recorded.
    ran = [[f"patch jobs/{name}", "patch configmaps/app", f"patch jobs/{name}"] for name in ("v1", "v2")]
    assert writes() == [*ran[0], *ran[1], "patch configmaps/app"]


def test_a_staged_rollout(kube, serve, fleet):
    names = ["r0", "r1", "r2"]
    writes = serve(fleet.write_pack("good1"), *(sample(name=name) for name in names))
    fleet.wait_until_all_run("good1", 3)
    fleet.write_pack("slow2")
    expected = []
    for count in (1, 2, 3):
        eventually(lambda: len(fleet.with_reason("WaitingForSlot", "Pinned")) == 3 - count)  # noqa: B023
        [newest] = eventually(
            lambda: {f"patch configmaps/{name}" for name in fleet.on("slow2")} - set(expected)
        )
        expected.append(newest)
        # A pinned resource is healed from its own revision.
        if count == 1:
            pinned = fleet.on("good1")[0]
            kube.delete("ConfigMap", pinned)
            eventually(lambda: len(fleet.on("good1")) == 2)
        fleet.label(newest.partition("/")[2], "slow2")
    fleet.wait_until_all_run("slow2", 3)
    assert sorted(writes()[:3]) == [f"patch configmaps/{name}" for name in names]
    assert writes()[3:] == [expected[0], f"patch configmaps/{pinned}", *expected[1:]]
