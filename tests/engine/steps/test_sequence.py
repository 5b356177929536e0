"""The real `evaluate` and `Sequencer` on a model of the toy pack's pods, with crashes and lost writes."""

import random
from dataclasses import replace
from pathlib import Path

import pytest

from reconciler.engine.evaluate import Observed, evaluate
from reconciler.engine.findings import Reason
from reconciler.engine.steps.pods import observed_pods
from reconciler.engine.steps.progress import Progress
from reconciler.engine.steps.sequence import Delivery, Sending, Sequencer
from reconciler.manifests.objects import clone, timestamp
from reconciler.packs.loader import load_pack, read_files
from reconciler.packs.settings import load_settings
from reconciler.packs.steps.application import Answer
from tests.support.packs import admitted, sample

PACK = load_pack(read_files(Path(__file__).with_name("ring")), "ring")
UPGRADE = ["restart db-2", "restart db-1", "db-0 steps down", "promote db-1", "restart db-0"]
START = 1_900_000_000


class World:
    """Three pods of an older revision. db-0 is the primary."""

    def __init__(self):
        self.resource = admitted(PACK, sample({"replicas": 3}, "db", "Ring", uid="ring"))
        self.now, self.status, self.delivery, self.sent = START, {}, None, []
        self.roles = {"db-0": "primary", "db-1": "replica", "db-2": "replica"}
        self.pods = {name: self._pod(name, "old", is_ready=True) for name in self.roles}

    def _pod(self, name, revision, *, is_ready):
        labels = {**self.resource.labels, "controller-revision-hash": revision}
        metadata = {"name": name, "namespace": "ns", "uid": f"{name}-{revision}", "labels": labels}
        ready = {"type": "Ready", "status": str(is_ready), "lastTransitionTime": timestamp(self.now)}
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata | {"ownerReferences": [{"uid": "set", "controller": True}]},
            "spec": {"containers": [{"name": "main"}]},
            "status": {
                "startTime": timestamp(START - 100 if revision == "old" else self.now),
                "conditions": [ready],
                "containerStatuses": [{"name": "main", "state": {"running": {}}}],
            },
        }

    def application(self):
        metadata = {"name": "db", "namespace": "ns", "uid": "set", "generation": 2}
        workload = {
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "metadata": metadata | {"ownerReferences": [{"uid": "ring", "controller": True}]},
            "spec": {"replicas": 3},
            "status": {"observedGeneration": 2, "updateRevision": "new"},
        }
        return observed_pods(self.resource, [workload, *self.pods.values()])

    def move(self, roles=None):
        """With `roles`, the answers are those, and not fresh."""
        self.now += 1
        progress = Progress.of({"status": self.status}, PACK)
        observed = Observed(self.resource, load_settings(), application=self.application(), progress=progress)
        questions = evaluate(PACK, observed).operation.application.questions
        answers = {
            item.target: Answer((roles or self.roles)[item.pod.name], None, item.identity, is_fresh=not roles)
            for item in questions
        }
        evaluation = evaluate(
            PACK, replace(observed, application=replace(observed.application, answers=answers))
        )
        return Sequencer(evaluation, evaluation.operation, self.delivery, None, (), self.now).move()

    def store(self, move):
        self.status = clone(move.progress.as_fields())
        self.delivery = self.delivery if move.progress.current and not move.send else None
        return move

    def carry_out(self, step):
        name = step.pod.name
        self.sent.append(step.name)
        if step.is_restart:
            assert self.roles[name] == "replica"
            assert [pod.is_ready for pod in self.application().pods] == [True] * 3
            del self.pods[name]
        else:
            self.roles[name] = "primary" if step.name.startswith("promote") else "replica"
            assert list(self.roles.values()).count("primary") <= 1

    def bring_pods_on(self):
        for name in self.roles:
            if name not in self.pods or self.pods[name]["status"]["conditions"][0]["status"] == "False":
                self.pods[name] = self._pod(name, "new", is_ready=name in self.pods)


@pytest.mark.parametrize("seed", range(12))
def test_each_step_has_its_effect_once_whatever_is_lost(seed):
    chance, world = random.Random(seed), World()
    earlier_roles = [dict(world.roles)]
    for _ in range(250):
        is_stale = chance.random() < 0.3
        move = world.move(chance.choice(earlier_roles) if is_stale else None)
        assert not (is_stale and move.send)
        if not (move.findings or is_stale):
            break
        if chance.random() < 0.2:
            continue  # the status write failed
        world.store(move)
        if move.send:
            fate = chance.choice(["dies before", "dies after", "not sent", "works", "works"])
            if fate in ("dies after", "works"):
                world.carry_out(move.send)
            world.delivery = {
                "works": Delivery(Sending.SUCCEEDED),
                "not sent": Delivery(Sending.NOT_SENT),
            }.get(fate)
        if chance.random() < 0.3:
            world.bring_pods_on()
        earlier_roles.append(dict(world.roles))
    assert (world.sent, move.findings) == (UPGRADE, ())


def test_a_replica_that_does_not_return_stops_the_steps_for_good():
    world = World()
    world.carry_out(world.store(world.move()).send)
    world.delivery = Delivery(Sending.SUCCEEDED)
    assert "db-2 has not been replaced" in world.store(world.move()).findings[0].message
    world.now += 300
    (finding,) = world.store(world.move()).findings
    assert finding.reason is Reason.STEP_FAILED
    assert "after 300 s, db-2 has not been replaced" in finding.message
    world.bring_pods_on()
    world.bring_pods_on()
    assert world.move().findings == [finding]


def test_a_step_that_has_succeeded_is_not_sent_again_while_its_effect_is_awaited():
    world = World()
    world.pods |= {name: world._pod(name, "new", is_ready=True) for name in ("db-1", "db-2")}
    assert world.store(world.move()).send.name == "db-0 steps down"
    world.delivery = Delivery(Sending.SUCCEEDED)
    world.store(world.move())
    world.delivery = None
    move = world.move()
    assert move.send is None
    assert 'Pod/db-0 probes.role is "primary", not "replica"' in move.findings[0].message


def test_a_pod_that_was_ready_and_has_gone_silent_is_not_restarted_unasked():
    world = World()
    world.pods["db-1"] = world._pod("db-1", "old", is_ready=False)
    move = world.move()
    assert (move.send, move.findings[0].message) == (None, "db-1 must become ready")


def test_an_answer_from_an_earlier_pod_of_that_name_is_pending():
    world = World()
    observed = Observed(world.resource, load_settings(), application=world.application())
    questions = evaluate(PACK, observed).operation.application.questions
    answers = {item.target: Answer(world.roles[item.pod.name], None, item.identity) for item in questions}
    world.pods["db-2"] = world._pod("db-2", "new", is_ready=True)
    evaluation = evaluate(PACK, replace(observed, application=replace(world.application(), answers=answers)))
    assert list(map(str, evaluation.operation.steps.awaited)) == ["Pod/db-2 probes.role (not asked yet)"]
    assert [held.template for held in evaluation.rendering.held_templates] == ["ring/primary.yaml.j2"]


def test_nothing_is_pruned_while_a_stateful_set_lacks_a_pod():
    world = World()
    world.pods.clear()
    evaluation = evaluate(PACK, Observed(world.resource, load_settings(), application=world.application()))
    assert str(evaluation.rendering.awaited[0]) == "Pod/db-0 (it does not exist)"
