"""The loop's log: one line for each thing that happened."""

import json
import logging
from datetime import UTC, datetime

from reconciler.loop.controller import current_resource
from reconciler.manifests.problems import printable


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "ts": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "msg": record.getMessage(),
        }
        if resource := current_resource.get():
            entry |= {"kind": resource.kind, "namespace": resource.namespace, "name": resource.name}
        if record.exc_info:
            entry["stacktrace"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def log_to_stderr(*, as_json: bool) -> None:
    handler = logging.StreamHandler()
    text = _OneLine("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_Json() if as_json else text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("reconciler").setLevel(logging.INFO)
