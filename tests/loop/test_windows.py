"""Windows open and close by the clock alone. The resync is an hour away."""

import json
import time

from tests.support.packs import cli, sample, write_pack
from tests.support.repo import Preview
from tests.support.waiting import eventually

TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: out}
data: {state: {{ spec.inside if windows.soon else "closed" }}}
"""


def test_a_window_opens_and_closes_on_time_also_after_a_restart(kube, start_loop, tmp_path):
    pack = write_pack(tmp_path / "pack", TEMPLATE, windows={"soon": {"from": "spec.window"}})
    loop = start_loop(pack)

    def state():
        return kube.get("ConfigMap", "out")["data"]["state"]

    def causes():
        return [event["message"].partition(":")[0] for event in kube.events()]

    spec = {"inside": "open", "window": {"start": "0 0 29 2 *", "duration": "1s"}}
    kube.create(sample(spec))
    kube.wait_for("Sample", "one")
    assert state() == "closed"

    file = json.dumps(sample(spec | {"inside": "wide open"}))
    preview = Preview(cli("diff", "-", "--live", "--format=json", "--packs", pack, *kube.flags, stdin=file))
    assert (preview.changes, preview.consequences) == (
        [],
        ['window: inside the window soon: update ConfigMap/out: data.state "open" -> "wide open"'],
    )

    # Cron counts in minutes, so the window opens with the first one that is not too near.
    start = (int(time.time() + 5) // 60 + 1) * 60
    window = {"start": time.strftime("%M %H %d %m *", time.gmtime(start)), "duration": "1h"}
    kube.patch("Sample", "one", {"spec": {"window": window}})
    kube.wait_for("Sample", "one")
    loop.stop()
    start_loop(pack)
    eventually(lambda: state() == "open")
    assert time.time() >= start
    eventually(lambda: causes()[-1] == "the window soon opened")

    end = int(time.time()) + 3
    kube.patch("Sample", "one", {"spec": {"window": {"duration": f"{end - start}s"}}})
    eventually(lambda: state() == "closed")
    assert time.time() >= end
