"""The pack's scripts, run by the images' own busybox as a user without rights."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from reconciler.etcd.state.evidence import DAMAGED, Empty, HasData, read_report
from testbed import tools
from tests.support.packs import ETCD, write_files

USER = 65532
LOG = "member/wal/0-0.wal"
DATABASE = "member/snap/db"
RECOVERY = {"START_TIME": "2026-02-01T00:00:00Z", "LAST_DONE_TIME": "2026-01-01T00:00:00Z"}


def naming(namespace):
    return f'\0\0{{"id":1,"peerURLs":["http://demo-1.demo.{namespace}.svc:2380"]}}\0'


class Container:
    def __init__(self, folder):
        self.folder, self.volume, self.scratch = folder, folder / "volume", folder / "scratch"
        self.volume.mkdir()
        self.scratch.mkdir()
        shutil.copy(tools.TOOLS / "bookworm/bin/busybox", folder)

    def run(self, *scripts, files=None, unreadable=None, **variables):
        """Returns the exit status."""
        write_files(self.volume, files or {})
        subprocess.run(["chown", "-R", f"{USER}:{USER}", self.folder], check=True)
        if unreadable:
            (self.volume / unreadable).chmod(0)
        text = "".join((ETCD / f"files/{name}.sh").read_text() for name in scripts)
        for path, place in (
            ("/var/lib/etcd", self.volume),
            ("/scratch", self.scratch),
            ("/dev/termination-log", self.folder / "result"),
        ):
            text = text.replace(path, str(place))
        result = subprocess.run(
            [self.folder / "busybox", "sh", "-c", text],
            env=variables,
            user=USER,
            group=USER,
            extra_groups=[],
            text=True,
            capture_output=True,
        )
        self.words = (result.stdout + result.stderr).strip()
        self.result = (
            (self.folder / "result").read_text().strip() if (self.folder / "result").exists() else ""
        )
        return result.returncode

    def gate(self, files, permit="no-permit.0", state="existing", **options):
        variables = {"POD_NAME": "demo-0", "POD_NAMESPACE": "ns", "ETCD_INITIAL_CLUSTER_STATE": state}
        return self.run(
            "volume", "gate", files=files, ETCD_INITIAL_CLUSTER=f"{permit}=url", **variables | options
        )


@pytest.fixture
def container(_can_run_clusters):
    tools.install()
    with tempfile.TemporaryDirectory() as folder:
        yield Container(Path(folder))


@pytest.mark.parametrize(
    ("files", "evidence"),
    [
        ({}, Empty()),
        ({"lost+found/#12": "x", ".snapshot/hourly": "x", "restoring-job/member/x": "x"}, Empty()),
        ({f"data/{DATABASE}": "\0\0no member\0"}, Empty()),
        ({f"data/{DATABASE}": naming("ns")}, DAMAGED),
        ({f"before-recovery/20260201T000000Z/{LOG}": ""}, HasData(is_set_aside=True)),
        ({f"data/{LOG}": naming("prod"), f"data/{DATABASE}": ""}, HasData(owner="prod/demo")),
        ({f"data/{LOG}": "", f"data/{DATABASE}": naming("prod")}, HasData(owner="prod/demo")),
        ({f"data/{LOG}": naming("ns"), "data/member/owner": "prod/demo\n"}, HasData(owner="prod/demo")),
    ],
)
def test_the_gate_reports_what_keeps_a_member_from_starting(container, files, evidence):
    assert container.gate(files) == 4
    assert read_report(container.result) == evidence


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({f"data/{LOG}": naming("ns")}, {}),
        ({f"data/{LOG}": "", f"data/{DATABASE}": naming("prod") + naming("ns")}, {}),
        ({f"data/{LOG}": "", f"data/{DATABASE}": ""}, {}),
        ({f"data/{LOG}": naming("ns"), "other/file": ""}, {"unreadable": "other"}),
        ({f"data/{LOG}": naming("ns")}, {"HELD_MEMBERS": "demo-1,demo-10"}),
        ({}, {"permit": "demo-0"}),
    ],
)
def test_the_gate_lets_a_member_start_on_its_own_data_or_with_a_permit(container, files, options):
    assert container.gate(files, **options) == 0, container.words


@pytest.mark.parametrize("permit", ["no-permit.0", "demo-0"])
@pytest.mark.parametrize("unreadable", ["data", "data/member", "data/member/wal", f"data/{LOG}", "."])
def test_the_gate_neither_reports_on_a_volume_that_it_cannot_read_nor_starts_on_it(
    container, unreadable, permit
):
    assert container.gate({f"data/{LOG}": naming("ns")}, permit, unreadable=unreadable) not in (0, 4)
    assert container.result == ""
    assert "Permission denied" in container.words


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        ({LOG: naming("ns")}, {}, "other files, such as ./member/wal"),
        ({f"data/{LOG}": naming("ns"), "data/member/restored": ""}, {"state": "new"}, "restored snapshot"),
    ],
)
def test_the_gate_fails_on_what_it_does_not_understand(container, files, options, words):
    assert (container.gate(files, **options), container.result) == (1, "")
    assert words in container.words


def examine(container, files, **options):
    return container.run("volume", "set-aside", "clear-attempts", "copy", files=files, **RECOVERY | options)


def test_a_recovery_copies_the_newest_data_and_clears_failed_attempts(container):
    files = {
        f"data/{LOG}": "newest",
        f"before-recovery/20260115T000000Z/{LOG}": "older",
        "restoring-job/db": "",
    }
    assert examine(container, files) == 0
    assert (container.scratch / "data" / LOG).read_text() == "newest"
    assert [path.name for path in container.volume.iterdir()] == ["before-recovery"]


def test_a_recovery_finds_the_data_that_an_earlier_one_set_aside_under_what_a_refused_start_left(container):
    assert (
        examine(container, {f"data/{DATABASE}": "", f"before-recovery/20260115T000000Z/{LOG}": "older"}) == 0
    )
    assert (container.scratch / "data" / LOG).read_text() == "older"


@pytest.mark.parametrize(
    ("files", "holds"),
    [
        ({}, "empty"),
        ({f"data/{DATABASE}": "no member"}, "empty"),
        ({f"before-recovery/20260101T000000Z/{LOG}": "from a recovery that was done"}, "set aside"),
        ({f"data/{DATABASE}": naming("ns")}, "damaged"),
    ],
)
def test_a_recovery_says_why_there_is_nothing_to_replay(container, files, holds):
    assert examine(container, files) == 0
    assert (container.scratch / "no-data").read_text() == f"{holds}\n"


@pytest.mark.parametrize(
    ("files", "unreadable"),
    [
        ({f"data/{LOG}": ""}, "data"),
        ({f"data/{LOG}": ""}, "data/member/wal"),
        ({f"data/{DATABASE}": naming("ns")}, f"data/{DATABASE}"),
        ({f"before-recovery/20260115T000000Z/{LOG}": ""}, "before-recovery"),
        ({LOG: "another operator's layout"}, None),
    ],
)
def test_a_recovery_takes_no_volume_for_empty_that_it_cannot_read_or_does_not_know(
    container, files, unreadable
):
    assert examine(container, files, unreadable=unreadable) == 1
    assert not (container.scratch / "no-data").exists()


@pytest.mark.parametrize(
    ("token", "is_accepted"),
    [("uid@source", True), ("uid", True), ("uid@other", False), ("other@source", False)],
)
def test_only_an_earlier_attempt_at_the_same_restore_counts_as_done(container, token, is_accepted):
    write_files(container.scratch, {"source": "new.db\n"})
    files = {f"restoring-job/{LOG}": "", f"restoring-job/{DATABASE}": "new"}
    files |= {"data/member/restored": f"{token} old.db\n", f"data/{DATABASE}": "old"}
    assert container.run("volume", "install", files=files, TOKEN="uid@source", POD_NAME="job") == (
        not is_accepted
    )
    assert container.result == ("old.db" if is_accepted else "")
    assert (container.volume / "data" / DATABASE).read_text() == "old"


def test_an_incomplete_restore_is_not_installed(container):
    write_files(container.scratch, {"source": "new.db\n"})
    assert (
        container.run("volume", "install", files={f"restoring-job/{LOG}": ""}, TOKEN="uid", POD_NAME="job")
        == 1
    )
    assert not (container.volume / "data").exists()


def test_old_data_is_not_tidied_away_if_it_is_all_that_is_left(container):
    assert container.run("volume", "tidy", files={f"before-recovery/20260201T000000Z/{LOG}": ""}) == 1
    assert list(container.volume.glob("before-recovery/*/member"))


def test_a_listing_that_cannot_be_searched_is_not_taken_for_an_empty_store(container):
    # This rclone succeeds, and leaves a listing that grep cannot read.
    write_files(
        container.folder,
        {"rclone": f"#!{container.folder}/busybox sh\nchmod 0 {container.scratch}/listing\n"},
    )
    (container.folder / "rclone").chmod(0o755)
    assert container.run("store", "look", PATH=str(container.folder), STORE="/store", SNAPSHOT="latest") != 0
    assert (container.result, "Permission denied" in container.words) == ("", True)
