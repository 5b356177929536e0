"""The engine's side of requests, and the checks that each happens once and succeeds only if it has."""

from collections import Counter
from dataclasses import replace

from reconciler.driver import Request, RequestState

_NAMES = ["backup", "restart", "restart", "defragment", "replace-member", "replace-member", "recover"]


class Requests:
    def __init__(self, world, random):
        self._world, self._random = world, random
        self.running, self.ended = None, []
        # What was done for each request, by its ID.
        self._effects = {}
        # The facts from which the running request made its plan.
        self._planned_on = None

    def ask(self, name=None):
        if self.running is None:
            name = name or self._random.choice(_NAMES)
            has_member = name == "replace-member" or (name in ("restart", "defragment") and self._roll(0.3))
            parameters = {"member": f"demo-{self._random.choice([0, 0, 1, 2, 4])}"} if has_member else {}
            self.running = Request(f"request-{len(self._effects)}", name, parameters)
            self._effects[self.running.id], self._planned_on = Counter(), None
            self._world.defragmented.clear()

    def _roll(self, chance):
        return self._random.random() < chance

    def happen(self):
        if self._roll(0.2):
            self.ask()
        elif self.running and self._roll(0.015):
            self.running = None  # its time has run out
        elif self.running and "job" in self.running.notes.get("plan", {}) and self._roll(0.2):
            self._world.jobs.pop(self.running.notes["plan"]["job"], None)

    def count(self, request, name, what):
        """Notes an effect that only a request of this name can have."""
        assert request, f"nobody asked to {name}"
        assert request.name == name, f"nobody asked to {name}"
        effects = self._effects[request.id]
        effects[what] += 1
        assert effects[what] == 1, f"{name} happened twice"

    def store(self, answer, facts, status):
        """As the status write does."""
        if (request := self.running) is None:
            assert answer is None
            return
        if answer.state is RequestState.RUNNING:
            self._planned_on = self._planned_on or (facts if "plan" in answer.notes else None)
            self.running = replace(request, notes=answer.notes)
            return
        if answer.state is RequestState.REFUSED:
            assert not self._effects[request.id], "it was refused, though something was done"
        if answer.state is RequestState.SUCCEEDED:
            assert self._has_happened(request, answer.message, status), f"{answer.message}: it is not so"
        self.running = None
        self.ended.append((request.name, answer.state))

    def _has_happened(self, request, message, status):
        world, before = self._world, self._planned_on
        named = [at for at in range(9) if f"demo-{at}" in message]
        if request.name == "backup":
            return message.split()[-1] in world.backups and self._effects[request.id]
        if request.name == "recover":
            return status["recovery"]["phase"] == "Done" and status["clusterID"] not in {
                volume.record.cluster_id for volume in before.volumes.values() if volume.record
            }
        if request.name == "restart":
            return named and all(world.newest_pods[at] > int(before.pods[at].uid) for at in named)
        if request.name == "defragment":
            return named and all(at in world.defragmented for at in named)
        members = {at: data.member_id for at, data in world.running().items()}
        old_ids = {member.id for answer in before.answers.values() for member in answer.members or ()}
        return named[0] in members and members[named[0]] not in old_ids
