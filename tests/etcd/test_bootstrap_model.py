"""Drives `decide` through random histories of crashes and losses, against a model of claims and members."""

import random
from dataclasses import replace

import pytest

from reconciler.etcd.actions import CreateClaims, WriteRecords
from reconciler.etcd.facts import Answer, Facts, Member, Pod, Volume, Workload, peer_url
from reconciler.etcd.records import Record, Stage
from reconciler.etcd.storage import Storage
from reconciler.packs.loader import load_packs
from reconciler.packs.render import Inputs, render
from reconciler.packs.settings import load_settings
from tests.support.etcd import etcd_cluster
from tests.support.packs import ETCD, admitted

(PACK,), _ = load_packs([ETCD])
RESOURCE = admitted(PACK, etcd_cluster() | {"metadata": {"name": "demo", "uid": "first"}})
STORAGE = Storage.from_spec(RESOURCE.spec)
STATEFUL_SET = [
    item.manifest
    for item in render(PACK, Inputs(RESOURCE, load_settings(), PACK.driver.values(RESOURCE, Facts())))
]


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.claims, self.status, self.values, self.uid = {}, {}, None, "first"
        self.has_data, self.joined, self.seen_joined = set(), set(), set()
        self.is_reachable = True
        self.tokens = set()

    def running(self):
        return self.has_data & set(range(self.values["replicas"] if self.values else 0))

    def facts(self):
        members = tuple(
            Member(str(at), "", peer_url(RESOURCE, at), has_started=at in self.joined) for at in range(3)
        )
        serving = self.running() if len(self.running()) >= 2 else set()
        return Facts(
            volumes={at: Volume(record, STORAGE, claim={"at": at}) for at, record in self.claims.items()},
            pods={
                at: Pod("3.5.16", is_ready=at in serving)
                for at in range(self.values["replicas"] if self.values else 0)
            },
            answers={
                at: Answer("id", str(at), "3.5.16", "0", members) for at in serving if self.is_reachable
            },
            workload=self.values and Workload(self.values["replicas"], STORAGE),
        )

    def run_a_pass(self, may_crash=True):
        manifest = RESOURCE.manifest | {
            "status": self.status,
            "metadata": RESOURCE.manifest["metadata"] | {"uid": self.uid},
        }
        resource, facts = replace(RESOURCE, manifest=manifest), self.facts()
        decision = PACK.driver.decide(resource, facts, STATEFUL_SET)
        self.values = PACK.driver.values(resource, facts)
        for at, record in writes(decision.action):
            if may_crash and self.random.random() < 0.2:
                return None
            assert at not in self.claims or isinstance(decision.action, WriteRecords)
            self.claims[at] = record
            self.seen_joined |= {at} if record.stage is Stage.STARTED else set()
        self.status = {key: value for key, value in decision.status.items() if value is not None}
        return decision

    def start_pods(self):
        for at in range(self.values["replicas"] if self.values else 0):
            self.claims.setdefault(at, None)
            if (
                at not in self.has_data
                and self.values["members"][at]["mayStartEmpty"]
                and self.random.random() < 0.6
            ):
                assert at not in self.seen_joined, "a member that had joined started empty"
                self.has_data.add(at)
        self.tokens |= {self.values["bootstrapToken"]} - {None} if self.values else set()
        self.joined |= self.running() if len(self.running()) >= 2 else set()

    def suffer(self):
        fault, at = (
            self.random.choice(["status", "children", "resource", "network", "volume", "claim"]),
            self.random.randrange(3),
        )
        if fault in ("status", "resource"):
            self.status = {}
        if fault in ("children", "resource"):
            self.values = None
        self.uid += "+" if fault == "resource" else ""
        self.is_reachable ^= fault == "network"
        if fault in ("volume", "claim") and at in self.seen_joined:
            self.has_data.discard(at)
            if (
                fault == "claim"
                and sum(bool(record and record.stage is Stage.STARTED) for record in self.claims.values()) > 1
            ):
                self.claims.pop(at, None)


def writes(action):
    if isinstance(action, CreateClaims):
        return [(int(claim["metadata"]["name"][-1]), Record.read(claim)) for claim in action.claims]
    return [(claim["at"], record) for claim, record in action.records] if action else []


@pytest.mark.parametrize("seeds", [range(start, start + 250) for start in (0, 250)], ids=str)
def test_no_history_bootstraps_twice_or_lets_a_member_forget(seeds):
    for seed in seeds:
        world = World(seed)
        for _ in range(40):
            world.random.choice([world.run_a_pass, world.run_a_pass, world.start_pods, world.suffer])()
            if world.seen_joined and world.values:
                assert world.values["bootstrapToken"] is None, seed
        assert len(world.tokens) <= 1, seed


def test_crashes_alone_end_in_a_ready_cluster():
    for seed in range(100):
        world = World(seed)
        for _ in range(40):
            world.run_a_pass()
            world.start_pods()
        assert world.run_a_pass(may_crash=False).reason == "Ready", seed
