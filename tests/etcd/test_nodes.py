"""Three members on three nodes, while the nodes are drained, cut off, stopped and lost."""

import pytest

from tests.support.packs import ETCD
from tests.support.runbook import run_commands_under
from tests.support.waiting import eventually, steadily
from tests.support.writer import Writer

pytestmark = pytest.mark.own_cluster(nodes=3)


def node_of(kube, member):
    return kube.get("Pod", member)["spec"]["nodeName"]


def wait_until_unschedulable(kube, member):
    eventually(lambda: kube.get("Pod", member)["status"]["conditions"][0]["reason"] == "Unschedulable")


def zones(kube):
    nodes = (kube.get("Node", pod["spec"]["nodeName"]) for pod in kube.list("Pod"))
    return sorted(node["metadata"]["labels"]["topology.kubernetes.io/zone"] for node in nodes)


def test_members_spread_over_the_zones_and_draining_each_node_in_turn_loses_no_write(kube, etcd, loop):
    assert zones(kube) == ["zone-1", "zone-2", "zone-3"]
    members = etcd.member_ids()
    with Writer(etcd) as writer:
        for member in members:
            node, pods = node_of(kube, member), etcd.pods()
            kube.kubectl("drain", node, "--timeout=120s")
            # Its volume is on that node, so the member waits, and the budget protects the other two.
            wait_until_unschedulable(kube, member)
            eventually(lambda: kube.get("PodDisruptionBudget", "demo")["status"]["disruptionsAllowed"] == 0)
            writer.wait_for_a_write()
            kube.kubectl("uncordon", node)
            etcd.wait_until_replaced({member: pods[member]})
    assert etcd.member_ids() == members
    assert zones(kube) == ["zone-1", "zone-2", "zone-3"]


def test_a_cut_off_nodes_member_is_left_alone_and_a_lost_nodes_is_replaced_as_documented(
    kube, etcd, start_loop
):
    start_loop(ETCD)
    etcd.create()
    members, pods, node = etcd.member_ids(), etcd.pods(), node_of(kube, etcd.leader())
    with Writer(etcd) as writer:
        kube.cluster.cut_off_node(node)
        eventually(lambda: kube.node_readiness(node) == "Unknown")
        etcd.wait_for("MembersUnhealthy", "Degraded")
        etcd.wait_for("HasQuorum", "Available")
        writer.wait_for_a_write()
        steadily(lambda: not etcd.steps("MemberRemoved", "MemberRestarted"))
        kube.cluster.reconnect_node(node)
        eventually(lambda: kube.node_readiness(node) == "True")
        etcd.wait_for()
        assert (etcd.member_ids(), etcd.pods()) == (members, pods)

        lost = node_of(kube, "demo-2")
        kube.cluster.lose_node(lost)
        etcd.wait_for("MembersUnhealthy", "Degraded")
        writer.wait_for_a_write()
        assert not etcd.steps("MemberRemoved")
        run_commands_under("A lost node", kube)
        etcd.wait_for_new_member(2, members)
    assert node_of(kube, "demo-2") != lost
    assert etcd.member_ids().items() & members.items() == {
        (name, members[name]) for name in ("demo-0", "demo-1")
    }
    etcd.assert_keys_are_there("demo-2.demo")
