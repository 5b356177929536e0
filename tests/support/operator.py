"""One resource whose spec lists the objects to render."""

import json

from tests.support.loop import install_crds
from tests.support.packs import cli, sample, write_pack


class Operator:
    """With a loop running."""

    def __init__(
        self,
        kube,
        start_loop,
        folder,
        objects,
        *,
        owns=(),
        pack_options=None,
        annotations=None,
        **loop_options,
    ):
        self.kube = kube
        kinds = sorted({*owns, *(f"{item['apiVersion']}/{item['kind']}" for item in objects)})
        self.pack = write_pack(folder / "pack", owns=kinds, **pack_options or {})
        self.start = lambda: start_loop(self.pack, **loop_options)
        self.loop = self.start()
        kube.create(sample({"objects": objects}, annotations=annotations or {}))

    def render(self, *objects):
        self.kube.patch("Sample", "one", [{"op": "add", "path": "/spec/objects", "value": objects}])

    def wait_for(self, reason="Ready"):
        return self.kube.wait_for("Sample", "one", reason)["message"]

    def complete_a_pass(self, reason="Ready"):
        """Changes a field that no template reads, and waits until status shows it."""
        version = self.kube.get("Sample", "one")["metadata"]["resourceVersion"]
        self.kube.patch("Sample", "one", {"spec": {"unread": version}})
        return self.wait_for(reason)

    def restart(self):
        self.loop.stop()
        self.loop = self.start()


class SettledOperator:
    """A resource with no loop running, so that each change can be previewed before one run makes it."""

    def __init__(self, kube, folder, objects, *, owns=(), pack_options=None, annotations=None):
        self.kube, self.objects, self._annotations = kube, objects, annotations or {}
        kinds = sorted({*owns, *(f"{item['apiVersion']}/{item['kind']}" for item in objects)})
        self.pack = write_pack(folder / "pack", owns=kinds, **pack_options or {})
        self._flags = ["--packs", self.pack, *kube.flags]
        install_crds(kube, self.pack)
        kube.create(sample({"objects": objects}, annotations=self._annotations))
        assert self._run_once() == 0

    wait_for, complete_a_pass, render = Operator.wait_for, Operator.complete_a_pass, Operator.render

    def _run_once(self):
        result = cli("run", "--once", *self._flags)
        print(result.stderr)
        return result.exit_code

    def change(self, *objects):
        """Returns what `diff --live` lists, having checked that exactly those objects are then written."""
        self.objects = list(objects) or self.objects
        audit = self.kube.audit()
        file = json.dumps(sample({"objects": self.objects}, annotations=self._annotations))
        result = cli("diff", "-", "--live", "--format=json", *self._flags, stdin=file)
        assert result.exit_code in (0, 1), result.output
        assert audit.writes() == []
        report = json.loads(result.stdout)
        changes = report["environments"][0]["resources"][0]["changes"]
        self.refusals = [item["message"] for item in report["consequences"] if item["concern"] == "refused"]

        self.render(*self.objects)
        assert (self._run_once() != 0) == bool(self.refusals)
        expected = {"/".join(self.kube.path(item["kind"], item["name"]).split("/")[-2:]) for item in changes}
        assert {write.split()[1] for write in audit.object_writes()} == expected

        afterwards = self.kube.audit()
        if changes:
            self._run_once()
        assert afterwards.object_writes() == []
        return [f"{item['action']} {item['kind']}/{item['name']}" for item in changes]
