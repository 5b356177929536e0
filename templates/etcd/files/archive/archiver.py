"""Archives every change of one cluster, and says over HTTP how far it has come."""

import json
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from math import ceil
from pathlib import Path
from socketserver import ThreadingTCPServer

from . import Damaged, Failure, snapshots, times
from .gateway import Access, Json, WrongPassword
from .keeper import BACKUP_IS_DUE, Keeper
from .segments import Archive, Segment
from .spool import Spool
from .store import Store
from .watcher import Diverged, Watcher, fingerprint

log = logging.getLogger(__name__)

# This leaves time for the upload, and for an election, within the 10 s that the archive may be behind.
_UPLOAD_SECONDS = 4
# The cluster's revision is asked for every second, so a quiet archive is confirmed at least this often.
_CONFIRMED_SECONDS = 3


class Archiver:
    """The store alone says where it stopped, so it may be killed at any moment."""

    def __init__(self, access: Access, archive: Archive, scratch: Path, pod: str) -> None:
        self._archive = archive
        self._last, last_fingerprint, since = _resume(archive, scratch)
        self._spool = Spool(scratch / "spool", self._last.last)
        self.watcher = Watcher(access, self._spool, last_fingerprint, since)
        self.keeper = Keeper(access, archive, self._spool, lambda: self._last.last, scratch, pod)
        # The store has every change from before this time.
        self._stored_until, self._problem = since, ""

    def upload(self) -> None:
        """Everything that the spool has now."""
        caught_up_at, revision = self.watcher.caught_up_at, self._spool.revision
        try:
            while entry := self._spool.oldest(may_cut=self._last.last < revision):
                self._archive.upload(*entry)
                self._last = entry[0]
                self._spool.drop_oldest()
        except (Failure, OSError) as error:
            log.warning(error)
            self._problem = str(error)
        else:
            self._stored_until, self._problem = caught_up_at, ""

    def report(self) -> Json:
        now, watcher, backups = time.time(), self.watcher, self.keeper.backups
        is_level = now - watcher.caught_up_at < _CONFIRMED_SECONDS and self._spool.is_empty
        report: Json = {
            "lagSeconds": 0 if is_level else ceil(now - self._stored_until),
            "problem": self._problem or watcher.problem or self.keeper.problem,
        }
        if backups:
            (oldest, first), (newest, revision) = min(backups, key=lambda item: item[1]), backups[-1]
            last, last_time = max((self._last.last, self._last.time), (revision, newest.time))
            report |= {
                "firstRevision": first,
                "firstTime": times.text_of(oldest.time),
                "lastRevision": last,
                "lastTime": times.text_of(last_time, "milliseconds"),
                "lastSnapshot": newest.name,
            }
        return report


def _resume(archive: Archive, scratch: Path) -> tuple[Segment, int | None, float]:
    """The last good segment, its last revision's fingerprint, and a time before any later revision."""
    for segment in archive.newest_first():
        (file,) = archive.download([segment], scratch / "download")
        try:
            last = fingerprint(
                change for change in segment.changes(file) if change["revision"] == segment.last
            )
        except Damaged as error:
            log.warning("%s, so they are archived again", error)
            continue
        (change,) = deque(segment.changes(file), maxlen=1)
        log.info("going on after the revision %d", segment.last)
        segment = segment._replace(time=times.seconds_of(change["time"]))
        return segment, last, times.seconds_of(change.get("after", change["time"]))
    # Without a segment, it goes on from the newest backup, or else from now.
    for backup in reversed(archive.backups()):
        with suppress(Damaged):
            return Segment(0, snapshots.stored_revision(archive.store, backup), 0, ""), None, backup.time
    return Segment(0, 0, 0, ""), None, time.time()


def _serve(host: str, port: int, report: Callable[[], Json]) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            body = json.dumps(report()).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if not host and socket.has_dualstack_ipv6() else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    _in_the_background(Server((host, port), Handler).serve_forever)


def _in_the_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    setting, scratch = os.environ.get, Path(os.environ["TMPDIR"])
    certificates = Path(folder) if (folder := setting("CERTIFICATES")) else None
    access = Access(os.environ["ETCD_URL"], os.environ["CLUSTER_ID"], certificates, setting("PASSWORD", ""))
    archive = Archive(Store(os.environ["STORE"], str(scratch / "rclone")), os.environ["LINEAGE"])
    stop, crashes = threading.Event(), list[BaseException | None]()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())

    def crash(thread: threading.ExceptHookArgs) -> None:
        if not isinstance(thread.exc_value, Diverged | WrongPassword):
            threading.__excepthook__(thread)
        # A watch does not show the new password, and a restore should not need the old one.
        if isinstance(thread.exc_value, WrongPassword):
            (scratch / BACKUP_IS_DUE).touch()
        crashes.append(thread.exc_value)
        stop.set()

    threading.excepthook = crash
    archiver, problem, pod = None, "", os.environ["POD_NAME"]
    host, _, port = os.environ["LISTEN"].rpartition(":")
    _serve(host, int(port), lambda: {"pod": pod} | (archiver.report() if archiver else {"problem": problem}))
    while archiver is None:
        try:
            archiver = Archiver(access, archive, scratch, pod)
        except Failure as error:
            log.warning(problem := str(error))
            if stop.wait(_UPLOAD_SECONDS):
                return
    for work in (archiver.watcher.follow, archiver.watcher.keep_time, archiver.keeper.keep):
        _in_the_background(work)
    due = time.monotonic()
    while not stop.is_set():
        stop.wait(due - time.monotonic())
        due = time.monotonic() + _UPLOAD_SECONDS
        archiver.upload()
    # What came during the last upload.
    archiver.upload()
    if crashes:
        sys.exit(f"Error: {crashes[0]}")


if __name__ == "__main__":
    main()
