"""Reads the API server's audit log."""

import json

WRITES = ("create", "update", "patch", "delete")


class Audit:
    """The reconciler's requests in the test's namespace from now on, as the API server logged them."""

    def __init__(self, kube):
        self._kube = kube
        self._offset = kube.cluster.audit_log.stat().st_size

    def requests(self):
        with self._kube.cluster.audit_log.open("rb") as log:
            log.seek(self._offset)
            lines = log.read().split(b"\n")[:-1]
        namespace = self._kube.namespace
        entries = [
            json.loads(line)
            for line in lines
            if line.startswith(b'{"kind":"Event"') and namespace.encode() in line
        ]
        return [
            entry
            for entry in entries
            if entry["stage"] == "ResponseComplete"
            and entry.get("userAgent") == "template-reconciler"
            and "objectRef" in entry
            and namespace in ("", entry["objectRef"].get("namespace"))
        ]

    def summary(self):
        """Every request but the watches."""
        return [_describe(entry) for entry in self.requests() if entry["verb"] != "watch"]

    def writes(self):
        return [
            _describe(entry)
            for entry in self.requests()
            if entry["verb"] in WRITES
            and "dryRun" not in entry["requestURI"]
            and entry["responseStatus"]["code"] < 300
        ]

    def object_writes(self):
        """Writes other than Events and status."""
        return [write for write in self.writes() if " events/" not in write and not write.endswith("/status")]


def _describe(entry):
    target = entry["objectRef"]
    path = "/".join([target["resource"], target.get("name", ""), *filter(None, [target.get("subresource")])])
    return f"{'dry-run' if 'dryRun' in entry['requestURI'] else entry['verb']} {path}"
