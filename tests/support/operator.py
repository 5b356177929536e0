"""A running loop with one resource whose spec lists the objects to render."""

from tests.support.packs import sample, write_pack


class Operator:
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
        self._start = lambda: start_loop(self.pack, **loop_options)
        self.loop = self._start()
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
        self.loop = self._start()
