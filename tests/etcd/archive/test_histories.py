"""The seeded histories of test_simulation.py, for a cluster with an archiver."""

from dataclasses import replace

import pytest

from reconciler.etcd.disasters import archive, backups, replay
from reconciler.etcd.state.archiver import Archiver, ArchiveReport
from tests.etcd.simulation.history import History, live_through

TIME = "2026-01-01T00:00:00Z"


class WithAnArchiver(History):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.spec = self.spec | {"backup": self.spec["backup"] | {"continuous": True}}
        self.world.has_released_pack, self._cluster_ids = False, {}
        self.recoveries_from_the_archive, self._last_in_status = 0, None

    def run_a_pass(self, fault=None):
        self._archive()
        last = self.status.get("archive", {}).get("lastSnapshot")
        self._last_in_status = last or (self._last_in_status if "bootstrapped" in self.status else None)
        return super().run_a_pass(fault)

    def _archive(self):
        world = self.world
        settings, group = world.values and world.values["archiver"], world.serving()
        if not (settings and settings["replicas"]):
            world.archiver = None
        elif not group or group.id != settings["clusterID"]:
            world.archiver = world.archiver and replace(world.archiver, report=None)
        else:
            lineage, data = settings["lineage"], world.disks[group.leader].data
            assert self._cluster_ids.setdefault(lineage, group.id) == group.id, (
                "two clusters share an archive"
            )
            world.archives[lineage] = data
            name = max((name for name in world.backups if f"Z-{lineage}-" in name), default=None)
            extent = {"firstRevision": 1, "firstTime": TIME, "lastRevision": data.revision, "lastTime": TIME}
            extent["lastSnapshot"] = name or world.back_up(lineage)
            world.archiver = Archiver(report=ArchiveReport(0, "", extent))

    def edit_the_spec(self):
        super().edit_the_spec()
        # Its archive must still be found when it is turned off after a disaster.
        if self.status.get("recovery", {}).get("phase") == "Comparing":
            self.spec = self.spec | {"backup": self.spec["backup"] | {"continuous": False}}

    def _take(self, step, **options):
        promised, recovery = self._last_in_status, self.status.get("recovery", {})
        super()._take(step, **options)
        if step.reason == "Recovered" and "revision" not in recovery and promised:
            archived, data = self.world.archives[promised.split("-")[1]], self.world.disks[0].data
            assert data is None or not archived.writes & ~data.writes, "it lost writes that were archived"
            self.recoveries_from_the_archive += 1


def histories(seeds):
    return (live_through(seed, kind=WithAnArchiver) for seed in seeds)


@pytest.mark.slow
@pytest.mark.parametrize(
    "seeds", [range(300), pytest.param(range(300, 3000), marks=pytest.mark.long)], ids=str
)
def test_no_two_clusters_share_an_archive_and_a_recovery_keeps_all_that_it_has(seeds):
    assert sum(history.recoveries_from_the_archive for history in histories(seeds)) > 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("patch", "failure"),
    [
        ((replay, "with_replay", lambda state, plain, target: plain), "it does not settle"),
        ((archive.backups, "lineage", lambda state: "0123abcd"), "two clusters share an archive"),
        ((backups, "last_snapshot", lambda state: ""), "it lost writes that were archived"),
    ],
    ids=["never replaying", "one lineage for all", "forgetting the archiver's backups"],
)
def test_it_finds_a_mistake(monkeypatch, patch, failure):
    monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=failure):
        list(histories(range(1000)))
