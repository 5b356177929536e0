"""A resource that loses its status and its claims keeps its UID, and must not prune its former backups."""

from dataclasses import replace

import pytest

from reconciler.etcd.disasters import backups
from reconciler.etcd.join import snapshot
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.records import ClaimRecord, Stage
from tests.etcd.simulation.history import History
from tests.etcd.simulation.joining import JoinHistory


def state_of(history):
    return ClusterState(history.resource(), history.world.facts())


@pytest.mark.parametrize("source", [None, "first.db"], ids=["bootstrap", "restore"])
def test_a_second_cluster_of_one_resource_has_another_lineage(source):
    history, lineages = History(0), set()
    history.set_restore(source)
    for _ in range(2):
        history.settle()
        lineages.add(backups.lineage(state_of(history)))
        world, history.status = history.world, {}
        world.pods, world.volumes, world.disks, world.jobs, world.workload = {}, {}, {}, {}, None
    assert len(lineages) == 2


def test_the_lineage_outlives_the_claim_that_the_cluster_began_on():
    history = History(0)
    history.spec |= {"size": 3}
    history.settle()
    before, volumes = backups.lineage(state_of(history)), history.world.volumes
    # As a pass with a stale cache may have written them.
    for ordinal in (1, 2):
        volumes[ordinal] = replace(volumes[ordinal], record=replace(volumes[ordinal].record, origin=None))
    history.settle()
    for ordinal in range(3):
        history.world.delete_claim(ordinal)
        history.world.delete_pod(ordinal)
        history.settle()
    assert backups.lineage(state_of(history)) == before


def test_two_clusters_that_one_resource_joins_share_no_lineage():
    lineages = set()
    for cluster_id in ("a1", "b2"):
        history = JoinHistory(0, old_size=3)
        history.world.group.id = cluster_id
        (task,) = snapshot.for_templates(state_of(history))
        assert history.settle() == "Joined"
        lineages |= {task["lineage"], backups.lineage(state_of(history))}
    assert len(lineages) == 4


def test_a_cluster_that_the_first_release_began_keeps_its_lineage():
    history = History(0)
    history.spec |= {"size": 1}
    history.world.create_claim(0, ClaimRecord(Stage.PERMITTED, size=1, token=history.uid))
    history.settle()
    assert backups.lineage(state_of(history)) == "de5f2cbf"
