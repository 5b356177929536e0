import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count

import pytest
from archive import times
from archive.gateway import Access
from archive.keeper import Keeper
from archive.replay import Target, replay
from archive.segments import Archive
from archive.spool import Spool
from archive.store import Store

from testbed import etcd_releases, tools
from tests.support import local_etcd
from tests.support.changes import RandomWriter, revision_of
from tests.support.etcd import NEW
from tests.support.network import fetch, free_port
from tests.support.packs import ETCD
from tests.support.waiting import eventually

LINEAGE = "0123abcd"


class Site:
    """A real etcd, the archiver as a process, and a folder as the store."""

    def __init__(self, folder, version):
        self.folder, self._programs, self._serials = folder, etcd_releases.available()[version], count()
        self._port, self._status_port, self._etcd, self.archiver = free_port(), free_port(), ExitStack(), None
        self.scratch, self.root = folder / "scratch", folder / "store"
        self.scratch.mkdir()
        (self.scratch / "rclone").symlink_to(tools.TOOLS / "kubernetes/bin/rclone")
        self.store = Store(str(self.root), str(self.scratch / "rclone"))
        self.archive = Archive(self.store, LINEAGE)
        self.call = partial(_call, self._port)
        self.writer = RandomWriter(self.call)
        self.start_etcd()
        self.cluster_id = f"{int(self.call('maintenance/status', {})['header']['cluster_id']):x}"

    def start_etcd(self):
        self._etcd.enter_context(
            local_etcd.running(self._programs / "etcd", self.folder / "data", port=self._port)
        )

    def kill_etcd(self):
        self._etcd.close()

    @property
    def revision(self):
        return revision_of(self.call)

    def start_archiver(self, **settings):
        settings = {
            "ETCD_URL": f"http://127.0.0.1:{self._port}",
            "CLUSTER_ID": self.cluster_id,
            "LINEAGE": LINEAGE,
            "LISTEN": f"127.0.0.1:{self._status_port}",
            "POD_NAME": "demo-archiver-abcde",
            "STORE": str(self.root),
            "TMPDIR": str(self.scratch),
            "PYTHONPATH": str(ETCD / "files"),
        } | settings
        with (self.folder / "log").open("a") as log:
            # -S shows that it needs nothing but the standard library.
            command = [sys.executable, "-S", "-m", "archive.archiver"]
            self.archiver = subprocess.Popen(command, env=os.environ | settings, stderr=log)

    def keeper(self, revision):
        """That of an archiver which has stored all up to this revision."""
        access, spool = (
            Access(f"http://127.0.0.1:{self._port}", self.cluster_id),
            Spool(self.scratch / "spool", revision),
        )
        return Keeper(access, self.archive, spool, lambda: revision, self.scratch, "pod")

    def stop_archiver(self, how=signal.SIGTERM):
        self.archiver.send_signal(how)
        return self.archiver.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def report(self):
        return fetch(self._status_port, "/").json()

    def wait_until_archived(self):
        revision = self.revision
        eventually(lambda: self.report()["lastRevision"] >= revision)
        return revision

    def segments(self):
        return sorted(self.archive.segments())

    def file_of(self, segment):
        return self.root / self.archive.folder / segment.path

    def etcdctl(self, *arguments, tool="etcdctl"):
        command = [self._programs / tool, *arguments]
        environment = {"ETCDCTL_ENDPOINTS": f"127.0.0.1:{self._port}", "ETCDCTL_DIAL_TIMEOUT": "60s"}
        subprocess.run(command, env=environment, check=True, capture_output=True)

    def back_up(self, seconds):
        """As a Job would at that time."""
        name = f"{times.for_a_name(seconds)}-{LINEAGE}-job{next(self._serials)}.db"
        self.etcdctl("snapshot", "save", self.root / name)
        return name

    def replay(self, **target):
        scratch = self.folder / f"replay-{next(self._serials)}"
        scratch.mkdir()
        return replay(self.store, Target(**target), scratch), scratch

    @contextmanager
    def restored(self, **target):
        """Gives `call` for an etcd that its own tools have checked and restored."""
        _, scratch = self.replay(**target)
        tool = "etcdutl" if (self._programs / "etcdutl").exists() else "etcdctl"
        self.etcdctl("snapshot", "status", scratch / "snapshot.db", tool=tool)
        self.etcdctl("snapshot", "restore", scratch / "snapshot.db", f"--data-dir={scratch}/data", tool=tool)
        with local_etcd.running(
            self._programs / "etcd", scratch / "data", "--heartbeat-interval=20", "--election-timeout=200"
        ) as port:
            yield partial(_call, port)

    def close(self):
        self.kill_etcd()
        if self.archiver:
            self.stop_archiver(signal.SIGKILL)
            print(self.log)
            assert "Traceback" not in self.log


def _call(port, path, body):
    reply = local_etcd.call(port, path, **body)
    assert "header" in reply, reply
    return reply


@pytest.fixture(scope="session")
def new_site(_can_run_clusters, tmp_path_factory):
    tools.install()
    return lambda version=NEW: Site(tmp_path_factory.mktemp("archive"), version)


@pytest.fixture
def site(request, new_site):
    site = new_site(getattr(request, "param", NEW))
    yield site
    site.close()
