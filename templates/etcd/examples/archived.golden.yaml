apiVersion: v1
kind: ConfigMap
metadata:
  name: demo-archive-code
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
data:
  __init__.py: |
    """The archive of every change to etcd: `archiver` writes it, and `replay` applies it to a backup.

    It runs from a ConfigMap in a stock Python image, so it may use only the standard library, and rclone.
    docs/etcd-archive.md has the format.
    """


    class Failure(Exception):
        """Its text is for the user, and holds no key or value."""


    class Damaged(Failure):
        """A file was read, and is not what it should be."""
  archiver.py: |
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
  bolt.py: |
    """Reads and writes the file format of bbolt, version 2: named buckets, each a B+tree of keys and values."""

    import struct
    from collections.abc import Callable, Iterable, Iterator
    from itertools import chain, islice
    from typing import BinaryIO

    from . import Damaged

    Item = tuple[bytes, bytes]

    # A page's number, type, count of elements, and count of further pages.
    _PAGE = struct.Struct("<QHHI")
    _BRANCH, _LEAF, _META, _FREELIST = 0x01, 0x02, 0x04, 0x10
    # The key's offset from the element, its size, and the child's page.
    _BRANCH_ELEMENT = struct.Struct("<IIQ")
    # Flags, the key's offset from the element, its size, and the value's size.
    _LEAF_ELEMENT = struct.Struct("<IIII")
    _IS_BUCKET = 0x01
    # The root page and a counter. If the page is 0, the bucket's only leaf follows.
    _BUCKET = struct.Struct("<QQ")
    # Magic, version, page size, flags, the root bucket, the freelist's page, the count of pages, the transaction.
    _HEADER = struct.Struct("<IIIIQQQQQ")
    _MAGIC, _VERSION = 0xED0CDAED, 2
    _FREELIST_PAGE = 2
    # So that a damaged file cannot ask for endless work.
    _MAX_DEPTH, _MAX_NODE_BYTES = 16, 1 << 28


    def _fnv64a(data: bytes) -> bytes:
        value = 0xCBF29CE484222325
        for byte in data:
            value = (value ^ byte) * 0x100000001B3 % (1 << 64)
        return value.to_bytes(8, "little")


    class Reader:
        """Reads only the pages that it needs, so `read(offset, count)` may go over the network."""

        def __init__(self, read: Callable[[int, int], bytes]) -> None:
            self._read = read
            # In a snapshot, the first of the two headers is the newer.
            header = read(0, _PAGE.size + _HEADER.size + 8)[_PAGE.size :]
            if header[_HEADER.size :] != _fnv64a(header[: _HEADER.size]):
                raise Damaged("it is no etcd database")
            magic, version, self.page_size, _, root, *_ = _HEADER.unpack_from(header)
            if (magic, version) != (_MAGIC, _VERSION):
                raise Damaged("its database has an unknown format")
            self._buckets = dict(self._items(self._page(root), 1, _IS_BUCKET))

        @property
        def buckets(self) -> list[bytes]:
            return list(self._buckets)

        def items(self, bucket: bytes, *, backwards: bool = False) -> Iterator[Item]:
            if len(value := self._buckets.get(bucket, b"")) < _BUCKET.size:
                raise Damaged(f"its database lacks the bucket {bucket.decode()}")
            root, _ = _BUCKET.unpack_from(value)
            return self._items(self._page(root) if root else value[_BUCKET.size :], -1 if backwards else 1, 0)

        def _page(self, number: int) -> bytes:
            page = self._read(number * self.page_size, self.page_size) if number < 1 << 40 else b""
            own_number, _, _, further = _PAGE.unpack_from(page.ljust(_PAGE.size))
            if own_number != number or further * self.page_size > _MAX_NODE_BYTES:
                raise Damaged(f"page {number} of its database is damaged")
            return page + self._read((number + 1) * self.page_size, further * self.page_size) if further else page

        def _items(self, page: bytes, step: int, wanted_flags: int, depth: int = 0) -> Iterator[Item]:
            _, kind, count, _ = _PAGE.unpack_from(page.ljust(_PAGE.size))
            end = _PAGE.size + count * _LEAF_ELEMENT.size
            if kind not in (_BRANCH, _LEAF) or end > len(page) or depth > _MAX_DEPTH:
                raise Damaged("its database is damaged")
            for element in range(_PAGE.size, end, _LEAF_ELEMENT.size)[::step]:
                if kind == _BRANCH:
                    child = self._page(_BRANCH_ELEMENT.unpack_from(page, element)[2])
                    yield from self._items(child, step, wanted_flags, depth + 1)
                    continue
                flags, offset, key_size, value_size = _LEAF_ELEMENT.unpack_from(page, element)
                value = element + offset + key_size
                # etcd has no bucket within a bucket.
                if flags != wanted_flags or value + value_size > len(page):
                    raise Damaged("its database is damaged")
                yield page[element + offset : value], page[value : value + value_size]


    def write(file: BinaryIO, page_size: int, buckets: Iterable[tuple[bytes, Iterable[Item]]]) -> None:
        """The buckets, and the keys of each, must come in order. Only one page a level is in memory."""
        writer = _Writer(file, page_size)
        file.seek(_FREELIST_PAGE * page_size)
        writer.page(_FREELIST, 0, b"")
        roots = [(name, _BUCKET.pack(writer.tree(items), 0)) for name, items in buckets]
        root, pages = writer.tree(roots, _IS_BUCKET), file.tell() // page_size
        file.seek(0)
        for transaction in (2, 1):
            header = _HEADER.pack(_MAGIC, _VERSION, page_size, 0, root, 0, _FREELIST_PAGE, pages, transaction)
            writer.page(_META, 0, header + _fnv64a(header))


    class _Writer:
        def __init__(self, file: BinaryIO, page_size: int) -> None:
            self._file, self._page_size = file, page_size

        def page(self, kind: int, count: int, body: bytes) -> int:
            number, further = (
                self._file.tell() // self._page_size,
                (_PAGE.size + len(body) - 1) // self._page_size,
            )
            page = _PAGE.pack(number, kind, count, further) + body
            self._file.write(page.ljust((further + 1) * self._page_size, b"\0"))
            return number

        def tree(self, items: Iterable[Item], flags: int = 0) -> int:
            """Returns the root's page. Each level is the first keys and the page numbers of the one below."""
            level = self._level(items, _LEAF, flags)
            while len(start := list(islice(level, 2))) > 1:
                level = self._level(chain(start, level), _BRANCH, 0)
            return int.from_bytes(start[0][1])

        def _level(self, items: Iterable[Item], kind: int, flags: int) -> Iterator[Item]:
            for node in self._nodes(items):
                elements, data, offset = [], [], len(node) * _LEAF_ELEMENT.size
                for key, value in node:
                    if kind == _LEAF:
                        elements.append(_LEAF_ELEMENT.pack(flags, offset, len(key), len(value)))
                        data.append(key + value)
                    else:
                        elements.append(_BRANCH_ELEMENT.pack(offset, len(key), int.from_bytes(value)))
                        data.append(key)
                    offset += len(data[-1]) - _LEAF_ELEMENT.size
                number = self.page(kind, len(node), b"".join(elements + data))
                yield node[0][0] if node else b"", number.to_bytes(8)

        def _nodes(self, items: Iterable[Item]) -> Iterator[list[Item]]:
            """Fills pages. None has a single element unless it is the only one: bbolt panics on such a branch."""
            full: list[Item] = []
            node: list[Item] = []
            size = _PAGE.size
            for key, value in items:
                needed = _LEAF_ELEMENT.size + len(key) + len(value)
                if len(node) > 1 and size + needed > self._page_size:
                    if full:
                        yield full
                    full, node, size = node, [], _PAGE.size
                node.append((key, value))
                size += needed
            yield from [full, node] if full and len(node) > 1 else [full + node]
  gateway.py: |
    """A connection to one member's JSON gateway, through the client Service."""

    import http.client
    import json
    import re
    import socket
    import ssl
    from collections.abc import Iterator
    from contextlib import contextmanager, suppress
    from dataclasses import dataclass, field
    from io import BufferedIOBase
    from pathlib import Path
    from typing import Any
    from urllib.parse import urlsplit

    from . import Failure

    Json = dict[str, Any]
    # In base64, the zero byte. As both ends of a range, it means every key.
    _ZERO = "AA=="
    _ANSWER_SECONDS = 3
    # A login costs etcd a bcrypt, which on a busy member can take seconds.
    _LOGIN_SECONDS = 10
    _SNAPSHOT_SECONDS = 60
    _NEEDS_LOGIN = re.compile("user name is empty|permission denied|invalid auth token|auth store is old")
    # An event holds one object, whose texts are numbers or base64. The events come last in a response.
    _EVENT = re.compile(rb"[\s,]*+(\{[^{}]*+\{[^{}]*+\}[^{}]*+\})")
    _END_OF_EVENTS = re.compile(rb"\s*\]\s*\}\s*\}\s*\n")


    class Unreachable(Failure):
        """Worth trying again, as the Service may lead to another member then."""


    class WrongPassword(Exception):
        """Only a restart of the container reads the password again."""


    @dataclass(frozen=True)
    class Access:
        url: str
        # In hex. The Service's name passes to a cluster that is restored in this one's place.
        cluster_id: str
        # A folder with ca.crt, client.crt and client.key.
        certificates: Path | None = None
        password: str = field(default="", repr=False)


    class Gateway:
        def __init__(self, access: Access) -> None:
            self._access, self._token = access, ""
            self._connection: http.client.HTTPConnection | None = None

        def revision(self) -> int:
            """A linearizable read, so the member has every change that was acknowledged before the call."""
            return int(self._call("kv/range", {"key": _ZERO, "keys_only": True})["header"]["revision"])

        def granted_seconds(self, lease: int) -> int | None:
            """None for a lease that has ended."""
            return int(self._call("lease/timetolive", {"ID": str(lease)}).get("grantedTTL", 0)) or None

        def watch(self, revision: int) -> Iterator[Json]:
            """Call `revision` first. It asks for no fragments, which for many small events cost etcd minutes."""
            request = {"key": _ZERO, "range_end": _ZERO, "start_revision": str(revision)}
            return self._stream("watch", {"create_request": request}, None)

        def snapshot(self) -> Iterator[Json]:
            """Call `revision` first."""
            return self._stream("maintenance/snapshot", {}, _SNAPSHOT_SECONDS)

        def interrupt(self) -> None:
            """From another thread, ends a stream that waits."""
            with suppress(OSError, AttributeError):
                socket.socket.shutdown(self._connection.sock, socket.SHUT_RDWR)  # type: ignore[union-attr]

        def close(self) -> None:
            if self._connection:
                self._connection.close()
            self._connection = None

        def _call(self, path: str, body: Json) -> Json:
            with self._closed_on_failure():
                if self._connection is None or self._connection.sock is None:
                    self._connect()
                reply: Json = json.load(self._post(path, body, _ANSWER_SECONDS))
                if _NEEDS_LOGIN.search(reply.get("message", "")):
                    self._log_in()
                    reply = json.load(self._post(path, body, _ANSWER_SECONDS))
                if f"{int(_answered(reply)['header']['cluster_id']):x}" != self._access.cluster_id:
                    raise Unreachable(f"etcd at {self._access.url} is not the cluster {self._access.cluster_id}")
                return reply

        def _stream(self, path: str, body: Json, seconds: float | None) -> Iterator[Json]:
            with self._closed_on_failure():
                yield from responses(self._post(path, body, seconds))

        def _log_in(self) -> None:
            self._token, login = "", {"name": "root", "password": self._access.password}
            reply = json.load(self._post("auth/authenticate", login, _LOGIN_SECONDS))
            if not self._access.password or "authentication failed" in reply.get("message", ""):
                raise WrongPassword("etcd's authentication is on: spec.auth.rootSecret must give root's password")
            self._token = _answered(reply)["token"]

        def _connect(self) -> None:
            address, folder = urlsplit(self._access.url).netloc, self._access.certificates
            if folder is None:
                self._connection = http.client.HTTPConnection(address, timeout=_ANSWER_SECONDS)
            else:
                # Read for each connection, as certificates are renewed under a running pod.
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
                context.load_verify_locations(folder / "ca.crt")
                context.load_cert_chain(folder / "client.crt", folder / "client.key")
                self._connection = http.client.HTTPSConnection(address, timeout=_ANSWER_SECONDS, context=context)
            # A stream must go to the member whose cluster ID was checked.
            self._connection.auto_open = False
            self._connection.connect()

        def _post(self, path: str, body: Json, seconds: float | None) -> http.client.HTTPResponse:
            if self._connection is None or self._connection.sock is None:
                raise Unreachable("etcd closed the connection")
            self._connection.sock.settimeout(seconds)
            # Without this, a member that is cut off from its leader leaves a watch open and silent.
            headers = {"Grpc-Metadata-Hasleader": "true"} | (
                {"Authorization": self._token} if self._token else {}
            )
            self._connection.request("POST", f"/v3/{path}", json.dumps(body).encode(), headers)
            return self._connection.getresponse()

        @contextmanager
        def _closed_on_failure(self) -> Iterator[None]:
            try:
                yield
            except Unreachable:
                self.close()
                raise
            except (OSError, http.client.HTTPException) as error:
                self.close()
                raise Unreachable(f"etcd does not answer: {getattr(error, 'strerror', None) or error}") from None
            except (LookupError, TypeError, ValueError, AttributeError):
                self.close()
                raise Unreachable("etcd's answer is cut short or not understood") from None


    def responses(stream: BufferedIOBase, limit: int = 1 << 20) -> Iterator[Json]:
        """A stream has one a line. A long one is given in fragments, so that it is never in memory whole."""
        while line := stream.readline(limit):
            if line.endswith(b"\n"):
                yield _answered(json.loads(line))["result"]
                continue
            _, rest = re.split(rb'"events":\s*\[', line, maxsplit=1)
            while True:
                events, position = [], 0
                while event := _EVENT.match(rest, position):
                    events.append(json.loads(event[1]))
                    position = event.end()
                is_last = bool(_END_OF_EVENTS.fullmatch(rest, position))
                yield {"events": events, "fragment": not is_last}
                if is_last:
                    break
                if rest.endswith(b"\n") or not (more := stream.readline(limit)):
                    raise ValueError
                rest = rest[position:] + more


    def _answered(reply: Json) -> Json:
        """In a stream, an error is an object of its own."""
        error = reply["error"] if isinstance(reply.get("error"), dict) else reply
        if "message" in error:
            raise Unreachable(f"etcd refuses: {error['message'][:200]}")
        return reply
  keeper.py: |
    """Keeps the archive restorable: takes a backup if it continues none, and deletes what none needs."""

    import logging
    import time
    from base64 import b64decode
    from collections.abc import Callable, Iterable
    from contextlib import closing, suppress
    from itertools import chain, islice
    from math import inf
    from pathlib import Path
    from typing import NamedTuple, NoReturn

    from . import Damaged, Failure, snapshots, times
    from .gateway import Access, Gateway
    from .segments import Archive
    from .snapshots import Backup
    from .spool import Spool

    log = logging.getLogger(__name__)

    _LOOK_SECONDS, _RETRY_SECONDS = 30, 5
    # How often the whole archive is listed while the backups stay the same.
    _SURVEY_SECONDS = 600
    # While a file of this name is in the scratch folder, a backup is due.
    BACKUP_IS_DUE = "backup-is-due"
    # A backup's Job is stopped after an hour. Until then it may store a snapshot that is that old.
    _BACKUP_SECONDS = 3600


    class Chain(NamedTuple):
        """The backups that the archive continues without a gap, with their revisions, the oldest first."""

        backups: list[tuple[Backup, int]]
        # The spool's origin at the time. If that has moved, there is a newer gap.
        origin: int
        time: float


    def unbroken_from(spans: Iterable[tuple[int, float]]) -> int:
        """The first revision of the last run of spans without a gap. Memory grows only with the gaps."""
        runs: list[tuple[int, float]] = []
        spans = iter(spans)
        while batch := list(islice(spans, 1000)):
            ordered, runs = sorted(runs + batch), []
            for first, last in ordered:
                if runs and first <= runs[-1][1] + 1:
                    runs[-1] = runs[-1][0], max(runs[-1][1], last)
                else:
                    runs.append((first, last))
        return runs[-1][0]


    class Keeper:
        def __init__(
            self,
            access: Access,
            archive: Archive,
            spool: Spool,
            stored: Callable[[], int],
            scratch: Path,
            pod: str,
        ) -> None:
            """`stored` gives the last revision that was uploaded."""
            self._access, self._archive, self._spool, self._stored = access, archive, spool, stored
            self._file, self._suffix = scratch / "snapshot.db", pod.rpartition("-")[2]
            self._mark = scratch / BACKUP_IS_DUE
            # None for a backup that is damaged.
            self._revisions: dict[Backup, int | None] = {}
            self._backed_up_at, self._pause = -inf, 0.0
            self._chain = Chain([], 0, 0)
            self.problem = ""

        @property
        def backups(self) -> list[tuple[Backup, int]]:
            backups, origin, _ = self._chain
            return backups if origin == self._spool.origin else []

        def keep(self) -> NoReturn:
            while True:
                origin = self._spool.origin
                try:
                    if origin:
                        self.look()
                    self.problem = ""
                except (Failure, OSError) as error:
                    log.warning(error)
                    self.problem = str(error)
                deadline = time.monotonic() + (_LOOK_SECONDS if self.backups else _RETRY_SECONDS)
                while time.monotonic() < deadline and origin == self._spool.origin:
                    time.sleep(0.2)

        def look(self) -> None:
            self._survey()
            if not self.backups or self._mark.exists():
                self._back_up()
                self._mark.unlink(missing_ok=True)
                self._survey()

        def _survey(self) -> None:
            origin, stored, backups = self._spool.origin, self._stored(), self._archive.backups()
            if (
                backups == list(self._revisions)
                and self.backups
                and time.time() < self._chain.time + _SURVEY_SECONDS
            ):
                return
            revisions = {backup: self._revisions.get(backup) or self._revision_of(backup) for backup in backups}
            spans = ((segment.first, segment.last) for segment in self._archive.segments())
            # The rest is in the spool, or yet to come.
            start = unbroken_from(chain(spans, [(max(origin, stored) + 1, inf)]))
            usable = [
                (backup, revision) for backup, revision in revisions.items() if revision and revision >= start - 1
            ]
            self._chain, self._revisions = Chain(usable, origin, time.time()), revisions
            if usable and None not in revisions.values():
                self._prune(min(filter(None, revisions.values())))

        def _revision_of(self, backup: Backup) -> int | None:
            try:
                return snapshots.stored_revision(self._archive.store, backup)
            except Damaged as error:
                log.warning("%s, so no segment is deleted while it is there", error)
                return None

        def _prune(self, oldest_revision: int) -> None:
            before = time.time() - _BACKUP_SECONDS
            segments = self._archive.segments()
            self._archive.delete(item for item in segments if item.last < oldest_revision and item.time < before)

        def _back_up(self) -> None:
            # These count towards `keep`, so a cluster that keeps overtaking the watch must not get too many.
            if (waited := time.monotonic() - self._backed_up_at) < self._pause:
                raise Failure("the archive needs a new backup again, and the archiver waits before it takes one")
            try:
                with closing(Gateway(self._access)) as gateway, self._file.open("wb") as file:
                    gateway.revision()
                    file.writelines(b64decode(part.get("blob", "")) for part in gateway.snapshot())
                if not snapshots.is_whole(self._file):
                    raise Failure("the snapshot that etcd sent is incomplete")
                name = f"{times.for_a_name(time.time())}-{self._archive.lineage}-{self._suffix}.db"
                self._archive.store.upload(self._file, name)
            finally:
                with suppress(OSError):
                    self._file.unlink()
            log.info("took the backup %s", name)
            self._backed_up_at = time.monotonic()
            self._pause = min(2 * self._pause + 10, _BACKUP_SECONDS) if waited < 2 * _BACKUP_SECONDS else 0
  keyspace.py: |
    """etcd's keys at one revision: a snapshot's, with changes applied, and written as a snapshot again.

    No etcd runs meanwhile. So each key keeps its revisions and version, a transaction may have any size, no
    password is needed, and no lease can expire.
    """

    import sqlite3
    from base64 import b64decode
    from collections.abc import Iterable, Iterator
    from itertools import chain
    from pathlib import Path

    from . import bolt, snapshots
    from .segments import Change
    from .snapshots import CREATED, KEY, KEYS, LEASE, LEASES, META, MODIFIED, REVISION, VALUE, VERSION

    # For a lease that had ended before the archiver could ask about it.
    _DEFAULT_TTL = 60


    def _entry(key: bytes, put: Change) -> bytes:
        """As etcd stores it."""
        return snapshots.encode(
            {
                KEY: key,
                CREATED: put["created"],
                MODIFIED: put["revision"],
                VERSION: put["version"],
                VALUE: b64decode(put["value"]),
                LEASE: put.get("lease", 0),
            }
        )


    class Keyspace:
        def __init__(self, snapshot: Path, scratch_file: Path) -> None:
            scratch_file.unlink(missing_ok=True)
            # On disk, so that memory does not grow with the database.
            self._keys = sqlite3.connect(scratch_file)
            self._keys.executescript("""
                pragma journal_mode = off;
                pragma synchronous = off;
                pragma cache_size = -16000;
                create table keys (key blob primary key, created, version, lease, ttl, revision, entry);
            """)
            with snapshots.opened(snapshot) as database:
                self.revision, self._page_size = snapshots.revision_of(database), database.page_size
                self._others = {name: dict(database.items(name)) for name in database.buckets if name != KEYS}
                self._load(database.items(KEYS))
            self._place = 0

        def _load(self, history: Iterable[bolt.Item]) -> None:
            for revision, entry in history:
                fields = snapshots.decode(entry)
                if len(revision) > REVISION.size:
                    self._keys.execute("delete from keys where key = ?", [fields[KEY]])
                # A restore that raises the revision leaves an entry without a key.
                elif KEY in fields:
                    row = [fields[KEY], fields[CREATED], fields[VERSION], fields.get(LEASE, 0), revision, entry]
                    self._keys.execute("replace into keys values (?, ?, ?, ?, null, ?, ?)", row)

        def results_from(self, changes: Iterable[Change], first: int) -> bool:
            """Whether these changes, from the revision `first` to the present one, left the keys as they are."""
            last = {b64decode(item["key"]): item for item in changes if item["revision"] <= self.revision}
            since = REVISION.pack(first, b"_", 0)
            changed = dict(self._keys.execute("select key, entry from keys where revision >= ?", [since]))
            deleted = (key for key, change in last.items() if "value" not in change)
            is_left = any(
                self._keys.execute("select 1 from keys where key = ?", [key]).fetchone() for key in deleted
            )
            return not is_left and changed == {
                key: _entry(key, item) for key, item in last.items() if "value" in item
            }

        def apply(self, change: Change) -> bool:
            """False if the key was not as the change implies, so that the two are not of one history."""
            revision, key = change["revision"], b64decode(change["key"])
            self._place = self._place + 1 if revision == self.revision else 0
            if "value" not in change:
                changed = self._keys.execute("delete from keys where key = ?", [key]).rowcount
            else:
                changed = self._put(key, change)
            is_next, self.revision = revision - self.revision in (0, 1), revision
            return is_next and changed == 1

        def _put(self, key: bytes, change: Change) -> int:
            place, version = REVISION.pack(change["revision"], b"_", self._place), change["version"]
            row = [
                key,
                change["created"],
                version,
                change.get("lease", 0),
                change.get("ttl"),
                place,
                _entry(key, change),
            ]
            statement = (
                "insert or ignore into keys values (?1, ?2, ?3, ?4, ?5, ?6, ?7)"
                if version == 1
                else "update keys set version = ?3, lease = ?4, ttl = ?5, revision = ?6, entry = ?7"
                " where key = ?1 and created = ?2 and version = ?3 - 1"
            )
            return self._keys.execute(statement, row).rowcount

        def write(self, snapshot: Path) -> None:
            """Only each key's newest entry is written, so the snapshot says that it is compacted."""
            present = REVISION.pack(self.revision, b"_", 0)
            self._others[META] |= dict.fromkeys(snapshots.COMPACTION_MARKS, present)
            self._others[LEASES] |= dict(self._leases())
            buckets: dict[bytes, Iterable[bolt.Item]] = {
                name: sorted(items.items()) for name, items in self._others.items()
            }
            self._keys.execute("create index by_revision on keys (revision)")
            # A restore raises the revision from the newest entry's, so a deletion leaves one without a key.
            has_entry = self._keys.execute("select 1 from keys where revision >= ?", [present]).fetchone()
            entries = self._keys.execute("select revision, entry from keys order by revision")
            buckets[KEYS] = chain(entries, [] if has_entry else [(present, b"")])
            with snapshot.open("wb") as file:
                bolt.write(file, self._page_size, sorted(buckets.items()))
            snapshots.append_checksum(snapshot)

        def _leases(self) -> Iterator[bolt.Item]:
            """etcd keeps a key for ever if its lease is missing."""
            for lease, ttl in self._keys.execute("select lease, max(ttl) from keys where lease group by lease"):
                key = lease.to_bytes(8, signed=True)
                if ttl or key not in self._others[LEASES]:
                    yield (
                        key,
                        snapshots.encode({snapshots.LEASE_ID: lease, snapshots.LEASE_TTL: ttl or _DEFAULT_TTL}),
                    )

        def close(self) -> None:
            self._keys.close()
  replay.py: |
    """Makes snapshot.db in the scratch folder from a backup and the changes that were archived after it."""

    import os
    import re
    import shutil
    import sys
    from collections.abc import Iterator
    from contextlib import closing
    from dataclasses import dataclass
    from pathlib import Path

    from . import Damaged, Failure, snapshots, times
    from .keyspace import Keyspace
    from .segments import Archive, Segment
    from .snapshots import Backup
    from .store import Store

    # How much is downloaded at a time.
    _BATCH_BYTES, _BATCH_FILES = 64 << 20, 500


    @dataclass(frozen=True)
    class Target:
        """Without a revision or a time, the end of the archive."""

        snapshot: str = "latest"
        # A pattern for the lineages that "latest" may pick.
        lineages: str = ".*"
        revision: int | None = None
        time: float | None = None
        # The archive is known to have come this far, so an earlier end means that files are missing.
        at_least: int = 0


    def replay(store: Store, target: Target, scratch: Path) -> str:
        """Returns the backup's name, "+" and the revision."""
        backup, revision = _choose(store, target, scratch)
        store.download([backup.name], scratch / "download")
        downloaded, snapshot = scratch / "download" / backup.name, scratch / "snapshot.db"
        if not downloaded.exists() or not snapshots.is_whole(downloaded):
            raise Damaged(f"{backup.name} is cut short or damaged. Name an older backup in restore.snapshot")
        downloaded.rename(snapshot)
        with snapshots.opened(snapshot) as database:
            archive, start = Archive(store, backup.lineage), snapshots.revision_of(database)
        segments = sorted(segment for segment in archive.segments() if segment.last >= start)
        end = revision or max(start, target.at_least, *(segment.last for segment in segments))
        if end > start:
            with closing(Keyspace(snapshot, scratch / "keys.sqlite")) as keys:
                _advance(keys, archive, segments, end, scratch)
                keys.write(snapshot)
            (scratch / "keys.sqlite").unlink()
        shutil.rmtree(scratch / "download", ignore_errors=True)
        return f"{backup.name}+{end}"


    def _choose(store: Store, target: Target, scratch: Path) -> tuple[Backup, int | None]:
        """The newest backup that is not past the target, and the target's revision."""
        backups = [
            backup
            for backup in snapshots.backups_in(store)
            if target.snapshot in ("latest", backup.name) and re.fullmatch(target.lineages, backup.lineage)
        ]
        if not backups:
            named = (
                "" if target.snapshot == "latest" else f" named {target.snapshot} that an archive can continue"
            )
            raise Failure(f"there is no backup{named} in {store}")
        revision, oldest = target.revision, backups[0]
        if (time := target.time) is not None:
            if not (earlier := [backup for backup in backups if backup.time <= time]):
                raise Failure(
                    f"restore.toTime is too early: the oldest backup is of {times.text_of(oldest.time)}"
                )
            backups = [backup for backup in earlier if backup.lineage == earlier[-1].lineage]
            revision = _revision_at(store, backups[-1], time, scratch)
        if revision is None:
            return backups[-1], None
        starts = []
        for backup in reversed(backups):
            try:
                starts.append(snapshots.stored_revision(store, backup))
            except Damaged as error:
                raise Damaged(f"{error}. Name an older backup in restore.snapshot") from None
            if starts[-1] <= revision:
                return backup, revision
        raise Failure(f"the revision {revision} is too early: the oldest backup is at revision {min(starts)}")


    def _revision_at(store: Store, backup: Backup, time: float, scratch: Path) -> int:
        """The revision before the first one that the archiver received after that time."""
        archive = Archive(store, backup.lineage)
        segments = sorted(archive.segments())
        revision, known_until = max(
            [
                (snapshots.stored_revision(store, backup), backup.time),
                *((item.last, item.time) for item in segments),
            ]
        )
        for segment in (segment for segment in segments if segment.time + 1 > time):
            (file,) = archive.download([segment], scratch / "download")
            try:
                changes = segment.changes(file)
            except Damaged as error:
                raise Damaged(f"{error}. {_settle_for(segment.first - 1)}") from None
            for change in changes:
                if (received := times.seconds_of(change["time"])) <= time:
                    known_until = max(known_until, received)
                elif "after" in change and times.seconds_of(change["after"]) < time:
                    raise Failure(
                        f"the archive does not know when the revision {change['revision']} was made, only that "
                        f"it was between {change['after']} and {change['time']}. Use restore.toRevision"
                    )
                else:
                    return change["revision"] - 1
        if time > known_until:
            raise Failure(
                f"the archive ends at {times.text_of(known_until)}, and cannot show that nothing changed between "
                f"then and restore.toTime. {_settle_for(revision)}"
            )
        return revision


    def _settle_for(revision: int) -> str:
        return f"The last good revision is {revision}: to restore that, set restore.toRevision to it"


    def _advance(keys: Keyspace, archive: Archive, segments: list[Segment], end: int, scratch: Path) -> None:
        """Segments overlap if two archivers ran at once. A damaged one matters only if no other stands in."""
        damage, backup = "", keys.revision
        for segment, file in _downloads(archive, [item for item in segments if item.first <= end], scratch):
            if segment.first > (start := keys.revision) + 1:
                break
            try:
                changes = segment.changes(file)
            except Damaged as error:
                damage = str(error) if segment.last > start else damage
                continue
            # As when the cluster's volumes were put back to an earlier time, and it was then backed up.
            if segment.first <= start == backup and not keys.results_from(segment.changes(file), segment.first):
                raise Failure(f"the archive and the backup are of different histories. {_settle_for(backup)}")
            damage = "" if segment.last > start else damage
            for change in changes:
                if start < (revision := change["revision"]) <= end and not keys.apply(change):
                    misfit = f"the revision {revision} in the archive does not fit the keys before it"
                    raise Failure(f"{misfit}. {_settle_for(revision - 1)}")
        if (reached := keys.revision) < end:
            resumes = next((segment.first for segment in segments if segment.first > reached), None)
            gap = (
                f"lacks the revisions {reached + 1} to {resumes - 1}"
                if resumes
                else f"ends before the revision {end}"
            )
            raise Failure(f"{damage or f'the archive {gap}'}. {_settle_for(reached)}")


    def _downloads(archive: Archive, segments: list[Segment], scratch: Path) -> Iterator[tuple[Segment, Path]]:
        batch: list[Segment] = []
        for segment in segments:
            batch.append(segment)
            is_full = len(batch) == _BATCH_FILES or sum(item.size for item in batch) > _BATCH_BYTES
            if is_full or segment is segments[-1]:
                yield from zip(batch, archive.download(batch, scratch / "download"), strict=True)
                batch = []


    def main() -> None:
        setting, scratch = os.environ.get, Path(os.environ["TMPDIR"])
        target = Target(
            snapshot=os.environ["SNAPSHOT"],
            lineages=setting("LINEAGES") or ".*",
            revision=int(setting("TO_REVISION") or 0) or None,
            time=times.seconds_of(text) if (text := setting("TO_TIME")) else None,
            at_least=int(setting("AT_LEAST") or 0),
        )
        try:
            source = replay(Store(os.environ["STORE"], str(scratch / "rclone")), target, scratch)
        except Failure as error:
            sys.exit(f"Error: {error}")
        (scratch / "source").write_text(f"{source}\n")
        print(f"made a snapshot from {source}")


    if __name__ == "__main__":
        main()
  segments.py: |
    """A segment is a file with the changes of some whole, consecutive revisions, one JSON object a line."""

    import gzip
    import json
    import re
    from collections.abc import Iterable, Iterator
    from pathlib import Path
    from typing import NamedTuple, NotRequired, TypedDict

    from . import Damaged, times
    from .snapshots import Backup, backups_in
    from .store import Store, checksum_of

    # Folders keep short the listing that finds the newest segment.
    _REVISIONS_A_FOLDER = 10_000
    _NAME = re.compile(r"\d+/(\d+)-(\d+)-(\d{8}T\d{6}Z)-([0-9a-f]{64})\.jsonl\.gz", re.ASCII)


    class Change(TypedDict):
        revision: int
        # When the archiver received it. If that was late, the change was made between `after` and then.
        time: str
        after: NotRequired[str]
        # In base64, as is the value.
        key: str
        # A deletion has none of the rest.
        value: NotRequired[str]
        created: NotRequired[int]
        version: NotRequired[int]
        lease: NotRequired[int]
        # The lease's granted seconds. Left out if it had ended before the archiver could ask.
        ttl: NotRequired[int]


    class Segment(NamedTuple):
        first: int
        last: int
        # That of its last change. A name has only the whole seconds.
        time: float
        checksum: str
        size: int = 0

        @property
        def path(self) -> str:
            name = f"{self.first:015}-{self.last:015}-{times.for_a_name(self.time)}-{self.checksum}.jsonl.gz"
            return f"{self.first // _REVISIONS_A_FOLDER:011}/{name}"

        def changes(self, file: Path) -> Iterator[Change]:
            """Raises Damaged at once, or never."""
            if not file.exists() or checksum_of(file) != self.checksum:
                raise Damaged(f"the segment with the revisions {self.first} to {self.last} is damaged")
            return _changes_in(file)


    def _changes_in(file: Path) -> Iterator[Change]:
        with gzip.open(file, "rt") as lines:
            yield from map(json.loads, lines)


    class Archive:
        """One lineage's segments in the store."""

        def __init__(self, store: Store, lineage: str) -> None:
            self.store, self.lineage, self.folder = store, lineage, f"archive/{lineage}"

        def backups(self) -> list[Backup]:
            return [backup for backup in backups_in(self.store) if backup.lineage == self.lineage]

        def segments(self) -> Iterator[Segment]:
            """In no order."""
            return _parse(self.store.list(self.folder, "--recursive", "--files-only"))

        def newest_first(self) -> Iterator[Segment]:
            for folder, _ in sorted(self.store.list(self.folder, "--dirs-only"), reverse=True):
                listing = self.store.list(f"{self.folder}/{folder}", "--files-only")
                segments = _parse((folder + name, size) for name, size in listing)
                yield from sorted(segments, key=lambda segment: segment.last, reverse=True)

        def download(self, segments: list[Segment], target: Path) -> list[Path]:
            paths = [f"{self.folder}/{segment.path}" for segment in segments]
            self.store.download(paths, target)
            return [target / path for path in paths]

        def upload(self, segment: Segment, file: Path) -> None:
            self.store.upload(file, f"{self.folder}/{segment.path}")

        def delete(self, segments: Iterable[Segment]) -> None:
            self.store.delete(self.folder, (segment.path for segment in segments))


    def _parse(listing: Iterator[tuple[str, int]]) -> Iterator[Segment]:
        for path, size in listing:
            if match := _NAME.fullmatch(path):
                yield Segment(int(match[1]), int(match[2]), times.seconds_of(match[3]), match[4], size)
  snapshots.py: |
    """The backups in the store, and what etcd keeps in the database that a snapshot is."""

    import hashlib
    import os
    import re
    import struct
    from collections.abc import Iterator
    from contextlib import contextmanager
    from functools import partial
    from pathlib import Path
    from typing import NamedTuple

    from . import Damaged, bolt, times
    from .store import Store

    KEYS, LEASES, META = b"key", b"lease", b"meta"
    COMPACTION_MARKS = (b"finishedCompactRev", b"scheduledCompactRev")
    # The fields of the protocol buffers mvccpb.KeyValue, in KEYS, and leasepb.Lease, in LEASES.
    KEY, CREATED, MODIFIED, VERSION, VALUE, LEASE = range(1, 7)
    LEASE_ID, LEASE_TTL = 1, 2
    # The key of an entry in KEYS: its revision, "_", and its place in that revision. A deletion's has "t" too.
    REVISION = struct.Struct(">qcq")
    _NAME = re.compile(r"(\d{8}T\d{6}Z)-([0-9a-f]+)-[a-z0-9]+\.db", re.ASCII)
    _CHECKSUM_BYTES = 32
    _WORD = 1 << 64


    class Backup(NamedTuple):
        name: str
        lineage: str
        # It holds no change that is later than this.
        time: float


    def backups_in(store: Store) -> list[Backup]:
        """The oldest first."""
        matches = (_NAME.fullmatch(name) for name, _ in store.list("", "--files-only"))
        # A name's time is rounded down.
        return sorted(Backup(match[0], match[2], times.seconds_of(match[1]) + 1) for match in matches if match)


    def stored_revision(store: Store, backup: Backup) -> int:
        """Reads a few pages, and not the whole file."""
        try:
            return revision_of(bolt.Reader(partial(store.read, backup.name)))
        except Damaged as error:
            raise Damaged(f"{backup.name} cannot be used: {error}") from None


    @contextmanager
    def opened(snapshot: Path) -> Iterator[bolt.Reader]:
        with snapshot.open("rb") as file:
            yield bolt.Reader(lambda offset, count: os.pread(file.fileno(), count, offset))


    def revision_of(database: bolt.Reader) -> int:
        """The newest entry's, unless that was a deletion which a compaction has dropped."""
        newest, _ = next(database.items(KEYS, backwards=True), (b"", b""))
        marks = [value for key, value in database.items(META) if key in COMPACTION_MARKS]
        return max(1, *(int.from_bytes(entry[:8]) for entry in (newest, *marks)))


    def _checksum(file: Path, size: int) -> bytes:
        digest = hashlib.sha256()
        with file.open("rb") as stream:
            for start in range(0, size, 1 << 20):
                digest.update(stream.read(min(1 << 20, size - start)))
        return digest.digest()


    def is_whole(file: Path) -> bool:
        """A snapshot ends with the SHA-256 of all before it."""
        size = file.stat().st_size - _CHECKSUM_BYTES
        with file.open("rb") as stream:
            return size > 0 and os.pread(stream.fileno(), _CHECKSUM_BYTES, size) == _checksum(file, size)


    def append_checksum(file: Path) -> None:
        checksum = _checksum(file, file.stat().st_size)
        with file.open("ab") as stream:
            stream.write(checksum)


    def _varint(number: int) -> bytearray:
        encoded, number = bytearray(), number % _WORD
        while number > 0x7F:
            encoded.append(number & 0x7F | 0x80)
            number >>= 7
        encoded.append(number)
        return encoded


    def encode(fields: dict[int, int | bytes]) -> bytes:
        """A protocol buffer. As in etcd, fields that are zero or empty are left out."""
        message = bytearray()
        for field, value in fields.items():
            if value and isinstance(value, bytes):
                message += _varint(field << 3 | 2) + _varint(len(value)) + value
            elif value and isinstance(value, int):
                message += _varint(field << 3) + _varint(value)
        return bytes(message)


    def decode(message: bytes) -> dict[int, int | bytes]:
        fields: dict[int, int | bytes] = {}
        position = 0

        def varint() -> int:
            nonlocal position
            number = shift = 0
            while True:
                byte, position = message[position], position + 1
                number, shift = number | (byte & 0x7F) << shift, shift + 7
                if byte < 0x80:
                    return number - _WORD if number >= _WORD // 2 else number

        while position < len(message):
            (field, wire_type), number = divmod(varint(), 8), varint()
            if wire_type not in (0, 2):
                raise Damaged("its database has an unknown format")
            fields[field] = message[position : position + number] if wire_type else number
            position += number if wire_type else 0
        return fields
  spool.py: |
    """The changes that the archiver has received and not yet stored, as segments in scratch space."""

    import gzip
    import shutil
    import threading
    from collections import deque
    from pathlib import Path
    from typing import IO

    from .segments import Segment
    from .store import checksum_of

    # Before compression. With a full queue the watch waits, and etcd's own history holds the rest.
    _SEGMENT_BYTES = 16 << 20
    _MAX_QUEUE = 16


    class Spool:
        """The watch adds to it in one thread, and another takes segments from it."""

        def __init__(self, folder: Path, revision: int) -> None:
            # What an earlier run of the container left is still in etcd's history.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            self._folder, self._changed = folder, threading.Condition()
            self._queue: deque[tuple[Segment, Path]] = deque()
            self._open: gzip.GzipFile | None = None
            self._first, self._time = 0, 0.0
            # No revision is missing after `origin`, up to `revision`.
            self.origin = self.revision = revision

        @property
        def is_empty(self) -> bool:
            with self._changed:
                return not (self._queue or self._open)

        def add(self, lines: IO[bytes], time: float) -> None:
            """The whole of the next revision."""
            with self._changed:
                self._changed.wait_for(lambda: len(self._queue) < _MAX_QUEUE)
                if self._open is None:
                    self._first = self.revision + 1
                    self._open = gzip.GzipFile(self._folder / str(self._first), "wb", compresslevel=3)
                shutil.copyfileobj(lines, self._open)
                self.revision, self._time = self.revision + 1, time
                if self._open.tell() >= _SEGMENT_BYTES:
                    self._close()

        def skip_to(self, revision: int) -> None:
            with self._changed:
                self._close()
                self.origin = self.revision = revision

        def _close(self) -> None:
            if self._open:
                self._open.close()
                file = self._folder / str(self._first)
                self._queue.append((Segment(self._first, self.revision, self._time, checksum_of(file)), file))
                self._open = None

        def oldest(self, *, may_cut: bool) -> tuple[Segment, Path] | None:
            """A segment keeps its content and its name until it is dropped, so a repeated upload is harmless."""
            with self._changed:
                if may_cut and not self._queue:
                    self._close()
                return self._queue[0] if self._queue else None

        def drop_oldest(self) -> None:
            with self._changed:
                self._queue.popleft()[1].unlink()
                self._changed.notify()
  store.py: |
    """The backups' destination, through rclone. Its settings come from the environment."""

    import hashlib
    import os
    import re
    import shutil
    import subprocess
    import tempfile
    from collections.abc import Iterable, Iterator
    from contextlib import contextmanager, suppress
    from itertools import chain
    from pathlib import Path
    from typing import IO

    from . import Failure

    _NO_SUCH_FOLDER = 3
    _LOG_PREFIX = re.compile(r"^[\d/]+ [\d:]+ [A-Z]+ *: ")


    def checksum_of(file: Path) -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()


    class Store:
        def __init__(self, root: str, rclone: str) -> None:
            self._root, self._rclone = root, rclone
            self._is_a_volume = root.startswith("/")

        def __str__(self) -> str:
            return self._root.rpartition(":")[2]

        @contextmanager
        def _run(self, purpose: str, *arguments: str, also_good: int = 0) -> Iterator[IO[bytes]]:
            """Gives the output as a stream, and raises Failure after it has been read."""
            command = [self._rclone, "--contimeout=10s", "--timeout=30s", *arguments]
            with tempfile.TemporaryFile("w+", errors="replace") as errors:
                with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
                    assert process.stdout
                    yield process.stdout
                    process.stdout.read()
                if process.returncode not in (0, also_good):
                    errors.seek(0)
                    last = errors.read().strip().rpartition("\n")[2] or f"exit status {process.returncode}"
                    raise Failure(f"cannot {purpose}: {_LOG_PREFIX.sub('', last)[:300]}")

        def _do(self, purpose: str, *arguments: str) -> bytes:
            with self._run(purpose, *arguments) as output:
                return output.read()

        def list(self, folder: str = "", *flags: str) -> Iterator[tuple[str, int]]:
            """Paths below the folder, with sizes. On a volume, a folder that is not there yet is empty."""
            arguments = ["lsf", "--format=sp", *flags, f"{self._root}/{folder}"]
            also_good = _NO_SUCH_FOLDER if self._is_a_volume else 0
            with self._run(f"list {self}/{folder}", *arguments, also_good=also_good) as output:
                for line in output:
                    size, _, path = line.decode(errors="replace").rstrip("\n").partition(";")
                    yield path, int(size)

        def read(self, path: str, offset: int, count: int) -> bytes:
            part = [f"--offset={offset}", f"--count={count}"]
            return self._do(f"read {path}", "cat", *part, f"{self._root}/{path}")

        def download(self, paths: Iterable[str], target: Path) -> None:
            """Empties the target first. A file that is gone is left out."""
            shutil.rmtree(target, ignore_errors=True)
            with _only(paths) as flags:
                self._do(f"download from {self}", "copy", *flags, "--transfers=8", self._root, str(target))

        def upload(self, file: Path, path: str) -> None:
            """The file gets its name only when it is whole, and is then read back."""
            target = f"{self._root}/{path}"
            self._do(f"write to {self}", "copyto", "--no-check-dest", str(file), target)
            if self._is_a_volume:
                _flush(Path(target), Path(self._root))
            with self._run(f"read back from {self}", "cat", target) as output:
                stored = hashlib.file_digest(output, "sha256").hexdigest()  # type: ignore[call-overload]
            if stored != checksum_of(file):
                with suppress(Failure):
                    self._do(f"delete {path}", "deletefile", target)
                raise Failure(f"what {self} gives back differs from what was written")

        def delete(self, folder: str, paths: Iterable[str]) -> None:
            target = f"{self._root}/{folder}"
            paths = iter(paths)
            if (first := next(paths, None)) is None:
                return
            with _only(chain([first], paths)) as flags:
                self._do(f"delete from {self}", "delete", *flags, target)
            if self._is_a_volume:
                self._do(f"delete from {self}", "rmdirs", "--leave-root", target)


    @contextmanager
    def _only(paths: Iterable[str]) -> Iterator[list[str]]:
        """rclone's flags for these files and no others."""
        with tempfile.NamedTemporaryFile("w") as listing:
            listing.writelines(f"{path}\n" for path in paths)
            listing.flush()
            yield [f"--files-from-raw={listing.name}", "--no-traverse"]


    def _flush(file: Path, root: Path) -> None:
        """Puts the file and its new folders on the disk, which rclone does not."""
        for path in (file, *(folder for folder in file.parents if folder.is_relative_to(root))):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
  times.py: |
    """Times are seconds since 1970 in the program, and UTC as text."""

    from datetime import UTC, datetime


    def text_of(seconds: float, precision: str = "seconds") -> str:
        return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


    def for_a_name(seconds: float) -> str:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y%m%dT%H%M%SZ}"


    def seconds_of(text: str) -> float:
        return datetime.fromisoformat(text.upper()).timestamp()
  watcher.py: |
    """Watches every key, and puts each revision in the spool once, whole and in order."""

    import json
    import logging
    import tempfile
    import time
    import zlib
    from collections.abc import Iterable, Iterator
    from contextlib import closing
    from functools import lru_cache
    from typing import IO, NoReturn

    from . import times
    from .gateway import Access, Gateway, Json, Unreachable
    from .segments import Change
    from .spool import Spool

    log = logging.getLogger(__name__)

    _RETRY_SECONDS = 0.25
    # How long the watch may be silent while the cluster is ahead of it. A busy member gets longer each time.
    _PATIENCE_SECONDS, _MAX_PATIENCE_SECONDS = 3, 120
    # A change says so if it may be older than this on arrival, or if it was made before the watch began.
    _LATE_SECONDS = 3


    class Diverged(Exception):
        def __init__(self, revision: int) -> None:
            super().__init__(
                f"the cluster does not have the archive's revision {revision}, as happens when its volumes are "
                "put back to an earlier time. Move this lineage's folder out of archive/, and take a backup"
            )


    def fingerprint(changes: Iterable[Change], start: int = 0) -> int:
        """Without deletions, as a compaction at their revision may drop them."""
        for change in changes:
            if "value" in change:
                start = zlib.crc32(f"{change['key']} {change['value']} {change['version']}".encode(), start)
        return start


    class Watcher:
        def __init__(self, access: Access, spool: Spool, last_fingerprint: int | None, since: float) -> None:
            self._stream, self._lookups, self._clock = Gateway(access), Gateway(access), Gateway(access)
            self._spool, self._fingerprint = spool, last_fingerprint
            # The spool has, or had, every change from before this time.
            self.caught_up_at = since
            self.problem = ""
            self._responses = 0
            # Asked again each minute, as a client may grant a lease's ID anew.
            self._granted_seconds = lru_cache(4096)(lambda lease, _minute: self._lookups.granted_seconds(lease))

        def follow(self) -> NoReturn:
            while True:
                try:
                    with closing(self._stream), tempfile.SpooledTemporaryFile(1 << 20) as lines:
                        self._follow(lines)
                except Unreachable as error:
                    self._note(str(error))
                time.sleep(_RETRY_SECONDS)

        def _follow(self, lines: IO[bytes]) -> None:
            spool, head = self._spool, self._stream.revision()
            if head < spool.revision:
                raise Diverged(spool.revision)
            if not spool.revision:
                self._skip()
            # A watch from a compacted revision can miss its deletions, so this one starts at one that we have.
            start, seen = spool.revision, 0
            for change, is_last in self._changes(start, head):
                if change["revision"] > spool.revision + 1:
                    self._skip()
                    return
                seen = fingerprint([change], seen)
                if change["revision"] <= start:
                    if is_last and self._fingerprint not in (None, seen):
                        raise Diverged(start)
                else:
                    lines.write(json.dumps(change, separators=(",", ":")).encode() + b"\n")
                    if is_last:
                        lines.seek(0)
                        spool.add(lines, times.seconds_of(change["time"]))
                        lines.seek(0)
                        lines.truncate()
                        self._fingerprint = seen
                seen = 0 if is_last else seen

        def _changes(self, start: int, head: int) -> Iterator[tuple[Change, bool]]:
            """Each change, and whether it is the last of its revision. Only a fragment ends within one."""
            held: Change | None = None
            for response in self._stream.watch(start):
                self._responses += "events" in response
                if "compact_revision" in response:
                    log.warning("a compaction has dropped the revisions after %d", self._spool.revision)
                    self._skip()
                    return
                if response.get("canceled"):
                    raise Unreachable(f"etcd ended the watch: {response.get('cancel_reason', '')[:200]}")
                for change in self._parse(response, head):
                    if held:
                        yield held, held["revision"] != change["revision"]
                    held = change
                if held and not response.get("fragment"):
                    yield held, True
                    held = None

        def _parse(self, response: Json, head: int) -> Iterator[Change]:
            """The gateway gives numbers as text, and leaves out fields that are zero or empty."""
            now, since = time.time(), self.caught_up_at
            received = times.text_of(now, "milliseconds")
            for event in response.get("events", ()):
                entry = event["kv"]
                change = Change(revision=int(entry["mod_revision"]), time=received, key=entry["key"])
                if change["revision"] <= head or now - since > _LATE_SECONDS:
                    change["after"] = times.text_of(since, "milliseconds")
                if event.get("type") != "DELETE":
                    change["value"] = entry.get("value", "")
                    change["created"], change["version"] = int(entry["create_revision"]), int(entry["version"])
                if lease := int(entry.get("lease", 0)):
                    change["lease"] = lease
                    if seconds := self._granted_seconds(lease, now // 60):
                        change["ttl"] = seconds
                yield change

        def _skip(self) -> None:
            """Gives up what is missing. The archive needs a new backup then, which `Keeper` sees to."""
            self._spool.skip_to(self._lookups.revision())
            self._fingerprint = None

        def keep_time(self) -> NoReturn:
            """Tells a quiet cluster from a stuck watch, which it ends."""
            while True:
                asked_at = time.time()
                try:
                    head = self._clock.revision()
                except Unreachable as error:
                    self._note(str(error))
                    time.sleep(_RETRY_SECONDS)
                    continue
                self._wait_for(head)
                self.caught_up_at = asked_at
                self._note("")
                time.sleep(1)

        def _wait_for(self, revision: int) -> None:
            patience, responses, silent_since = _PATIENCE_SECONDS, self._responses, time.monotonic()
            while self._spool.revision < revision:
                time.sleep(0.02)
                if responses != self._responses:
                    responses, silent_since = self._responses, time.monotonic()
                elif time.monotonic() - silent_since > patience:
                    self._stream.interrupt()
                    patience, silent_since = min(2 * patience, _MAX_PATIENCE_SECONDS), time.monotonic()

        def _note(self, problem: str) -> None:
            if problem and problem != self.problem:
                log.warning(problem)
            self.problem = problem
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: demo-archiver
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
    app.kubernetes.io/component: archiver
spec:
  replicas: 1
  strategy:
    type: Recreate
  revisionHistoryLimit: 0
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
      template-reconciler.dev/owner-name: demo
      app.kubernetes.io/component: archiver
  template:
    metadata:
      labels:
        app.kubernetes.io/name: etcd
        app.kubernetes.io/managed-by: template-reconciler
        template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
        template-reconciler.dev/owner-name: demo
        app.kubernetes.io/component: archiver
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
      initContainers:
        - name: rclone
          image: docker.io/rclone/rclone:1.73.3
          command:
            - sh
            - -c
            - |
              # The Python image has no rclone, and rclone is one static file.
              set -eu
              cp -f "$(command -v rclone)" /scratch/rclone
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: scratch
              mountPath: /scratch
      containers:
        - name: archiver
          image: docker.io/library/python:3.13-alpine
          command:
            - python3
            - -B
            - -m
            - archive.archiver
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: RCLONE_CONFIG
              value: /dev/null
            - name: TMPDIR
              value: /scratch
            - name: HOME
              value: /scratch
            - name: RCLONE_RETRIES
              value: "1"
            - name: RCLONE_LOW_LEVEL_RETRIES
              value: "3"
            - name: STORE
              value: /store/default/demo
            - name: ETCD_URL
              value: http://demo-client.default.svc:2379
            - name: CLUSTER_ID
              value: settled
            - name: LINEAGE
              value: "00000000"
            - name: CERTIFICATES
              value: ""
            - name: LISTEN
              value: ":2381"
            - name: PYTHONPATH
              value: /code
            - name: PASSWORD
              valueFrom:
                secretKeyRef:
                  name: demo-auth-in-use
                  key: password
                  optional: true
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
              ephemeral-storage: 2689Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: scratch
              mountPath: /scratch
            - name: code
              mountPath: /code/archive
            - name: store
              mountPath: /store
          ports:
            - name: status
              containerPort: 2381
      volumes:
        - name: scratch
          emptyDir: {}
        - name: store
          persistentVolumeClaim:
            claimName: backups
        - name: code
          configMap:
            name: demo-archive-code
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: demo-bootstrap
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
data:
  initial-cluster-state: existing
  initial-cluster-token: unused
  initial-cluster: no-permit.0=http://demo-0.demo.default.svc:2380
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: demo
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  minAvailable: 1
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
      template-reconciler.dev/owner-name: demo
      app.kubernetes.io/component: member
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: demo-backup
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  schedule: 0 * * * *
  timeZone: Etc/UTC
  suspend: false
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    metadata:
      labels:
        template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
        template-reconciler.dev/owner-name: demo
        app.kubernetes.io/name: etcd
        app.kubernetes.io/managed-by: template-reconciler
        app.kubernetes.io/component: job
        etcd.template-reconciler.dev/task: backup
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 3600
      template:
        metadata:
          labels:
            template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
            template-reconciler.dev/owner-name: demo
            app.kubernetes.io/name: etcd
            app.kubernetes.io/managed-by: template-reconciler
            app.kubernetes.io/component: job
            etcd.template-reconciler.dev/task: backup
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
          initContainers:
            - name: reach
              image: gcr.io/etcd-development/etcd:v3.5.16
              command:
                - /usr/local/bin/etcdctl
                - endpoint
                - status
                - --command-timeout=20s
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
                - name: ETCDCTL_ENDPOINTS
                  value: http://demo-client.default.svc:2379
                - name: ETCDCTL_DIAL_TIMEOUT
                  value: 10s
              resources:
                requests:
                  cpu: 50m
                  memory: 64Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop:
                    - ALL
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - name: scratch
                  mountPath: /scratch
            - name: snapshot
              image: gcr.io/etcd-development/etcd:v3.5.16
              command:
                - /usr/local/bin/etcdctl
                - snapshot
                - save
                - /scratch/snapshot.db
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
                - name: ETCDCTL_ENDPOINTS
                  value: http://demo-client.default.svc:2379
                - name: ETCDCTL_DIAL_TIMEOUT
                  value: 10s
              resources:
                requests:
                  cpu: 50m
                  memory: 64Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop:
                    - ALL
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - name: scratch
                  mountPath: /scratch
            - name: check
              image: gcr.io/etcd-development/etcd:v3.5.16
              command:
                - /usr/local/bin/etcdutl
                - snapshot
                - status
                - /scratch/snapshot.db
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
              resources:
                requests:
                  cpu: 50m
                  memory: 64Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop:
                    - ALL
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - name: scratch
                  mountPath: /scratch
          containers:
            - name: upload
              image: docker.io/rclone/rclone:1.73.3
              command:
                - sh
                - -c
                - |
                  # What the scripts that reach $STORE share. Their last line of output is their result or their error.
                  set -eu
                  set -o pipefail

                  fail() { echo "Error: $*" >&2; exit 1; }
                  finish() { echo "$*" | tee /dev/termination-log; }
                  last_error() { tail -n 1 /scratch/errors | sed 's/^[0-9/]* [0-9:]* [A-Z]* *: //' | cut -c 1-300; }
                  # grep exits with 1 when nothing matches, and with 2 when it fails.
                  matches() { grep "$@" || [ $? = 1 ]; }

                  # Backups' names sort by time. The argument is a pattern for the lineage.
                  backups_in() { matches -E "^[0-9]{8}T[0-9]{6}Z-$1-[a-z0-9]+\.db\$" /scratch/listing | sort; }

                  # A folder that is not there yet is empty. A bucket that is not there is a mistake.
                  list_store() {
                    rclone lsf --files-only "$STORE" >/scratch/listing 2>/scratch/errors && return
                    case "$?$STORE" in 3/*) ;; *) fail "cannot list the backups: $(last_error)" ;; esac
                  }

                  # Prints the name of the snapshot that $SNAPSHOT means, if there is one.
                  choose() {
                    if [ "$SNAPSHOT" = latest ]; then backups_in "(${LINEAGES:-[0-9a-f]+})" | tail -n 1; else matches -Fx -- "$SNAPSHOT" /scratch/listing; fi
                  }

                  # etcd ends a snapshot with the SHA-256 of all before it.
                  is_whole() {
                    size=$(stat -c %s "$1") && [ "$size" -gt 32 ] &&
                      actual=$(head -c $((size - 32)) "$1" | sha256sum | cut -c 1-64) &&
                      [ "$actual" = "$(tail -c 32 "$1" | od -A n -v -t x1 | tr -d ' \n')" ]
                  }
                  is_whole /scratch/snapshot.db || fail "the snapshot that etcd sent is incomplete"
                  name="$(date -u +%Y%m%dT%H%M%SZ)-$LINEAGE-${POD_NAME##*-}.db"
                  upload="$STORE/$name.partial"
                  checksum=$(sha256sum </scratch/snapshot.db)
                  give_up() {
                    reason="$1: $(last_error)"
                    rclone deletefile "$upload" 2>/dev/null || true
                    fail "$reason"
                  }
                  read_back() {
                    stored=$(rclone cat "$upload" 2>/scratch/errors | sha256sum) || give_up "the upload cannot be read back"
                    [ "$stored" = "$checksum" ] || give_up "what was stored differs from the snapshot"
                  }

                  rclone copyto /scratch/snapshot.db "$upload" 2>/scratch/errors || give_up "the upload failed"
                  read_back
                  rclone moveto "$upload" "$STORE/$name" 2>/scratch/errors || give_up "the upload cannot be renamed"
                  # A bucket renames by copying, and older backups are about to go on the strength of this one.
                  upload="$STORE/$name"
                  read_back
                  sync

                  # Only now, only this lineage's, and never the new one, whatever the clocks say. A failure here loses nothing.
                  (
                    list_store
                    backups_in "$LINEAGE" | grep -Fvx "$name" | sort -r | tail -n "+$KEEP" | while read -r old; do
                      rclone deletefile "$STORE/$old"
                    done
                  ) || true
                  rclone delete --max-depth 1 --min-age 24h --include "*Z-$LINEAGE-*.db.partial" "$STORE" || true
                  finish "$name"
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
                - name: RCLONE_CONFIG
                  value: /dev/null
                - name: TMPDIR
                  value: /scratch
                - name: HOME
                  value: /scratch
                - name: RCLONE_RETRIES
                  value: "1"
                - name: RCLONE_LOW_LEVEL_RETRIES
                  value: "3"
                - name: STORE
                  value: /store/default/demo
                - name: LINEAGE
                  value: "00000000"
                - name: KEEP
                  value: "24"
              resources:
                requests:
                  cpu: 50m
                  memory: 64Mi
                  ephemeral-storage: 2305Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop:
                    - ALL
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - name: scratch
                  mountPath: /scratch
                - name: store
                  mountPath: /store
          volumes:
            - name: scratch
              emptyDir: {}
            - name: store
              persistentVolumeClaim:
                claimName: backups
---
apiVersion: v1
kind: Service
metadata:
  name: demo
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
    app.kubernetes.io/component: member
  ports:
    - name: client
      port: 2379
      targetPort: client
    - name: peer
      port: 2380
      targetPort: peer
    - name: metrics
      port: 2381
      targetPort: metrics
---
apiVersion: v1
kind: Service
metadata:
  name: demo-client
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  selector:
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
    app.kubernetes.io/component: member
  ports:
    - name: client
      port: 2379
      targetPort: client
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: demo
  namespace: default
  labels:
    app.kubernetes.io/name: etcd
    app.kubernetes.io/managed-by: template-reconciler
    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
    template-reconciler.dev/owner-name: demo
spec:
  replicas: 1
  serviceName: demo
  podManagementPolicy: Parallel
  updateStrategy:
    type: OnDelete
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Retain
    whenScaled: Retain
  selector:
    matchLabels:
      template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
      template-reconciler.dev/owner-name: demo
      app.kubernetes.io/component: member
  template:
    metadata:
      labels:
        app.kubernetes.io/name: etcd
        app.kubernetes.io/managed-by: template-reconciler
        template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
        template-reconciler.dev/owner-name: demo
        app.kubernetes.io/component: member
        app.kubernetes.io/version: "3.5.16"
      annotations:
        kubectl.kubernetes.io/default-container: etcd
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
                    template-reconciler.dev/owner-name: demo
                    app.kubernetes.io/component: member
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
              template-reconciler.dev/owner-name: demo
              app.kubernetes.io/component: member
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              template-reconciler.dev/owner-kind: etcdcluster.etcd.template-reconciler.dev
              template-reconciler.dev/owner-name: demo
              app.kubernetes.io/component: member
      initContainers:
        - name: gate
          image: docker.io/library/busybox:1.37
          command:
            - sh
            - -c
            - |
              # What the scripts that judge a member's volume share. Only `report` says what it holds: any other end is an error.
              set -eu
              set -o pipefail
              cd /var/lib/etcd

              fail() { echo "Error: $*" >&2; exit 1; }
              report() { echo "volume: $*" >/dev/termination-log; }
              has_log() { ls "$1"/member/wal/*.wal >/dev/null 2>&1; }
              # grep exits with 1 when nothing matches, and with 2 when it fails.
              matches() { grep "$@" || [ $? = 1 ]; }
              peer_urls() { tr -d '\000' | matches -F '"peerURLs"' | matches -o '"peerURLs":\["[^"]*'; }

              # Sets $files to every file but the storage's own and those of unfinished restores.
              list_files() {
                files=$(find . \( -path ./lost+found -o -path './.*' -o -path './restoring-*' \) -prune -o ! -type d -print 2>&1) ||
                  fail "cannot read the volume as user $(id -u): $(echo "$files" | grep -m 1 '^find:' | cut -c 7-200)"
                # Before etcd refuses to start on an empty folder, it makes a database there that names no member.
                for database in $(echo "$files" | matches '/member/snap/db$'); do
                  has_log "${database%/member/snap/db}" && continue
                  members=$(peer_urls <"$database") || fail "cannot read $database"
                  [ -n "$members" ] || files=$(echo "$files" | matches -Fvx "$database")
                done
              }

              # The gate: etcd starts only on this cluster's own data, or with a permit to start empty.
              refuse() { report "$1"; echo "$2"; exit 4; }
              cluster=${POD_NAME%-*}

              case ",${HELD_MEMBERS:-}," in *",$POD_NAME,"*) refuse held "This member has writes that the others lack, so it must not rejoin them." ;; esac

              if has_log data; then
                [ "$ETCD_INITIAL_CLUSTER_STATE" = existing ] || [ ! -e data/member/restored ] ||
                  fail "the volume holds a restored snapshot, but the cluster is starting empty"
                # etcd calls the peers that its data names. The file `owner` only saves looking them up again.
                owner=$(cat data/member/owner 2>/dev/null) || owner=
                if [ -z "$owner" ]; then
                  ours=".$cluster.$POD_NAMESPACE.svc:2380"
                  peers=$(head -q -c 262144 data/member/wal/*.wal | peer_urls) || fail "cannot read the log as user $(id -u)"
                  case "$peers" in *"$ours"*) ;; *)
                    if grep -qF "$ours" data/member/snap/db; then peers=$ours; else
                      peers="$peers$(peer_urls <data/member/snap/db)" || fail "cannot read the database as user $(id -u)"
                    fi ;;
                  esac
                  case "$peers" in
                    # A joiner that has not received anything yet.
                    "") exit 0 ;;
                    *"$ours"*)
                      owner="$POD_NAMESPACE/$cluster"
                      (echo "$owner" >data/member/owner.new && mv data/member/owner.new data/member/owner) 2>/dev/null || true ;;
                    *) owner=$(echo "$peers" | sed -n -E '1{s|.*//||; s|^[^.]+\.([^.]+)\.([^.]+)\.svc:2380.*|\2/\1|; s|[^A-Za-z0-9./:-].*||; p}') ;;
                  esac
                fi
                [ "$owner" = "$POD_NAMESPACE/$cluster" ] || refuse "belongs to $owner" "The data on the volume is that of $owner."
                exit 0
              fi

              list_files
              case "$files" in *./before-recovery/*) refuse "set aside" "A recovery has moved the data to before-recovery/." ;; esac
              case ",$ETCD_INITIAL_CLUSTER" in *",$POD_NAME="*) exit 0 ;; esac
              case "$files" in
                "") refuse empty "The volume holds no etcd data, and this member has no permit to start empty." ;;
                *./data/member/*) refuse damaged "The volume holds parts of etcd's data, but no log." ;;
                *) fail "the volume holds no data folder, but other files, such as $(echo "$files" | head -n 1)" ;;
              esac
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: ETCD_INITIAL_CLUSTER
              valueFrom:
                configMapKeyRef:
                  name: demo-bootstrap
                  key: initial-cluster
            - name: ETCD_INITIAL_CLUSTER_STATE
              valueFrom:
                configMapKeyRef:
                  name: demo-bootstrap
                  key: initial-cluster-state
            - name: HELD_MEMBERS
              valueFrom:
                configMapKeyRef:
                  name: demo-bootstrap
                  key: held-members
                  optional: true
          resources:
            requests:
              cpu: 10m
              memory: 16Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: etcd-data
              mountPath: /var/lib/etcd
      containers:
        - name: etcd
          image: gcr.io/etcd-development/etcd:v3.5.16
          command:
            - /usr/local/bin/etcd
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=http://$(POD_NAME).demo.default.svc:2379
            - --initial-advertise-peer-urls=http://$(POD_NAME).demo.default.svc:2380
            - --auto-compaction-mode=periodic
            - --auto-compaction-retention=1h
            - --pre-vote=true
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: ETCD_INITIAL_CLUSTER
              valueFrom:
                configMapKeyRef:
                  name: demo-bootstrap
                  key: initial-cluster
            - name: ETCD_INITIAL_CLUSTER_STATE
              valueFrom:
                configMapKeyRef:
                  name: demo-bootstrap
                  key: initial-cluster-state
            - name: ETCD_INITIAL_CLUSTER_TOKEN
              valueFrom:
                configMapKeyRef:
                  name: demo-bootstrap
                  key: initial-cluster-token
          ports:
            - name: client
              containerPort: 2379
            - name: peer
              containerPort: 2380
            - name: metrics
              containerPort: 2381
          startupProbe:
            tcpSocket:
              port: metrics
            periodSeconds: 1
            failureThreshold: 3600
          livenessProbe:
            httpGet:
              path: /livez
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 30
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: etcd-data
              mountPath: /var/lib/etcd
  volumeClaimTemplates:
    - metadata:
        name: etcd-data
        labels:
          app.kubernetes.io/name: etcd
          app.kubernetes.io/managed-by: template-reconciler
        annotations:
          argocd.argoproj.io/sync-options: Prune=false,Delete=false
          kustomize.toolkit.fluxcd.io/prune: disabled
      spec:
        accessModes:
          - ReadWriteOnce
        resources:
          requests:
            storage: 8Gi
