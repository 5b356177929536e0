"""Which answers count as fresh."""

import asyncio
from types import SimpleNamespace

from reconciler.engine.steps.operation import Operation
from reconciler.engine.steps.progress import Progress
from reconciler.loop.operating import Operating
from reconciler.loop.probing import Prober
from reconciler.packs.steps.application import Answer, Application, Probe, Question
from reconciler.packs.steps.calls import Exec
from tests.support.waiting import until


def question(name):
    return Question(Probe(name, Exec((name,), None), "text", 3600, 60, None, (), None, {}), None)


class Pods:
    """Each question waits until the test answers it."""

    def __init__(self):
        self.waiting, self.wakes = {}, 0

    async def ask(self, asked):
        self.waiting[asked.probe.name] = asyncio.get_running_loop().create_future()
        return Answer(await self.waiting[asked.probe.name])

    async def answer(self, name, value):
        await until(lambda: name in self.waiting)
        self.waiting.pop(name).set_result(value)
        await asyncio.sleep(0)

    def wake(self):
        self.wakes += 1


def seen(prober):
    return {name: (answer.value, answer.is_fresh) for (name, _), answer in prober.answers().items()}


async def test_a_round_counts_only_what_was_asked_after_it_began_and_waits_for_all():
    pods = Pods()
    prober = Prober(pods.ask, asyncio.Semaphore(9), pods.wake)
    prober.keep_asking([question("quick"), question("slow")])
    await pods.answer("quick", "old")
    assert (seen(prober), pods.wakes) == ({"quick": ("old", False)}, 1)

    prober.begin_a_round()
    await pods.answer("quick", "new")
    await pods.answer("slow", "old")
    assert seen(prober) == {"quick": ("new", False), "slow": ("old", False)}
    await pods.answer("slow", "new")
    assert seen(prober) == {"quick": ("new", True), "slow": ("new", True)}

    prober.distrust()
    assert seen(prober) == {"quick": ("new", False), "slow": ("new", False)}
    prober.close()


async def test_answers_from_before_a_new_spec_are_not_fresh():
    pods = Pods()
    services = SimpleNamespace(caller=pods, probe_slots=asyncio.Semaphore(9))
    operating = Operating(services, pods.wake)

    def is_fresh_for(purpose):
        operation = Operation(Application(answers=operating.prober.answers()), Progress(), purpose, purpose)
        return [answer.is_fresh for answer in operating.turn_to(operation).application.answers.values()]

    is_fresh_for("old")
    operating.prober.keep_asking([question("role")])
    await pods.answer("role", "primary")
    operating.prober.begin_a_round()
    await pods.answer("role", "primary")
    assert [is_fresh_for(purpose) for purpose in ("old", "new", "new")] == [[True], [False], [False]]
    operating.close()
