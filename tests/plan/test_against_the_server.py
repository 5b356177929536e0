"""Random objects, template edits and foreign edits, with the real API server as the judge.

PLAN_CASES and PLAN_SEED choose a longer or another run.
"""

import os
import random
from collections import Counter

import jsonpatch
import pytest

from reconciler.engine.planner import Planner
from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, same
from reconciler.manifests.secrets import Redactor
from reconciler.packs.render.rendered import Rendered, with_owner_metadata
from reconciler.plan import fieldsets
from reconciler.plan.changes import content
from reconciler.plan.compare import assess
from reconciler.plan.desired import apply_body
from tests.support.generators import KINDS, generate, vary
from tests.support.objects import GADGET_CRD
from tests.support.packs import admitted, make_pack, sample

CASES = int(os.environ.get("PLAN_CASES", 240))
SEED = int(os.environ.get("PLAN_SEED", 0))
PACK = make_pack()
MANAGERS = ["kubectl-edit", "kubectl-edit", "other-controller", "other-applier"]


class Case:
    def __init__(self, client, namespace, seed, tally):
        self.client, self.tally, self.random = client, tally, random.Random(seed)
        self.resource = admitted(PACK, sample(namespace=namespace))
        self.planner = Planner(client, PACK, self.resource, Redactor(), {})
        self.kind, self.name = KINDS[seed % len(KINDS)], f"case-{seed}"
        self.template = generate(self.kind, self.random)

    def rendered(self, template):
        named = template | {"metadata": template["metadata"] | {"name": self.name}}
        return Rendered(with_owner_metadata(named, self.resource), lambda problem: problem)

    async def run(self):
        live = await self.converge(None)
        for _ in range(3):
            if self.random.random() < 0.6:
                self.template = vary(self.template, self.random)
            if self.random.random() < 0.6:
                live = await self.edit_as_someone_else(live)
            live = await self.converge(live)
        await self.client.transport.request("DELETE", await self.path())

    async def path(self):
        return (await self.client.discovery.endpoint(Kind.of(self.template))).path(
            self.resource.namespace, self.name
        )

    async def fresh(self):
        return await self.client.get(Kind.of(self.template), self.resource.namespace, self.name)

    async def edit_as_someone_else(self, live):
        manager = self.random.choice(MANAGERS)
        ours, theirs = (
            self.rendered(item).manifest for item in (self.template, vary(self.template, self.random))
        )
        path = await self.path()
        query, body, type_ = {"fieldManager": manager}, _merge_patch(ours, theirs), "merge-patch+json"
        if manager == "other-applier":
            query, body, type_ = query | {"force": "true"}, theirs, "apply-patch+yaml"
        try:
            return await self.client.transport.request("PATCH", path, query, body, f"application/{type_}")
        except ApiError as error:
            if not error.is_invalid:
                raise
            return live

    async def converge(self, live):
        """Kubernetes' controllers write to these objects too, so a conflict means: look again."""
        while True:
            try:
                return await self.check(live)
            except ApiError as error:
                if error.code != 409:
                    raise
                live = await self.fresh()

    async def check(self, live):
        rendered = self.rendered(self.template)
        body = apply_body(rendered.manifest, self.resource.manifest, live)
        step = await self.planner.plan(rendered, live)
        if step is None:
            self.tally[
                "unchanged from the cache" if assess(body, live) is None else "unchanged by dry run"
            ] += 1
            after = await self.client.apply(body, live, dry_run=True)
            assert same(_without_empty_lists(content(after)), _without_empty_lists(content(live)))
            return live
        self.tally["rewrite" if step.rewrite else step.change.verb.value] += 1
        before = live
        if step.rewrite:
            live = await self.client.rewrite(live, step.rewrite)
        applied = await self.client.apply(step.body, live)
        # Not even a loop that has just started, and remembers nothing, writes again.
        assert await Planner(self.client, PACK, self.resource, Redactor(), {}).plan(rendered, applied) is None
        ours = fieldsets.our_fields(applied)
        assert all(
            fieldsets.contains(fieldsets.with_key_defaults(step.body, ours), path)
            for path in fieldsets.to_paths(ours)
        )
        if before and self.kind != "Secret":
            assert same(jsonpatch.apply_patch(content(before), step.change.patch), content(applied))
        self.planner.remember(step, applied)
        return applied


def _without_empty_lists(value):
    """An empty list is no difference from an absent one, and an apply of `[]` can give either."""
    if isinstance(value, dict):
        return {key: _without_empty_lists(item) for key, item in value.items() if item != []}
    return value


def _merge_patch(before, after):
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    changed = {
        key: _merge_patch(before.get(key), value) for key, value in after.items() if before.get(key) != value
    }
    return dict.fromkeys(before.keys() - after.keys()) | changed


async def test_the_plan_agrees_with_the_server(kube):
    kube.install(GADGET_CRD)
    tally = Counter()
    async with connect(Credentials(kube.cluster.kubeconfig)) as client:
        for seed in range(SEED, SEED + CASES):
            case = Case(client, kube.namespace, seed, tally)
            try:
                await case.run()
            except Exception as error:
                error.add_note(f"PLAN_SEED={seed} PLAN_CASES=1, a {case.kind}")
                raise
    print(dict(tally))
    assert len(tally) == 5 or CASES < 100


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(10374, id="the remains of a dropped item are invalid"),
        pytest.param(12904, id="the remains of a dropped field are invalid"),
        pytest.param(14111, id="an emptied map would become null"),
    ],
)
async def test_cases_too_rare_for_the_quick_run(kube, seed):
    kube.install(GADGET_CRD)
    tally = Counter()
    async with connect(Credentials(kube.cluster.kubeconfig)) as client:
        await Case(client, kube.namespace, seed, tally).run()
    assert tally["rewrite"]
